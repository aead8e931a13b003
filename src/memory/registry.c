#include "memory/registry.h"

#include <search.h>

struct ch_registry ch_registry;

static void *tree;
static size_t tree_size;
static CH_VECTOR(struct ch_allocation *) sorted;
static bool sorted_is_current;

struct doubt {
    CUcontext context;
    const char *reason;
};

/* Never allocates, since a lack of memory is one of the reasons. */
static struct {
    struct doubt items[64];
    size_t count;
} doubts;

const char *ch_registry_doubt_of(CUcontext context)
{
    for (size_t i = 0; i < doubts.count; i++)
        if (!doubts.items[i].context || doubts.items[i].context == context)
            return doubts.items[i].reason;
    return NULL;
}

void ch_registry_doubt(CUcontext context, const char *reason)
{
    bool is_last = doubts.count == CH_COUNT_OF(doubts.items) - 1;
    if (!ch_registry_doubt_of(context))
        doubts.items[doubts.count++] = (struct doubt){is_last ? NULL : context, reason};
}

/* With a sign of -1, takes it out of the sums. */
static void tally(const struct ch_allocation *allocation, size_t sign)
{
    size_t on_host = allocation->kind == CH_MEMORY_HOST;
    ch_registry.host_count += sign * on_host;
    ch_registry.host_bytes += sign * on_host * allocation->size;
    ch_registry.plain_pinned_count += sign * allocation->is_plain_pinned;
    ch_registry.managed_count += sign * allocation->is_managed;
    ch_registry.managed_bytes += sign * allocation->is_managed * allocation->size;
    ch_registry.scratch_bytes += sign * allocation->is_scratch * allocation->size;
    ch_registry.shared_count += sign * allocation->is_shared;
    ch_registry.shared_host_count += sign * on_host * allocation->is_shared;
    sorted_is_current = false;
    tree_size += sign;
}

/* Entries never overlap, so treating an overlap as equality finds interior pointers. */
static int compare(const void *left, const void *right)
{
    const struct ch_allocation *a = left, *b = right;
    if (a->base < b->base)
        return b->base - a->base < a->size ? 0 : -1;
    return a->base - b->base < b->size ? 0 : 1;
}

struct ch_allocation *ch_registry_find(CUdeviceptr address, size_t size)
{
    struct ch_allocation key = {.base = address, .size = size};
    struct ch_allocation **node = tfind(&key, &tree, compare);
    return node ? *node : NULL;
}

void ch_registry_remove(struct ch_allocation *allocation)
{
    tdelete(allocation, &tree, compare);
    tally(allocation, (size_t)-1);
    free(allocation);
}

ch_status ch_registry_add(const struct ch_allocation *allocation)
{
    if (!allocation->size)
        return CH_OK;
    for (struct ch_allocation *stale;
         (stale = ch_registry_find(allocation->base, allocation->size));)
        ch_registry_remove(stale);
    struct ch_allocation *entry = malloc(sizeof *entry);
    if (entry)
        *entry = *allocation;
    if (!entry || !tsearch(entry, &tree, compare)) {
        free(entry);
        ch_registry_doubt(allocation->context, CH_LOST_TRACK);
        return ch_fail_memory();
    }
    tally(entry, 1);
    ch_registry.lowest = ch_registry.lowest ? CH_MIN(ch_registry.lowest, entry->base) : entry->base;
    ch_registry.highest = CH_MAX(ch_registry.highest, entry->base + entry->size);
    return CH_OK;
}

ch_status ch_allocation_query(CUdeviceptr address, struct ch_allocation *allocation)
{
    *allocation = (struct ch_allocation){0};
    unsigned type = 0, is_managed = 0;
    CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_CONTEXT,
    };
    void *values[] = {&type,
                      &is_managed,
                      &allocation->base,
                      &allocation->size,
                      &allocation->device,
                      &allocation->context};
    CH_TRY(CH_DRIVER(cuPointerGetAttributes, CH_COUNT_OF(names), names, values, address));
    allocation->kind = type == CU_MEMORYTYPE_HOST || is_managed ? CH_MEMORY_HOST : CH_MEMORY_DEVICE;
    allocation->is_managed = is_managed;
    if (!type)
        allocation->size = 0;
    else if (!allocation->size)
        allocation->base = address, allocation->size = 1;
    return CH_OK;
}

