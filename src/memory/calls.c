#include "memory/calls.h"

#include "memory/array_format.h"
#include "memory/mappings.h"
#include "memory/sharing.h"

#include <cupti.h>

struct ch_memory_need ch_memory_need_of(const struct ch_call *call)
{
    switch (call->type->api) {
    case CH_API_cuMemAlloc_v2:
    case CH_API_cuMemAllocManaged:
    case CH_API_cuMemAllocAsync:
    case CH_API_cuMemAllocFromPoolAsync:
        return (struct ch_memory_need){.device = CH_PARAMS(call, cuMemAlloc_v2)->bytesize};
    case CH_API_cuMemCreate:
        return (struct ch_memory_need){.device = CH_PARAMS(call, cuMemCreate)->size};
    case CH_API_cuMemAllocHost_v2:
    case CH_API_cuMemHostAlloc:
    case CH_API_cuMemHostAlloc_v2:
    case CH_API_cuMemHostRegister:
    case CH_API_cuMemHostRegister_v2:
        return (struct ch_memory_need){.host = CH_PARAMS(call, cuMemAllocHost_v2)->bytesize};
    case CH_API_cuMemAllocPitch_v2:
    case CH_API_cuArrayCreate_v2:
    case CH_API_cuArray3DCreate_v2:
    case CH_API_cuMipmappedArrayCreate:
    case CH_API_cuMemGetInfo_v2:
    case CH_API_cuCtxSetLimit:
    case CH_API_cuCtxCreate_v2:
    case CH_API_cuCtxCreate_v3:
    case CH_API_cuCtxCreate_v4:
        return (struct ch_memory_need){.device = SIZE_MAX};
    default:
        return (struct ch_memory_need){0};
    }
}

/* The driver knows the kind and the device, also for a pool that is not the current device's. */
static void add(CUdeviceptr base, size_t size, CUcontext context)
{
    struct ch_allocation allocation;
    if (!size)
        return;
    if (ch_allocation_query(base, &allocation) != CH_OK || !allocation.size) {
        ch_registry_doubt(context, CH_LOST_TRACK);
        return;
    }
    allocation.base = base;
    allocation.size = size;
    allocation.context = context;
    (void)ch_registry_add(&allocation);
}

static void add_host(const void *base, size_t size, CUcontext context, const unsigned *registration)
{
    unsigned flags = registration ? *registration : 0;
    (void)ch_registry_add(
        &(struct ch_allocation){.base = (uintptr_t)base,
                                .size = size,
                                .kind = CH_MEMORY_HOST,
                                .context = context,
                                .is_registered = registration,
                                .is_read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY,
                                .is_shared = flags & CU_MEMHOSTREGISTER_IOMEMORY});
}

/* During a capture the address belongs to a graph, and is registered when that is instantiated. */
static void add_from_pool(const struct ch_call *call, CUstream stream)
{
    const cuMemAllocAsync_params *p = call->params;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (CH_DRIVER(cuStreamIsCapturing, ch_call_stream(call, stream), &capture) != CH_OK)
        ch_registry_doubt(NULL, CH_LOST_TRACK);
    else if (capture == CU_STREAM_CAPTURE_STATUS_NONE)
        add(*p->dptr, p->bytesize, NULL);
}

/* Where registered memory has another address on the device, kernels use that one. */
static void add_device_address(const cuMemHostGetDevicePointer_v2_params *p, CUcontext context)
{
    if (*p->pdptr != (uintptr_t)p->p && !ch_registry_find(*p->pdptr, 1))
        ch_registry_doubt(context, "registered host memory has a second address on the device");
}

static void add_variable(const CUdeviceptr *address, CUcontext context, const size_t *size)
{
    struct ch_allocation known = {0};
    if (!address)
        return;
    /* With no size, the variable is added when a kernel of its module is first launched. */
    if (size)
        (void)ch_registry_add_variable(*address, *size, context);
    else if (!ch_registry_find(*address, 1) && ch_allocation_query(*address, &known) == CH_OK &&
             known.size)
        (void)ch_registry_add_variable(*address, known.base + known.size - *address, context);
}

static bool has_plain_format(CUarray array)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = {0};
    return CH_DRIVER_RAW(cuArray3DGetDescriptor, &shape, array) == CUDA_SUCCESS &&
           ch_channel_bytes(shape.Format);
}

static void add_surface(const cuSurfObjectCreate_params *p, CUcontext context)
{
    struct ch_surface surface = {context, *p->pSurfObject, p->pResDesc->res.array.hArray};
    if (!has_plain_format(surface.array))
        ch_registry_doubt(context, "a surface has a packed or compressed format");
    else if (ch_vector_push(&ch_registry.surfaces, surface) != CH_OK)
        ch_registry_doubt(context, CH_LOST_TRACK);
}

static void remove_surfaces(CUcontext context, const CUsurfObject *object, CUarray array)
{
    for (size_t i = ch_registry.surfaces.count; i-- > 0;) {
        const struct ch_surface *surface = &ch_registry.surfaces.items[i];
        if (object ? surface->context == context && surface->object == *object
                   : surface->array == array)
            ch_vector_remove(&ch_registry.surfaces, i);
    }
}

