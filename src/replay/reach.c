#include "replay/reach.h"

#include "base/host_memory.h"
#include "base/settings.h"
#include "replay/mappings.h"

#include <string.h>

enum {
    /* Larger structs tend to have unused slots that hold stale addresses of the host's. */
    TRUSTED_PARAMETER_SIZE = 128,
    /* How far outside an allocation a pointer may lie, as with arrays that are indexed from 1. */
    SLACK = 4096,
};

static bool may_be_address(uint64_t word)
{
    return word >= UINT64_C(1) << 22 && word < UINT64_C(1) << 57;
}

static bool is_foreign(const struct ch_context *context, const struct ch_allocation *allocation)
{
    return allocation->kind != CH_MEMORY_HOST &&
           (allocation->device != context->device ||
            (allocation->context && allocation->context != context->handle));
}

ch_status ch_reach_add(const struct ch_context *context, struct ch_allocation *allocation,
                       struct ch_reach *reach)
{
    if (ch_registry_is_shared(allocation))
        return ch_fail(CH_ENOSUPPORT,
                       "it can reach memory that is shared with another process, GPU "
                       "or network card, which is never rolled back: count it with "
                       "a single-pass event set");
    if (allocation->kind == CH_MEMORY_GRAPH)
        return ch_fail(CH_ENOSUPPORT, "it can reach memory that a graph allocates, which cannot be "
                                      "backed up: count it with a single-pass event set");
    if (!is_foreign(context, allocation)) {
        reach->host |= allocation->kind == CH_MEMORY_HOST;
        return ch_vector_push(&reach->roots, allocation);
    }
    /* Without peer access, another device's memory is out of reach whatever points to it. An older
     * context may have been given that access unseen. */
    if (allocation->device != context->device && !context->has_past)
        return CH_OK;
    return ch_fail(CH_ENOSUPPORT, "it can reach memory of another context or GPU, which is never "
                                  "rolled back: count it with a single-pass event set");
}

static ch_status check_pageable(const struct ch_context *context, uint64_t word)
{
    if (!context->reaches_pageable || ch_setting_is(CH_SETTING_PAGEABLE, "ignore") ||
        !ch_host_memory_is_readable(word))
        return CH_OK;
    return ch_fail(CH_ENOSUPPORT, "an argument points into ordinary host memory, which cannot be "
                                  "backed up: if the kernel does not write there, set "
                                  "PAPI_CUDAHOOK_PAGEABLE=ignore");
}

/* Communication libraries set SYNC_MEMOPS on memory that they hand to a network card. */
static ch_status check_unregistered(const struct ch_context *context, uint64_t word,
                                    struct ch_reach *reach)
{
    struct ch_allocation found;
    CH_TRY(ch_allocation_query(word, &found));
    unsigned is_shared = 0;
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
    void *value = &is_shared;
    if (found.kind == CH_MEMORY_DEVICE)
        CH_TRY(CH_DRIVER(cuPointerGetAttributes, 1, &name, &value, word));
    found.is_shared =
        is_shared || (found.kind == CH_MEMORY_DEVICE && found.device != context->device);
    if (found.is_shared)
        return ch_reach_add(context, &found, reach);
    reach->host |= found.kind == CH_MEMORY_HOST;
    reach->unregistered = true;
    /* There may be more such memory, behind pointers that would not be followed. */
    ch_registry.is_incomplete |= context->has_past;
    return CH_OK;
}

ch_status ch_reach_add_neighbour(const struct ch_context *context, struct ch_allocation *allocation,
                                 struct ch_reach *reach)
{
    if (!allocation || allocation->kind != CH_MEMORY_DEVICE || is_foreign(context, allocation) ||
        ch_registry_is_shared(allocation))
        return CH_OK;
    return ch_vector_push(&reach->neighbours, allocation);
}

typedef ch_status add_function(const struct ch_context *, struct ch_allocation *,
                               struct ch_reach *);

// NOLINTNEXTLINE(misc-no-recursion): as deep as the registry's tree
static ch_status add_overlapping(const struct ch_context *context, uint64_t start, uint64_t end,
                                 add_function *add, struct ch_reach *reach)
{
    struct ch_allocation *found = start < end ? ch_registry_find(start, end - start) : NULL;
    if (!found)
        return CH_OK;
    CH_TRY(add(context, found, reach));
    CH_TRY(add_overlapping(context, start, found->base, add, reach));
    return add_overlapping(context, found->base + found->size, end, add, reach);
}

static ch_status scan_hit(const struct ch_context *context, uint64_t word,
                          struct ch_allocation *allocation, struct ch_reach *reach)
{
    CH_TRY(ch_reach_add(context, allocation, reach));
    CH_TRY(add_overlapping(context, word - SLACK, allocation->base, ch_reach_add_neighbour, reach));
    return add_overlapping(context, allocation->base + allocation->size, word + SLACK,
                           ch_reach_add_neighbour, reach);
}