ch_status ch_registry_add_variable(CUdeviceptr address, size_t size, CUcontext context)
{
    /* Replacing the entry would make an open window forget that it has saved the variable. */
    const struct ch_allocation *known = ch_registry_find(address, 1);
    if (known && known->is_variable && known->base == address && known->size == size)
        return CH_OK;
    struct ch_allocation variable;
    ch_status status = ch_allocation_query(address, &variable);
    if (status != CH_OK) {
        ch_registry_doubt(context, CH_LOST_TRACK);
        return status;
    }
    variable.base = address;
    variable.size = size;
    variable.context = variable.is_managed ? NULL : context; /* a library has one for all */
    variable.is_variable = true;
    return ch_registry_add(&variable);
}

void ch_registry_share(struct ch_allocation *allocation)
{
    ch_registry.shared_count += !allocation->is_shared;
    ch_registry.shared_host_count += !allocation->is_shared && allocation->kind == CH_MEMORY_HOST;
    allocation->is_shared = true;
}

void ch_registry_lose_shared(CUcontext context)
{
    ch_registry_doubt(context, CH_LOST_TRACK);
    ch_registry.shared_count++;
}

bool ch_registry_shares_any(void)
{
    return ch_registry.shared_count || ch_registry.peer_accesses.count ||
           ch_registry.pools_are_shared;
}

bool ch_registry_is_shared(const struct ch_allocation *allocation)
{
    if (allocation->is_shared || allocation->kind == CH_MEMORY_HOST)
        return allocation->is_shared;
    if (!allocation->context)
        return !allocation->mapped_handle && ch_registry.pools_are_shared;
    for (size_t i = 0; i < ch_registry.peer_accesses.count; i++)
        if (ch_registry.peer_accesses.items[i].owner == allocation->context)
            return true;
    return false;
}

static void append_in_order(const void *node, VISIT visit, int depth)
{
    (void)depth;
    if (visit == postorder || visit == leaf)
        sorted.items[sorted.count++] = *(struct ch_allocation *const *)node;
}

ch_status ch_registry_list(struct ch_allocation *const **allocations, size_t *count)
{
    if (!sorted_is_current) {
        sorted.count = 0;
        CH_TRY(ch_vector_reserve(&sorted, tree_size));
        twalk(tree, append_in_order);
        sorted_is_current = true;
    }
    *allocations = sorted.items;
    *count = sorted.count;
    return CH_OK;
}

static void remove_where(bool (*is_gone)(const struct ch_allocation *, CUcontext),
                         CUcontext context)
{
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    if (ch_registry_list(&all, &count) != CH_OK)
        ch_registry_doubt(NULL, CH_LOST_TRACK);
    for (size_t i = 0; i < count; i++)
        if (is_gone(all[i], context))
            ch_registry_remove(all[i]);
}

static bool is_unmapped_variable(const struct ch_allocation *allocation, CUcontext unused)
{
    (void)unused;
    struct ch_allocation now;
    if (!allocation->is_variable)
        return false;
    if (ch_allocation_query(allocation->base, &now) == CH_OK)
        return !now.size;
    ch_registry_doubt(allocation->context, CH_LOST_TRACK);
    return true;
}

void ch_registry_prune_variables(void)
{
    remove_where(is_unmapped_variable, NULL);
}

static bool ends_with(const struct ch_allocation *allocation, CUcontext context)
{
    return allocation->context == context;
}

static void forget_everything(void)
{
    tdestroy(tree, free);
    tree = NULL;
    tree_size = doubts.count = 0;
    sorted_is_current = false;
    ch_vector_free(&sorted);
    ch_vector_free(&ch_registry.surfaces);
    ch_vector_free(&ch_registry.peer_accesses);
    ch_registry = (struct ch_registry){0};
}

void ch_registry_forget(CUcontext context)
{
    if (!context) {
        forget_everything();
        return;
    }
    remove_where(ends_with, context);
    ch_registry_prune_variables();
    for (size_t i = doubts.count; i-- > 0;)
        if (doubts.items[i].context == context)
            ch_vector_remove(&doubts, i);
    for (size_t i = ch_registry.surfaces.count; i-- > 0;)
        if (ch_registry.surfaces.items[i].context == context)
            ch_vector_remove(&ch_registry.surfaces, i);
    for (size_t i = ch_registry.peer_accesses.count; i-- > 0;)
        if (ch_registry.peer_accesses.items[i].owner == context ||
            ch_registry.peer_accesses.items[i].user == context)
            ch_vector_remove(&ch_registry.peer_accesses, i);
}
