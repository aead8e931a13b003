#include "memory/sharing.h"

#include "base/map.h"
#include "memory/mappings.h"

#include <cupti.h>
#include <stdatomic.h>

static struct ch_map shared_events;
static atomic_bool has_events;
static bool lost_an_event;

/* Memory that is not registered, because it is imported or older than we are, is added. */
static void share_range(CUdeviceptr base, size_t size)
{
    for (CUdeviceptr at = base; at < base + size;) {
        struct ch_allocation *known = ch_registry_find(at, 1);
        struct ch_allocation found = {0};
        if (known) {
            ch_registry_share(known);
            found = *known;
        } else {
            if (ch_allocation_query(at, &found) != CH_OK || !found.size ||
                ch_registry_find(found.base, found.size))
                found = (struct ch_allocation){.base = at, .size = base + size - at};
            found.is_shared = true;
            if (ch_registry_add(&found) != CH_OK)
                ch_registry_lose_shared(NULL);
        }
        at = CH_MAX(at + 1, found.base + found.size);
    }
}

static void begin_peer_access(struct ch_peer_access access)
{
    ch_registry.reaches_peers = true;
    if (ch_vector_push(&ch_registry.peer_accesses, access) != CH_OK)
        ch_registry_lose_shared(NULL);
}

static void end_peer_access(struct ch_peer_access access)
{
    for (size_t i = ch_registry.peer_accesses.count; i-- > 0;)
        if (ch_registry.peer_accesses.items[i].owner == access.owner &&
            ch_registry.peer_accesses.items[i].user == access.user)
            ch_vector_remove(&ch_registry.peer_accesses, i);
}

static void count_ipc_open(const CUdeviceptr *address)
{
    struct ch_allocation *opened = address ? ch_registry_find(*address, 1) : NULL;
    if (opened)
        opened->ipc_opens++;
}

static void share_event(CUevent event)
{
    lost_an_event |= ch_map_put(&shared_events, (uintptr_t)event, event) != CH_OK;
    has_events = true;
}

static void follow_access(const cuMemSetAccess_params *p)
{
    const struct ch_allocation *mapping = ch_registry_find(p->ptr, 1);
    for (size_t i = 0; mapping && mapping->kind == CH_MEMORY_DEVICE && i < p->count; i++) {
        const CUmemAccessDesc *access = &p->desc[i];
        bool is_own = access->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                      access->location.id == mapping->device;
        if (!is_own && access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) {
            ch_registry.reaches_peers = true;
            share_range(p->ptr, p->size);
            return;
        }
    }
}

