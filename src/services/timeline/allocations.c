#include "services/timeline/allocations.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/vector.h"
#include "record/writer.h"
#include "vendor/driver.h"

#include <cupti.h>
#include <pthread.h>
#include <string.h>

struct allocation {
    struct ch_record_memory record;
    CUcontext context; /* NULL if it outlasts contexts */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* before the store's */
static struct ch_map allocations;                        /* by address, or an array's handle */

/* Taken out at a free's entry, since by its exit another thread may have the same address. */
static _Thread_local CH_VECTOR(struct allocation *) leaving;

static bool is_free(enum ch_api api)
{
    return api == CH_API_cuMemFree_v2 || api == CH_API_cuMemFreeAsync ||
           api == CH_API_cuMemFreeHost || api == CH_API_cuMemHostUnregister ||
           api == CH_API_cuMemUnmap || api == CH_API_cuArrayDestroy;
}

static enum ch_stored_memory kind_made_by(enum ch_api api)
{
    switch (api) {
    case CH_API_cuMemAlloc_v2:
    case CH_API_cuMemAllocPitch_v2:
    case CH_API_cuMemAllocAsync:
    case CH_API_cuMemAllocFromPoolAsync:
    case CH_API_cuMemMap:
        return CH_STORAGE_DEVICE;
    case CH_API_cuMemAllocManaged:
        return CH_STORAGE_MANAGED;
    case CH_API_cuMemAllocHost_v2:
    case CH_API_cuMemHostAlloc:
    case CH_API_cuMemHostAlloc_v2:
    case CH_API_cuMemHostRegister:
    case CH_API_cuMemHostRegister_v2:
        return CH_STORAGE_PINNED;
    case CH_API_cuArrayCreate_v2:
    case CH_API_cuArray3DCreate_v2:
        return CH_STORAGE_ARRAY;
    default:
        return CH_STORAGE_UNKNOWN;
    }
}

bool ch_allocations_concern(enum ch_api api)
{
    return is_free(api) || kind_made_by(api) != CH_STORAGE_UNKNOWN;
}

/* 0 for the compressed and planar formats. */
static uint64_t array_bytes(CUarray array)
{
    CUDA_ARRAY3D_DESCRIPTOR shape;
    if (CH_DRIVER_RAW(cuArray3DGetDescriptor, &shape, array) != CUDA_SUCCESS)
        return 0;
    uint64_t channels =
        shape.Width * CH_MAX(shape.Height, 1) * CH_MAX(shape.Depth, 1) * shape.NumChannels;
    switch (shape.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return channels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2 * channels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4 * channels;
    default:
        return 0;
    }
}

static bool is_captured(const struct ch_call *call, CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    (void)CH_DRIVER_RAW(cuStreamIsCapturing, ch_call_stream(call, stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void read_extent(const struct ch_call *call, struct allocation *made)
{
    /* Most of these calls begin with a place for the address, and then the size. */
    const cuMemAlloc_v2_params *plain = call->params;
    const cuMemAllocPitch_v2_params *pitched = call->params;
    const cuMemMap_params *given = call->params;
    enum ch_api api = call->type->api;
    bool has_address = api == CH_API_cuMemMap || api == CH_API_cuMemHostRegister ||
                       api == CH_API_cuMemHostRegister_v2;
    made->record.address = has_address ? given->ptr : *plain->dptr;
    if (api == CH_API_cuMemAllocPitch_v2)
        made->record.bytes = *pitched->pPitch * pitched->Height;
    else if (made->record.kind == CH_STORAGE_ARRAY)
        made->record.bytes = array_bytes(*CH_PARAMS(call, cuArrayCreate_v2)->pHandle);
    else
        made->record.bytes = plain->bytesize;
}

/* A captured allocation is a node of a graph, and takes no memory yet. */
static bool describe(const struct ch_call *call, struct allocation *made)
{
    enum ch_api api = call->type->api;
    bool is_pooled = api == CH_API_cuMemAllocAsync || api == CH_API_cuMemAllocFromPoolAsync;
    *made =
        (struct allocation){.record = {.kind = kind_made_by(api), .device = CH_NO_DEVICE},
                            .context = is_pooled || api == CH_API_cuMemMap ? NULL : call->context};
    if (is_pooled && is_captured(call, api == CH_API_cuMemAllocAsync
                                           ? CH_PARAMS(call, cuMemAllocAsync)->hStream
                                           : CH_PARAMS(call, cuMemAllocFromPoolAsync)->hStream))
        return false;
    read_extent(call, made);
    CUpointer_attribute name = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
    int device = -1;
    if (!made->context)
        (void)CH_DRIVER_RAW(cuPointerGetAttributes, 1, &name, (void *[]){&device},
                            made->record.address);
    if (device >= 0 || CH_DRIVER_RAW(cuCtxGetDevice, &device) == CUDA_SUCCESS)
        made->record.device = device;
    return made->record.bytes > 0;
}

static void write_change(const struct allocation *allocation, uint32_t correlation, uint16_t flags)
{
    struct ch_record_memory record = allocation->record;
    record.time_ns = ch_now_ns();
    record.correlation = correlation;
    record.flags = flags;
    ch_store_write(&record);
}

static void keep(struct allocation *allocation)
{
    pthread_mutex_lock(&lock);
    free(ch_map_take(&allocations, allocation->record.address));
    if (ch_map_put(&allocations, allocation->record.address, allocation) != CH_OK) {
        ch_store_dropped("out of host memory", 1); /* its free will be missed */
        free(allocation);
    }
    pthread_mutex_unlock(&lock);
}

static void after_allocation(const struct ch_call *call)
{
    struct allocation *made = malloc(sizeof *made);
    if (!made) {
        ch_store_dropped("out of host memory", 1);
    } else if (describe(call, made)) {
        write_change(made, call->correlation, 0);
        keep(made);
    } else {
        free(made);
    }
}

/* One call can unmap several mappings that lie side by side. */
static void before_free(const struct ch_call *call)
{
    uint64_t address = *(const CUdeviceptr *)call->params;
    uint64_t end =
        address + (call->type->api == CH_API_cuMemUnmap ? CH_PARAMS(call, cuMemUnmap)->size : 1);
    pthread_mutex_lock(&lock);
    while (address < end && ch_map_get(&allocations, address) &&
           ch_vector_push(&leaving, ch_map_get(&allocations, address)) == CH_OK)
        address += ((struct allocation *)ch_map_take(&allocations, address))->record.bytes;
    pthread_mutex_unlock(&lock);
}

static void after_free(const struct ch_call *call)
{
    for (size_t i = 0; i < leaving.count; i++) {
        if (call->succeeded) {
            write_change(leaving.items[i], call->correlation, CH_ALLOCATION_FREED);
            free(leaving.items[i]);
        } else {
            keep(leaving.items[i]);
        }
    }
    ch_vector_free(&leaving);
}

void ch_allocations_follow(const struct ch_call *call)
{
    if (is_free(call->type->api))
        (call->is_exit ? after_free : before_free)(call);
    else if (call->succeeded)
        after_allocation(call);
}

void ch_allocations_end_context(CUcontext context)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < allocations.capacity;) {
        struct allocation *allocation = allocations.slots[i].value;
        if (allocation && allocation->context == context) {
            write_change(allocation, 0, CH_ALLOCATION_FREED);
            free(ch_map_take(&allocations, allocation->record.address)); /* refills the slot */
        } else {
            i++;
        }
    }
    pthread_mutex_unlock(&lock);
}

uint64_t ch_allocations_destination(const struct ch_call *call)
{
    static const char *const names[] = {"cuMemcpy", "cuMemcpyAsync", "cuMemcpyHtoD",
                                        "cuMemcpyHtoDAsync"};
    size_t length = strcspn(call->type->name, "_"); /* without _v2 or _ptsz */
    for (size_t i = 0; i < CH_COUNT_OF(names); i++)
        if (strlen(names[i]) == length && !strncmp(call->type->name, names[i], length))
            return *(const CUdeviceptr *)call->params;
    return 0;
}
