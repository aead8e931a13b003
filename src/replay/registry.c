#include "replay/registry.h"

#include <search.h>

struct ch_registry ch_registry;

static void *tree;
static size_t tree_size;
static CH_VECTOR(struct ch_allocation *) sorted;
static bool sorted_is_current;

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
    tree_size--;
    sorted_is_current = false;
    ch_registry.host_count -= allocation->kind == CH_MEMORY_HOST;
    ch_registry.shared_count -= allocation->is_shared;
    ch_registry.aliased_count -= allocation->is_aliased;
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
        ch_registry.is_incomplete = true;
        return ch_fail_memory();
    }
    tree_size++;
    sorted_is_current = false;
    ch_registry.host_count += entry->kind == CH_MEMORY_HOST;
    ch_registry.shared_count += entry->is_shared;
    ch_registry.aliased_count += entry->is_aliased;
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
        ch_registry.is_incomplete = true;
        return status;
    }
    variable.base = address;
    variable.size = size;
    variable.context = context;
    variable.is_variable = true;
    return ch_registry_add(&variable);
}

void ch_registry_share(struct ch_allocation *allocation)
{
    ch_registry.shared_count += !allocation->is_shared;
    allocation->is_shared = true;
}

void ch_registry_alias(struct ch_allocation *allocation)
{
    ch_registry.aliased_count += !allocation->is_aliased;
    allocation->is_aliased = true;
}

bool ch_registry_is_shared(const struct ch_allocation *allocation)
{
    if (allocation->is_shared || allocation->kind == CH_MEMORY_HOST)
        return allocation->is_shared;
    if (!allocation->context)
        return !allocation->mapped_handle && ch_registry.pools_are_shared;
    for (size_t i = 0; i < ch_registry.shared_contexts.count; i++)
        if (ch_registry.shared_contexts.items[i] == allocation->context)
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
        ch_registry.is_incomplete = true;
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
    ch_registry.is_incomplete = true;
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
    tree_size = 0;
    sorted_is_current = false;
    ch_vector_free(&sorted);
    ch_vector_free(&ch_registry.surfaces);
    ch_vector_free(&ch_registry.shared_contexts);
    ch_registry = (struct ch_registry){0};
}

void ch_registry_forget(CUcontext context)
{
    if (!context) {
        forget_everything();
        return;
    }
    remove_where(ends_with, context);
    for (size_t i = ch_registry.surfaces.count; i-- > 0;)
        if (ch_registry.surfaces.items[i].context == context)
            ch_vector_remove(&ch_registry.surfaces, i);
    for (size_t i = ch_registry.shared_contexts.count; i-- > 0;)
        if (ch_registry.shared_contexts.items[i] == context)
            ch_vector_remove(&ch_registry.shared_contexts, i);
}
