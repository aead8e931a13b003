#include "memory/calls.h"

#include "base/caller.h"
#include "base/map.h"
#include "memory/array_format.h"
#include "memory/mappings.h"
#include "memory/sharing.h"

#include <cupti.h>

static struct ch_map arrays; /* of struct ch_allocation, by handle */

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

static bool is_free(enum ch_api api)
{
    return api == CH_API_cuMemFree_v2 || api == CH_API_cuMemFreeAsync ||
           api == CH_API_cuMemFreeHost || api == CH_API_cuMemHostUnregister ||
           api == CH_API_cuMemUnmap || api == CH_API_cuArrayDestroy;
}

/* Each of these has the address, or a place for it, as its first parameter. */
static enum { NO_ALLOCATION, RETURNS_ADDRESS, TAKES_ADDRESS } form_of(enum ch_api api)
{
    switch (api) {
    case CH_API_cuMemAlloc_v2:
    case CH_API_cuMemAllocPitch_v2:
    case CH_API_cuMemAllocManaged:
    case CH_API_cuMemAllocAsync:
    case CH_API_cuMemAllocFromPoolAsync:
    case CH_API_cuMemAllocHost_v2:
    case CH_API_cuMemHostAlloc:
    case CH_API_cuMemHostAlloc_v2:
    case CH_API_cuArrayCreate_v2:
    case CH_API_cuArray3DCreate_v2:
        return RETURNS_ADDRESS;
    case CH_API_cuMemHostRegister:
    case CH_API_cuMemHostRegister_v2:
    case CH_API_cuMemMap:
        return TAKES_ADDRESS;
    default:
        return NO_ALLOCATION;
    }
}

bool ch_memory_allocates_or_frees(enum ch_api api)
{
    return is_free(api) || form_of(api) != NO_ALLOCATION;
}

static CUdevice current_device(void)
{
    CUdevice device = -1;
    (void)CH_DRIVER_RAW(cuCtxGetDevice, &device);
    return device;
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
    allocation.allocator = context ? CH_ALLOCATOR_PLAIN : CH_ALLOCATOR_POOL;
    (void)ch_registry_add(&allocation);
}

static struct ch_allocation on_host(const void *base, size_t size, CUcontext context)
{
    return (struct ch_allocation){.base = (uintptr_t)base,
                                  .size = size,
                                  .kind = CH_MEMORY_HOST,
                                  .allocator = CH_ALLOCATOR_PLAIN,
                                  .device = current_device(),
                                  .context = context};
}

static void add_pinned(const struct ch_call *call)
{
    const cuMemHostAlloc_params *p = call->params;
    struct ch_allocation pinned = on_host(*p->pp, p->bytesize, call->context);
    pinned.is_plain_pinned =
        call->type->api == CH_API_cuMemAllocHost_v2 || !(p->Flags & CU_MEMHOSTALLOC_WRITECOMBINED);
    (void)ch_registry_add(&pinned);
}

static void add_registered(const struct ch_call *call)
{
    const cuMemHostRegister_v2_params *p = call->params;
    struct ch_allocation registered = on_host(p->p, p->bytesize, call->context);
    registered.is_registered = true;
    registered.is_read_only = p->Flags & CU_MEMHOSTREGISTER_READ_ONLY;
    registered.is_shared = p->Flags & CU_MEMHOSTREGISTER_IOMEMORY;
    (void)ch_registry_add(&registered);
}

/* These never show their workspaces to the program, and pass them to kernels as plain pointers. */
static bool is_for_workspace(void)
{
    static const char *const libraries[] = {"libcublas", "libcusparse", "libcusolver"};
    return ch_caller_is_in(libraries, CH_COUNT_OF(libraries));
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
    else if (!is_for_workspace())
        ch_registry.program_allocates_in_graphs = true;
}

static bool adds_allocation_node(const struct ch_call *call)
{
    if (call->type->api == CH_API_cuGraphAddNode)
        return CH_PARAMS(call, cuGraphAddNode)->nodeParams->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    if (call->type->api == CH_API_cuGraphAddNode_v2)
        return CH_PARAMS(call, cuGraphAddNode_v2)->nodeParams->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    return call->type->api == CH_API_cuGraphAddMemAllocNode;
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

/* 0 for the compressed and planar formats. */
static size_t array_bytes(CUarray array)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = {0};
    if (CH_DRIVER_RAW(cuArray3DGetDescriptor, &shape, array) != CUDA_SUCCESS)
        return 0;
    return shape.Width * CH_MAX(shape.Height, 1) * CH_MAX(shape.Depth, 1) * shape.NumChannels *
           ch_channel_bytes(shape.Format);
}

/* A backup reaches an array through its surfaces, so one that cannot be kept here does no harm. */
static void keep_array(const struct ch_allocation *array)
{
    struct ch_allocation *kept = malloc(sizeof *kept);
    free(ch_map_take(&arrays, array->base));
    if (kept && array->size && ch_map_put(&arrays, array->base, kept) == CH_OK)
        *kept = *array;
    else
        free(kept);
}

static void add_array(CUarray array, CUcontext context)
{
    keep_array(&(struct ch_allocation){.base = (uintptr_t)array,
                                       .size = array_bytes(array),
                                       .allocator = CH_ALLOCATOR_ARRAY,
                                       .context = context,
                                       .device = current_device()});
}