static ch_status scan_word(const struct ch_context *context, uint64_t word, bool is_trusted,
                           struct ch_reach *reach)
{
    struct ch_allocation *allocation = ch_registry_find(word, 1);
    if (allocation)
        return scan_hit(context, word, allocation, reach);
    allocation = ch_mappings_find_beside_hole(word); /* a sparse table may start in one */
    if (allocation)
        return ch_reach_add(context, allocation, reach);
    struct ch_allocation found = {0};
    if (is_trusted || context->has_past)
        CH_TRY(ch_allocation_query(word, &found));
    if (found.size)
        return check_unregistered(context, word, reach);
    if (is_trusted)
        CH_TRY(check_pageable(context, word));
    return add_overlapping(context, word - SLACK, word + SLACK, ch_reach_add, reach);
}

static ch_status scan_arguments(const struct ch_context *context, const struct ch_launch *launch,
                                struct ch_reach *reach)
{
    bool trust_all = context->reaches_pageable && ch_setting_is(CH_SETTING_PAGEABLE, "strict");
    for (size_t i = 0; i < launch->kernel->parameters.count; i++) {
        struct ch_parameter parameter = launch->kernel->parameters.items[i];
        bool is_trusted = trust_all || parameter.size <= TRUSTED_PARAMETER_SIZE;
        for (size_t at = 0; at + sizeof(uint64_t) <= parameter.size; at += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, (const char *)launch->arguments + parameter.offset + at, sizeof word);
            if (may_be_address(word))
                CH_TRY(scan_word(context, word, is_trusted, reach));
        }
    }
    return CH_OK;
}

static ch_status scan_module(const struct ch_context *context, struct ch_module *module,
                             uint64_t backup_id, struct ch_reach *reach)
{
    reach->may_print |= module->may_print;
    reach->unregistered |= !module->is_known;
    if (backup_id && module->saved_in == backup_id)
        return CH_OK;
    for (size_t i = 0; i < module->variables.count; i++) {
        struct ch_allocation *variable = ch_registry_find(module->variables.items[i], 1);
        reach->unregistered |= !variable;
        if (variable)
            CH_TRY(ch_reach_add(context, variable, reach));
    }
    return ch_vector_push(&reach->modules, module);
}

static ch_status scan_transfer_end(const struct ch_context *context, CUdeviceptr address,
                                   struct ch_reach *reach)
{
    struct ch_allocation found, *allocation = ch_registry_find(address, 1);
    if (allocation)
        found = *allocation;
    else
        CH_TRY(ch_allocation_query(address, &found));
    if (!found.size || found.kind != CH_MEMORY_DEVICE || is_foreign(context, &found))
        return ch_fail(CH_ENOSUPPORT,
                       "the graph has a copy or fill that does not stay on the device: "
                       "count it with a single-pass event set");
    return allocation ? ch_reach_add(context, allocation, reach)
                      : check_unregistered(context, address, reach);
}

static ch_status scan_op(const struct ch_context *context, const struct ch_op *op,
                         uint64_t backup_id, struct ch_reach *reach)
{
    if (op->kind == CH_OP_FILL)
        return scan_transfer_end(context, op->fill.address, reach);
    if (op->kind == CH_OP_COPY) {
        CH_TRY(scan_transfer_end(context, op->copy.to.address, reach));
        return scan_transfer_end(context, op->copy.from.address, reach);
    }
    CH_TRY(scan_module(context, op->launch.kernel->module, backup_id, reach));
    return scan_arguments(context, &op->launch, reach);
}

ch_status ch_reach_scan(const struct ch_context *context, const struct ch_op *ops, size_t count,
                        uint64_t backup_id, struct ch_reach *reach)
{
    reach->roots.count = reach->neighbours.count = reach->modules.count = 0;
    reach->host = reach->unregistered = reach->may_print = false;
    if (context->uses_host_page_tables && !*ch_setting_text(CH_SETTING_PAGEABLE))
        return ch_fail(
            CH_ENOSUPPORT,
            "kernels on this machine can use any host memory, which cannot be backed up: "
            "if yours write only to CUDA's allocations, set PAPI_CUDAHOOK_PAGEABLE=check");
    for (size_t i = 0; i < count; i++)
        CH_TRY(scan_op(context, &ops[i], backup_id, reach));
    return CH_OK;
}

void ch_reach_free(struct ch_reach *reach)
{
    ch_vector_free(&reach->roots);
    ch_vector_free(&reach->neighbours);
    ch_vector_free(&reach->modules);
}