static void follow_allocation(const struct ch_call *call)
{
    const cuMemAlloc_v2_params *plain = call->params;
    const cuMemAllocHost_v2_params *pinned = call->params;
    const cuMemAllocPitch_v2_params *pitched = call->params;
    const cuMemHostRegister_v2_params *registered = call->params;
    switch (call->type->api) {
    case CH_API_cuMemAlloc_v2:
    case CH_API_cuMemAllocManaged:
        add(*plain->dptr, plain->bytesize, call->context);
        break;
    case CH_API_cuMemAllocPitch_v2:
        add(*pitched->dptr, *pitched->pPitch * pitched->Height, call->context);
        break;
    case CH_API_cuMemAllocAsync:
        add_from_pool(call, CH_PARAMS(call, cuMemAllocAsync)->hStream);
        break;
    case CH_API_cuMemAllocFromPoolAsync:
        add_from_pool(call, CH_PARAMS(call, cuMemAllocFromPoolAsync)->hStream);
        break;
    case CH_API_cuMemAllocHost_v2:
    case CH_API_cuMemHostAlloc:
    case CH_API_cuMemHostAlloc_v2:
        add_host(*pinned->pp, pinned->bytesize, call->context, NULL);
        break;
    case CH_API_cuMemHostRegister:
    case CH_API_cuMemHostRegister_v2:
        add_host(registered->p, registered->bytesize, call->context, &registered->Flags);
        break;
    case CH_API_cuMemHostGetDevicePointer_v2:
        add_device_address(call->params, call->context);
        break;
    default:
        break;
    }
}

static void follow_variable_or_surface(const struct ch_call *call)
{
    const cuModuleGetGlobal_v2_params *variable = call->params;
    switch (call->type->api) {
    case CH_API_cuModuleGetGlobal_v2:
    case CH_API_cuLibraryGetGlobal:
    case CH_API_cuLibraryGetManaged:
        add_variable(variable->dptr, call->context, variable->bytes);
        break;
    case CH_API_cuSurfObjectCreate:
        add_surface(call->params, call->context);
        break;
    case CH_API_cuSurfObjectDestroy:
        remove_surfaces(call->context, &CH_PARAMS(call, cuSurfObjectDestroy)->surfObject, NULL);
        break;
    case CH_API_cuArrayDestroy:
        remove_surfaces(call->context, NULL, CH_PARAMS(call, cuArrayDestroy)->hArray);
        break;
    case CH_API_cuMipmappedArrayDestroy:
        if (ch_registry.surfaces.count) /* which of them were its levels is not known */
            ch_registry_doubt(call->context, "a mipmapped array was destroyed before its surfaces");
        break;
    default:
        break;
    }
}

static void follow_mapping(const struct ch_call *call)
{
    const cuMemCreate_params *create = call->params;
    const cuMemMap_params *map = call->params;
    if (call->type->api == CH_API_cuMemCreate)
        ch_mappings_create(*create->handle, &create->prop->location);
    else if (call->type->api == CH_API_cuMemMap)
        ch_mappings_map(map->ptr, map->size, map->handle);
}

/* What this thread's call is freeing, in case the driver refuses. */
static _Thread_local CH_VECTOR(struct ch_allocation) freed;

static void take_out(struct ch_allocation *allocation)
{
    if (ch_vector_push(&freed, *allocation) != CH_OK)
        ch_registry_doubt(allocation->context, CH_LOST_TRACK);
    ch_registry_remove(allocation);
}

static void remove_at(CUdeviceptr base)
{
    struct ch_allocation *allocation = ch_registry_find(base, 1);
    /* A graph maps the same address again at its next launch. */
    if (allocation && allocation->base == base && allocation->kind != CH_MEMORY_GRAPH)
        take_out(allocation);
}

static void remove_range(CUdeviceptr base, size_t size)
{
    for (struct ch_allocation *allocation; size && (allocation = ch_registry_find(base, size));)
        take_out(allocation);
}

/* Done at entry, because by the exit another thread may have been given the same address. */
static void follow_free(const struct ch_call *call)
{
    switch (call->type->api) {
    case CH_API_cuMemFree_v2:
    case CH_API_cuMemFreeAsync:
    case CH_API_cuIpcCloseMemHandle:
        remove_at(CH_PARAMS(call, cuMemFree_v2)->dptr);
        break;
    case CH_API_cuMemFreeHost:
    case CH_API_cuMemHostUnregister:
        remove_at((uintptr_t)CH_PARAMS(call, cuMemFreeHost)->p);
        break;
    case CH_API_cuMemUnmap:
        remove_range(CH_PARAMS(call, cuMemUnmap)->ptr, CH_PARAMS(call, cuMemUnmap)->size);
        break;
    case CH_API_cuMemRelease:
        ch_mappings_release(CH_PARAMS(call, cuMemRelease)->handle);
        break;
    default:
        break;
    }
}

void ch_memory_follow(const struct ch_call *call)
{
    if (!call->is_exit) {
        follow_free(call);
        return;
    }
    if (call->succeeded) {
        follow_allocation(call);
        follow_variable_or_surface(call);
        follow_mapping(call);
        ch_sharing_follow(call);
    }
    for (size_t i = 0; !call->succeeded && i < freed.count; i++)
        (void)ch_registry_add(&freed.items[i]);
    ch_vector_free(&freed);
}

void ch_memory_forget(void)
{
    ch_sharing_forget();
    ch_mappings_forget();
    ch_registry_forget(NULL);
}
