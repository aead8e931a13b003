#include "backup/reach.h"

#include "base/host_memory.h"
#include "base/log.h"

#include <string.h>

enum {
    /* Larger structs tend to have unused slots that hold stale addresses of the host's. */
    TRUSTED_PARAMETER_SIZE = 128,
    /* How far outside an allocation a pointer may lie, as with arrays that are indexed from 1. */
    SLACK = 4096,
    TAG_BITS = 16,
};

#define SINGLE_PASS ": count it with a single-pass event set"

static const char *const reaches_shared =
    "it can reach memory that is shared with another "
    "process, GPU or network card, which is never rolled back";

struct scan {
    const struct ch_context *context;
    uint64_t backup_id;
    struct ch_reach *reach;
};

static bool is_foreign(const struct ch_context *context, const struct ch_allocation *allocation)
{
    return allocation->kind != CH_MEMORY_HOST &&
           (allocation->device != context->device ||
            (allocation->context && allocation->context != context->handle));
}

const char *ch_reach_obstacle(const struct ch_context *context,
                              const struct ch_allocation *allocation)
{
    if (ch_registry_is_shared(allocation))
        return reaches_shared;
    if (allocation->kind == CH_MEMORY_GRAPH)
        return "it can reach memory that a graph allocates, which cannot be backed up";
    /* Without peer access, another device's memory is out of reach whatever points to it. An older
     * context may have been given that access unseen. */
    if (is_foreign(context, allocation) &&
        (allocation->device == context->device || context->has_past))
        return "it can reach memory of another context or GPU, which is never rolled back";
    return NULL;
}

bool ch_reach_is_own(const struct ch_context *context, const struct ch_allocation *allocation)
{
    return allocation->kind == CH_MEMORY_DEVICE && !is_foreign(context, allocation) &&
           !ch_registry_is_shared(allocation);
}

/* Not every way of unmapping such memory is followed, so the driver is asked. */
ch_status ch_reach_is_here(const struct ch_context *context, const struct ch_allocation *allocation,
                           bool *is_here)
{
    struct ch_allocation now;
    CH_TRY(ch_allocation_query(allocation->base, &now));
    *is_here = now.size && now.kind == CH_MEMORY_DEVICE && now.device == context->device &&
               allocation->device == now.device &&
               allocation->base + allocation->size <= now.base + now.size;
    return CH_OK;
}

ch_status ch_reach_has_shared_here(const struct ch_context *context, bool *has_shared)
{
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    *has_shared = false;
    if (ch_registry_shares_any())
        CH_TRY(ch_registry_list(&all, &count));
    for (size_t i = 0; !*has_shared && i < count; i++)
        if (all[i]->kind != CH_MEMORY_HOST && ch_registry_is_shared(all[i]))
            CH_TRY(ch_reach_is_here(context, all[i], has_shared));
    return CH_OK;
}

bool ch_reach_is_mapped(const struct ch_context *context, const struct ch_allocation *allocation)
{
    CUdeviceptr address = 0;
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    void *value = &address;
    if (allocation->context == context->handle && !allocation->is_registered)
        return true;
    /* If the driver cannot say, saving is safer than going without. */
    return CH_DRIVER_RAW(cuPointerGetAttributes, 1, &name, &value, allocation->base) !=
               CUDA_SUCCESS ||
           address == allocation->base;
}

static ch_status add(const struct scan *scan, struct ch_allocation *allocation)
{
    struct ch_reach *reach = scan->reach;
    reach->scratch |= allocation->is_scratch;
    if (allocation->is_scratch)
        return CH_OK;
    bool is_searched = scan->backup_id && allocation->saved_in == scan->backup_id;
    const char *obstacle = is_searched && allocation->leads_to_shared
                               ? reaches_shared
                               : ch_reach_obstacle(scan->context, allocation);
    if (obstacle)
        return ch_fail(CH_ENOSUPPORT, "%s" SINGLE_PASS, obstacle);
    reach->host |= allocation->kind == CH_MEMORY_HOST || (is_searched && allocation->leads_to_host);
    if (!ch_reach_is_own(scan->context, allocation))
        return CH_OK;
    allocation->is_wanted = true;
    return ch_vector_push(&reach->roots, allocation);
}

/* Communication libraries set SYNC_MEMOPS on memory that they hand to a network card. */
static ch_status add_unregistered(const struct scan *scan, const struct ch_allocation *found)
{
    unsigned is_shared = 0;
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
    void *value = &is_shared;
    if (found->kind == CH_MEMORY_DEVICE)
        CH_TRY(CH_DRIVER(cuPointerGetAttributes, 1, &name, &value, found->base));
    if (is_shared || (found->kind == CH_MEMORY_DEVICE && found->device != scan->context->device))
        return ch_fail(CH_ENOSUPPORT, "%s" SINGLE_PASS, reaches_shared);
    if (scan->context->is_followed)
        ch_log_debug("the %zu bytes at %#llx were allocated unseen", found->size, found->base);
    scan->reach->host |= found->kind == CH_MEMORY_HOST;
    scan->reach->doubt = "it uses memory whose allocation was not seen";
    if (scan->context->has_past) /* so there may be more, which can outlive it */
        ch_registry_doubt(NULL, CH_LATE_ATTACH);
    return CH_OK;
}

