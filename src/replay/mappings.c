#include "replay/mappings.h"

#include "base/map.h"

struct reservation {
    CUdeviceptr base;
    size_t size;
};

struct physical {
    enum ch_memory_kind kind;
    CUdevice device;
    bool is_shared, was_mapped;
};

static CH_VECTOR(struct reservation) reservations;
static struct ch_map handles;

void ch_mappings_reserve(CUdeviceptr base, size_t size)
{
    if (ch_vector_push(&reservations, (struct reservation){base, size}) != CH_OK)
        ch_registry.is_incomplete = true;
}

void ch_mappings_unreserve(CUdeviceptr base)
{
    for (size_t i = reservations.count; i-- > 0;)
        if (reservations.items[i].base == base)
            ch_vector_remove(&reservations, i);
}

static const struct reservation *find_reservation(CUdeviceptr address)
{
    for (size_t i = 0; i < reservations.count; i++)
        if (address - reservations.items[i].base < reservations.items[i].size)
            return &reservations.items[i];
    return NULL;
}

struct ch_allocation *ch_mappings_find_beside_hole(CUdeviceptr address)
{
    const struct reservation *reservation = find_reservation(address);
    return reservation ? ch_registry_find(reservation->base, reservation->size) : NULL;
}

/* Programs grow a range by reserving the one next to it, so a mapping that adjoins another belongs
 * with it whatever was reserved. */
static void join(CUdeviceptr reservation, const struct ch_allocation *relative)
{
    if (!relative || !relative->reservation || relative->reservation == reservation)
        return;
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    CUdeviceptr old = relative->reservation;
    if (ch_registry_list(&all, &count) != CH_OK)
        ch_registry.is_incomplete = true;
    for (size_t i = 0; i < count; i++)
        if (all[i]->reservation == old)
            all[i]->reservation = reservation;
}

static CUdeviceptr join_relatives(CUdeviceptr base, size_t size)
{
    const struct ch_allocation *sibling = ch_mappings_find_beside_hole(base);
    CUdeviceptr reservation = sibling && sibling->reservation ? sibling->reservation : base;
    join(reservation, ch_registry_find(base - 1, 1));
    join(reservation, ch_registry_find(base + size, 1));
    return reservation;
}

void ch_mappings_create(CUmemGenericAllocationHandle handle, const CUmemLocation *location)
{
    ch_mappings_release(handle);
    struct physical *physical = calloc(1, sizeof *physical);
    if (!physical || ch_map_put(&handles, handle, physical) != CH_OK) {
        free(physical); /* its mappings will count as shared */
        return;
    }
    bool on_device = location->type == CU_MEM_LOCATION_TYPE_DEVICE;
    physical->kind = on_device ? CH_MEMORY_DEVICE : CH_MEMORY_HOST;
    physical->device = location->id;
}

void ch_mappings_release(CUmemGenericAllocationHandle handle)
{
    free(ch_map_take(&handles, handle));
}

/* Returns whether there was any. */
static bool mark_mappings(CUmemGenericAllocationHandle handle, void (*mark)(struct ch_allocation *))
{
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    bool found = false;
    if (ch_registry_list(&all, &count) != CH_OK)
        ch_registry.is_incomplete = true;
    for (size_t i = 0; i < count; i++) {
        if (all[i]->mapped_handle == handle) {
            mark(all[i]);
            found = true;
        }
    }
    return found;
}

void ch_mappings_share(CUmemGenericAllocationHandle handle)
{
    struct physical *physical = ch_map_get(&handles, handle);
    if (physical)
        physical->is_shared = true;
    mark_mappings(handle, ch_registry_share);
}

void ch_mappings_map(CUdeviceptr base, size_t size, CUmemGenericAllocationHandle handle)
{
    /* A handle that we did not see created was imported, or is a multicast object. */
    struct ch_allocation mapping = {.base = base,
                                    .size = size,
                                    .is_shared = true,
                                    .mapped_handle = handle,
                                    .reservation = join_relatives(base, size)};
    struct physical *physical = ch_map_get(&handles, handle);
    if (physical) {
        mapping.kind = physical->kind;
        mapping.device = physical->device;
        mapping.is_shared = physical->is_shared;
        mapping.is_aliased = physical->was_mapped && mark_mappings(handle, ch_registry_alias);
        physical->was_mapped = true;
    }
    (void)ch_registry_add(&mapping);
}

void ch_mappings_forget(void)
{
    ch_vector_free(&reservations);
    ch_map_free(&handles, free);
}