static void follow_pool_access(const cuMemPoolSetAccess_params *p, CUcontext context)
{
    CUdevice own = -1;
    if (context)
        (void)CH_DRIVER_RAW(cuCtxGetDevice, &own);
    int devices = 0;
    (void)CH_DRIVER_RAW(cuDeviceGetCount, &devices);
    for (size_t i = 0; i < p->count; i++)
        if (p->map[i].flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
            ch_registry.pools_are_shared |= devices != 1 || p->map[i].location.id != own;
    ch_registry.reaches_peers |= ch_registry.pools_are_shared;
}

static bool is_open_to(CUdevice device, CUdeviceptr pooled)
{
    CUmemoryPool pool = NULL;
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
    void *value = (void *)&pool;
    CUmemAccess_flags access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    CUmemLocation user = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
    if (CH_DRIVER_RAW(cuPointerGetAttributes, 1, &name, &value, pooled) != CUDA_SUCCESS)
        return true;
    (void)CH_DRIVER_RAW(cuMemPoolGetAccess, &access, pool, &user); /* it may be no peer at all */
    return access != CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

/* A pool needs no context, so its access may be older than even an early attach. */
static void check_pool_of(CUdeviceptr address)
{
    const struct ch_allocation *pooled = ch_registry_find(address, 1);
    int devices = 0;
    if (pooled && pooled->kind == CH_MEMORY_DEVICE)
        (void)CH_DRIVER_RAW(cuDeviceGetCount, &devices);
    for (CUdevice device = 0; device < devices && !ch_registry.pools_are_shared; device++)
        ch_registry.pools_are_shared = device != pooled->device && is_open_to(device, address);
    ch_registry.reaches_peers |= ch_registry.pools_are_shared;
}

/* The calls of CUDA 13.1 and later that bind memory to a multicast object or an endpoint. */
struct binding {
    uint64_t target;
    CUdevice device;
    size_t offset;
    uint64_t memory; /* an address or a handle */
    size_t size;     /* with an address */
};

static void follow_binding(const struct ch_call *call)
{
    const struct binding *p = call->params;
    const struct {
        uint32_t target;
        CUdevice device;
        uint64_t offset, memory, size;
    } *endpoint = call->params;
    if (call->type->api == CH_API_cuMulticastBindAddr_v2)
        share_range(p->memory, p->size);
    else if (call->type->api == CH_API_cuMulticastBindMem_v2)
        ch_mappings_share(p->memory);
    else if (call->type->api == CH_API_cuLogicalEndpointBindAddr)
        share_range(endpoint->memory, endpoint->size);
    else if (call->type->api == CH_API_cuLogicalEndpointBindMem)
        ch_mappings_share(endpoint->memory);
}

static void follow_export(const struct ch_call *call)
{
    const cuMemGetHandleForAddressRange_params *dma_buf = call->params;
    const cuMulticastBindAddr_params *multicast = call->params;
    const cuPointerSetAttribute_params *attribute = call->params;
    switch (call->type->api) {
    case CH_API_cuIpcGetMemHandle:
        share_range(CH_PARAMS(call, cuIpcGetMemHandle)->dptr, 1);
        break;
    case CH_API_cuMemPoolExportPointer:
        share_range(CH_PARAMS(call, cuMemPoolExportPointer)->ptr, 1);
        break;
    case CH_API_cuMemGetHandleForAddressRange:
        share_range(dma_buf->dptr, dma_buf->size);
        break;
    case CH_API_cuMulticastBindAddr:
        share_range(multicast->memptr, multicast->size);
        break;
    case CH_API_cuPointerSetAttribute:
        if (attribute->attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS &&
            *(const char *)attribute->value)
            share_range(attribute->ptr, 1);
        break;
    case CH_API_cuMemExportToShareableHandle:
        ch_mappings_share(CH_PARAMS(call, cuMemExportToShareableHandle)->handle);
        break;
    case CH_API_cuMulticastBindMem:
        ch_mappings_share(CH_PARAMS(call, cuMulticastBindMem)->memHandle);
        break;
    case CH_API_cuIpcGetEventHandle:
        share_event(CH_PARAMS(call, cuIpcGetEventHandle)->event);
        break;
    default:
        break;
    }
}

static void follow_import(const struct ch_call *call)
{
    switch (call->type->api) {
    /* Each of these returns the address through its first parameter. */
    case CH_API_cuIpcOpenMemHandle:
    case CH_API_cuIpcOpenMemHandle_v2:
    case CH_API_cuMemPoolImportPointer:
    case CH_API_cuExternalMemoryGetMappedBuffer:
    case CH_API_cuGraphicsResourceGetMappedPointer_v2: {
        const CUdeviceptr *address = *(CUdeviceptr *const *)call->params;
        ch_registry.reaches_peers = true;
        if (address)
            share_range(*address, 1);
        break;
    }
    case CH_API_cuExternalMemoryGetMappedMipmappedArray:
    case CH_API_cuGraphicsResourceGetMappedMipmappedArray:
    case CH_API_cuGraphicsSubResourceGetMappedArray:
        ch_registry.has_foreign_arrays = true;
        break;
    case CH_API_cuIpcOpenEventHandle:
        share_event(*CH_PARAMS(call, cuIpcOpenEventHandle)->phEvent);
        break;
    default:
        break;
    }
}

void ch_sharing_follow(const struct ch_call *call)
{
    enum ch_api api = call->type->api;
    if (api == CH_API_cuMemSetAccess)
        follow_access(call->params);
    else if (api == CH_API_cuMemPoolSetAccess)
        follow_pool_access(call->params, call->context);
    else if (api == CH_API_cuMemAllocAsync || api == CH_API_cuMemAllocFromPoolAsync)
        check_pool_of(*CH_PARAMS(call, cuMemAllocAsync)->dptr);
    else if (api == CH_API_cuCtxEnablePeerAccess)
        begin_peer_access((struct ch_peer_access){
            CH_PARAMS(call, cuCtxEnablePeerAccess)->peerContext, call->context});
    else if (api == CH_API_cuCtxDisablePeerAccess)
        end_peer_access((struct ch_peer_access){
            CH_PARAMS(call, cuCtxDisablePeerAccess)->peerContext, call->context});

    follow_binding(call);
    follow_export(call);
    follow_import(call);
    if (api == CH_API_cuIpcOpenMemHandle || api == CH_API_cuIpcOpenMemHandle_v2)
        count_ipc_open(CH_PARAMS(call, cuIpcOpenMemHandle_v2)->pdptr);
}

bool ch_sharing_has_events(void)
{
    return has_events;
}

bool ch_sharing_has_event(CUevent event)
{
    return lost_an_event || ch_map_get(&shared_events, (uintptr_t)event);
}

void ch_sharing_forget(void)
{
    ch_map_free(&shared_events, NULL);
    has_events = lost_an_event = false;
}