static ch_status scan_aligned(const struct scan *scan, uint64_t word, bool is_trusted)
{
    struct ch_allocation found = {0};
    if (word < UINT64_C(1) << 22 || word >= UINT64_C(1) << 57)
        return CH_OK;
    if (is_trusted || scan->context->has_past)
        CH_TRY(ch_allocation_query(word, &found));
    /* The program was never given our storage, so a word that points there is a stale one. */
    if (found.size && !ch_storage_holds(&scan->context->storage, word))
        return add_unregistered(scan, &found);
    if (is_trusted && ch_context_reaches_pageable(scan->context))
        scan->reach->host |= ch_host_memory_is_readable(word);
    struct ch_allocation *near = ch_registry_find(word - SLACK, (size_t)2 * SLACK);
    return near ? add(scan, near) : CH_OK;
}

/* Most words are no address at all. */
static struct ch_allocation *find_registered(uint64_t address)
{
    return address >= ch_registry.lowest && address < ch_registry.highest
               ? ch_registry_find(address, 1)
               : NULL;
}

static ch_status scan_parameter(const struct scan *scan, const char *bytes, size_t size)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= size; at++) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        struct ch_allocation *allocation = find_registered(word << TAG_BITS >> TAG_BITS);
        if (allocation)
            CH_TRY(add(scan, allocation));
        else if (at % sizeof word == 0)
            CH_TRY(scan_aligned(scan, word, size <= TRUSTED_PARAMETER_SIZE));
    }
    return CH_OK;
}

static ch_status scan_module(const struct scan *scan, struct ch_module *module)
{
    if (scan->backup_id && module->cleared_in == scan->backup_id)
        return CH_OK;
    bool is_clear = module->is_known;
    if (!module->is_known)
        scan->reach->doubt = "its module's variables are not known";
    for (size_t i = 0; i < module->variables.count; i++) {
        struct ch_allocation *variable = ch_registry_find(module->variables.items[i], 1);
        if (variable)
            CH_TRY(add(scan, variable));
        else
            scan->reach->doubt = "its module's variables are not known";
        is_clear &= variable && variable->saved_in == scan->backup_id;
    }
    module->cleared_in = is_clear && !scan->reach->host ? scan->backup_id : 0;
    return CH_OK;
}

static ch_status scan_transfer_end(const struct scan *scan, CUdeviceptr address)
{
    struct ch_allocation found, *allocation = ch_registry_find(address, 1);
    if (allocation && allocation->is_scratch)
        return add(scan, allocation);
    if (allocation)
        found = *allocation;
    else
        CH_TRY(ch_allocation_query(address, &found));
    if (!found.size || found.kind != CH_MEMORY_DEVICE || is_foreign(scan->context, &found))
        return ch_fail(CH_ENOSUPPORT, "the graph copies or fills managed memory, another GPU's, or "
                                      "rows on the host" SINGLE_PASS);
    return allocation ? add(scan, allocation) : add_unregistered(scan, &found);
}

static ch_status scan_op(const struct scan *scan, const struct ch_op *op)
{
    if (op->kind == CH_OP_FILL)
        return scan_transfer_end(scan, op->fill.address);
    if (ch_op_copies(op, CH_COPY_UPLOAD))
        return scan_transfer_end(scan, op->copy.to.address);
    if (ch_op_copies(op, CH_COPY_DOWNLOAD))
        return scan_transfer_end(scan, op->copy.from.address);
    if (op->kind == CH_OP_COPY) {
        CH_TRY(scan_transfer_end(scan, op->copy.to.address));
        return scan_transfer_end(scan, op->copy.from.address);
    }
    const struct ch_kernel *kernel = op->launch.kernel;
    scan->reach->may_print |= kernel->habits.may_print;
    scan->reach->uses_heap |= kernel->habits.uses_heap;
    for (size_t i = 0; i < kernel->parameters.count; i++)
        CH_TRY(scan_parameter(
            scan, (const char *)op->launch.arguments + kernel->parameters.items[i].offset,
            kernel->parameters.items[i].size));
    return scan_module(scan, kernel->module);
}

ch_status ch_reach_scan(const struct ch_context *context, const struct ch_op *ops, size_t count,
                        uint64_t backup_id, struct ch_reach *reach)
{
    *reach = (struct ch_reach){.roots = reach->roots};
    reach->roots.count = 0;
    for (size_t i = 0; i < count; i++)
        CH_TRY(scan_op(&(struct scan){context, backup_id, reach}, &ops[i]));
    return CH_OK;
}

enum ch_lead ch_reach_lead_of(const struct ch_context *context, const void *bytes, size_t size)
{
    enum ch_lead lead = CH_LEADS_NOWHERE;
    for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)bytes + at, sizeof word);
        const struct ch_allocation *found = find_registered(word);
        if (found && (found->leads_to_shared || ch_reach_obstacle(context, found)))
            return CH_LEADS_TO_SHARED;
        if (found && (found->leads_to_host || found->kind == CH_MEMORY_HOST))
            lead = CH_LEADS_TO_HOST;
    }
    return lead;
}

void ch_reach_free(struct ch_reach *reach)
{
    ch_vector_free(&reach->roots);
}
