#include "memory/mappings.h"

#include "base/map.h"

struct physical {
    enum ch_memory_kind kind;
    CUdevice device;
    bool is_shared;
};

static struct ch_map handles;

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

void ch_mappings_share(CUmemGenericAllocationHandle handle)
{
    struct physical *physical = ch_map_get(&handles, handle);
    if (physical)
        physical->is_shared = true;
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    if (ch_registry_list(&all, &count) != CH_OK)
        ch_registry_lose_shared(NULL);
    for (size_t i = 0; i < count; i++)
        if (all[i]->mapped_handle == handle)
            ch_registry_share(all[i]);
}

/* A handle that we did not see created was imported, or is a multicast object, which is on no one
 * device. */
static struct physical describe_foreign(CUmemGenericAllocationHandle handle)
{
    CUmemAllocationProp properties = {0};
    ch_registry.reaches_peers = true;
    bool is_on_device = CH_DRIVER_RAW(cuMemGetAllocationPropertiesFromHandle, &properties,
                                      handle) == CUDA_SUCCESS &&
                        properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    return (struct physical){CH_MEMORY_DEVICE, is_on_device ? properties.location.id : -1, true};
}

void ch_mappings_map(CUdeviceptr base, size_t size, CUmemGenericAllocationHandle handle)
{
    const struct physical *known = ch_map_get(&handles, handle);
    struct physical physical = known ? *known : describe_foreign(handle);
    (void)ch_registry_add(&(struct ch_allocation){.base = base,
                                                  .size = size,
                                                  .kind = physical.kind,
                                                  .allocator = CH_ALLOCATOR_MAPPING,
                                                  .device = physical.device,
                                                  .is_shared = physical.is_shared,
                                                  .mapped_handle = handle});
}

void ch_mappings_forget(void)
{
    ch_map_free(&handles, free);
}