static void add_surface(CUcontext context, CUsurfObject object, CUarray array)
{
    struct ch_surface surface = {context, object, array};
    if (!array_bytes(surface.array))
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

/* A reference's handle is an address, which no object's number can be. */
static void bind_surface(const cuSurfRefSetArray_params *p, CUcontext context)
{
    CUsurfObject reference = (uintptr_t)p->hSurfRef;
    remove_surfaces(context, &reference, NULL);
    add_surface(context, reference, p->hArray);
}

static void follow_allocation(const struct ch_call *call)
{
    const cuMemAlloc_v2_params *plain = call->params;
    const cuMemAllocPitch_v2_params *pitched = call->params;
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
        add_pinned(call);
        break;
    case CH_API_cuMemHostRegister:
    case CH_API_cuMemHostRegister_v2:
        add_registered(call);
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
    const cuSurfObjectCreate_params *surface = call->params;
    switch (call->type->api) {
    case CH_API_cuModuleGetGlobal_v2:
    case CH_API_cuLibraryGetGlobal:
    case CH_API_cuLibraryGetManaged:
        add_variable(variable->dptr, call->context, variable->bytes);
        break;
    case CH_API_cuArrayCreate_v2:
    case CH_API_cuArray3DCreate_v2:
        add_array(*CH_PARAMS(call, cuArrayCreate_v2)->pHandle, call->context);
        break;
    case CH_API_cuSurfObjectCreate:
        add_surface(call->context, *surface->pSurfObject, surface->pResDesc->res.array.hArray);
        break;
    case CH_API_cuSurfRefSetArray:
        bind_surface(call->params, call->context);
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

static void close_import(CUdeviceptr base)
{
    struct ch_allocation *allocation = ch_registry_find(base, 1);
    if (allocation && allocation->base == base && allocation->ipc_opens > 1)
        allocation->ipc_opens--;
    else
        remove_at(base);
}

static void remove_array(CUarray handle)
{
    struct ch_allocation *array = ch_map_take(&arrays, (uintptr_t)handle);
    if (array)
        (void)ch_vector_push(&freed, *array);
    free(array);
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
        remove_at(CH_PARAMS(call, cuMemFree_v2)->dptr);
        break;
    case CH_API_cuIpcCloseMemHandle:
        close_import(CH_PARAMS(call, cuIpcCloseMemHandle)->dptr);
        break;
    case CH_API_cuMemFreeHost:
    case CH_API_cuMemHostUnregister:
        remove_at((uintptr_t)CH_PARAMS(call, cuMemFreeHost)->p);
        break;
    case CH_API_cuMemUnmap:
        remove_range(CH_PARAMS(call, cuMemUnmap)->ptr, CH_PARAMS(call, cuMemUnmap)->size);
        break;
    case CH_API_cuArrayDestroy:
        remove_array(CH_PARAMS(call, cuArrayDestroy)->hArray);
        break;
    case CH_API_cuMemRelease:
        ch_mappings_release(CH_PARAMS(call, cuMemRelease)->handle);
        break;
    default:
        break;
    }
}

static void report_allocation(const struct ch_call *call, ch_memory_observer observer)
{
    enum ch_api api = call->type->api;
    if (form_of(api) == NO_ALLOCATION)
        return;
    CUdeviceptr base = form_of(api) == TAKES_ADDRESS ? CH_PARAMS(call, cuMemMap)->ptr
                                                     : *CH_PARAMS(call, cuMemAlloc_v2)->dptr;
    bool is_array = api == CH_API_cuArrayCreate_v2 || api == CH_API_cuArray3DCreate_v2;
    const struct ch_allocation *made =
        is_array ? ch_map_get(&arrays, base) : ch_registry_find(base, 1);
    if (made && made->base == base && made->allocator != CH_ALLOCATOR_NONE)
        observer(made, false, call->correlation);
}

static void settle_free(const struct ch_allocation *gone, const struct ch_call *call,
                        ch_memory_observer observer)
{
    if (!call->succeeded && gone->allocator == CH_ALLOCATOR_ARRAY)
        keep_array(gone);
    else if (!call->succeeded)
        (void)ch_registry_add(gone);
    else if (gone->allocator != CH_ALLOCATOR_NONE)
        observer(gone, true, call->correlation);
}

void ch_memory_follow(const struct ch_call *call, ch_memory_observer observer)
{
    if (!call->is_exit) {
        follow_free(call);
        return;
    }
    if (call->succeeded) {
        ch_registry.program_allocates_in_graphs |= adds_allocation_node(call);
        follow_allocation(call);
        follow_variable_or_surface(call);
        follow_mapping(call);
        ch_sharing_follow(call);
        report_allocation(call, observer);
    }
    for (size_t i = 0; i < freed.count; i++)
        settle_free(&freed.items[i], call, observer);
    ch_vector_free(&freed);
}

static bool is_in_context(const void *allocation, const void *context)
{
    return ((const struct ch_allocation *)allocation)->context == context;
}

void ch_memory_end_context(CUcontext context, ch_memory_observer observer)
{
    struct ch_allocation *const *all = NULL;
    size_t count = 0;
    (void)ch_registry_list(&all, &count); /* forgetting notes a failure */
    for (size_t i = 0; i < count; i++)
        if (all[i]->context == context && all[i]->allocator != CH_ALLOCATOR_NONE)
            observer(all[i], true, 0);
    for (size_t i = 0; i < arrays.capacity; i++)
        if (arrays.slots[i].value && is_in_context(arrays.slots[i].value, context))
            observer(arrays.slots[i].value, true, 0);
    ch_map_remove_where(&arrays, is_in_context, context, free);
    ch_registry_forget(context);
}

void ch_memory_forget(void)
{
    ch_map_free(&arrays, free);
    ch_sharing_forget();
    ch_mappings_forget();
    ch_registry_forget(NULL);
}
