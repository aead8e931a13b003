/* The calls that allocate and describe memory. */
#include "fake/driver/gpu.h"

#include <string.h>

enum { ALLOCATES = FAKE_CONTEXT | FAKE_NO_CAPTURE, PITCH_GRAIN = 512, MAX_SURFACES = 8 };

static CUarray surfaces[MAX_SURFACES];

static CUresult allocate(enum fake_memory kind, size_t bytes, CUdeviceptr *address)
{
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    const struct fake_block *block = fake_allocate(kind, bytes);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = block->base;
    return CUDA_SUCCESS;
}

static CUresult release_after_work(CUdeviceptr address, bool is_host)
{
    struct fake_block *block = fake_block_at(address);
    if (!block || block->base != address ||
        is_host != (block->kind == FAKE_PINNED || block->kind == FAKE_REGISTERED)) {
        if (fake_caller_is_engine())
            fake_fail("%s was given memory that it cannot free", fake_current_function());
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (fake_caller_is_engine() && !block->by_engine)
        fake_fail("%s freed the program's memory", fake_current_function());
    CUresult result = fake_finish_context(block->context);
    fake_release(block);
    return result;
}

FAKE_API(cuMemAlloc_v2, ALLOCATES, dptr, bytesize)
{
    return allocate(FAKE_DEVICE, p->bytesize, p->dptr);
}

FAKE_API(cuMemAllocPitch_v2, ALLOCATES, dptr, pPitch, WidthInBytes, Height, ElementSizeBytes)
{
    *p->pPitch = (p->WidthInBytes + PITCH_GRAIN - 1) / PITCH_GRAIN * PITCH_GRAIN;
    return allocate(FAKE_DEVICE, *p->pPitch * p->Height, p->dptr);
}

FAKE_API(cuMemAllocManaged, ALLOCATES, dptr, bytesize, flags)
{
    return allocate(FAKE_MANAGED, p->bytesize, p->dptr);
}

FAKE_API(cuMemFree_v2, ALLOCATES | FAKE_RELEASES, dptr)
{
    return p->dptr ? release_after_work(p->dptr, false) : CUDA_SUCCESS;
}

FAKE_API(cuMemHostAlloc, ALLOCATES, pp, bytesize, Flags)
{
    CUdeviceptr address = 0;
    FAKE_TRY(allocate(FAKE_PINNED, p->bytesize, &address));
    *p->pp = fake_pointer(address);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemFreeHost, ALLOCATES | FAKE_RELEASES, p)
{
    return p->p ? release_after_work((uintptr_t)p->p, true) : CUDA_SUCCESS;
}

FAKE_API(cuMemHostRegister_v2, ALLOCATES, p, bytesize, Flags)
{
    fake_overlay(FAKE_REGISTERED, (uintptr_t)p->p, p->bytesize);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemHostUnregister, ALLOCATES, p)
{
    return release_after_work((uintptr_t)p->p, true);
}

FAKE_API(cuMemPoolCreate, FAKE_CONTEXT, pool, poolProps)
{
    *p->pool = fake_create(FAKE_TYPE_POOL, sizeof(struct fake_object), NULL);
    return CUDA_SUCCESS;
}

/* One for all pools. */
static bool is_open_to[FAKE_MAX_DEVICES];

FAKE_API(cuMemPoolSetAccess, FAKE_DRIVER, pool, map, count)
{
    for (size_t i = 0; i < p->count; i++)
        is_open_to[p->map[i].location.id] = p->map[i].flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

FAKE_API(cuMemPoolGetAccess, FAKE_DRIVER, flags, memPool, location)
{
    *p->flags = is_open_to[p->location->id] ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                            : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

static CUresult allocate_from(CUmemoryPool pool, size_t bytes, CUstream stream,
                              CUdeviceptr *address)
{
    FAKE_TRY(allocate(FAKE_DEVICE, bytes, address));
    struct fake_block *block = fake_block_at(*address);
    block->is_pooled = true;
    block->pool = pool;
    if (fake_stream(stream)->capture)
        fake_capture_allocation(fake_stream(stream)->capture, block);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemAllocAsync, FAKE_CONTEXT, dptr, bytesize, hStream)
{
    return allocate_from(NULL, p->bytesize, p->hStream, p->dptr);
}

FAKE_API(cuMemAllocFromPoolAsync, FAKE_CONTEXT, dptr, bytesize, pool, hStream)
{
    return allocate_from(fake_checked(p->pool, FAKE_TYPE_POOL), p->bytesize, p->hStream, p->dptr);
}

/* The memory goes at once, so the work before it cannot be left pending. */
FAKE_API(cuMemFreeAsync, FAKE_CONTEXT, dptr, hStream)
{
    struct fake_block *block = fake_block_at(p->dptr);
    if (!block || block->base != p->dptr)
        return CUDA_ERROR_INVALID_VALUE;
    FAKE_TRY(fake_finish_stream(p->hStream));
    fake_release(block);
    return CUDA_SUCCESS;
}

FAKE_API(cuArray3DCreate_v2, ALLOCATES, pHandle, pAllocateArray)
{
    const CUDA_ARRAY3D_DESCRIPTOR *shape = p->pAllocateArray;
    if (shape->Format != CU_AD_FORMAT_UNSIGNED_INT32 && shape->Format != CU_AD_FORMAT_NV12)
        return CUDA_ERROR_NOT_SUPPORTED;
    size_t row_bytes = shape->Width * shape->NumChannels * sizeof(uint32_t);
    struct fake_block *block =
        fake_allocate(FAKE_HIDDEN, row_bytes * CH_MAX(shape->Height, 1) * CH_MAX(shape->Depth, 1));
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUarray array = fake_create(FAKE_TYPE_ARRAY, sizeof *array, fake_current_context());
    array->shape = *shape;
    array->row_bytes = row_bytes;
    array->block = block;
    *p->pHandle = array;
    return CUDA_SUCCESS;
}

FAKE_API(cuArray3DGetDescriptor_v2, FAKE_CONTEXT, pArrayDescriptor, hArray)
{
    *p->pArrayDescriptor = ((CUarray)fake_checked(p->hArray, FAKE_TYPE_ARRAY))->shape;
    return CUDA_SUCCESS;
}

FAKE_API(cuArrayDestroy, ALLOCATES, hArray)
{
    CUarray array = fake_checked(p->hArray, FAKE_TYPE_ARRAY);
    CUresult result = fake_finish_context(array->object.context);
    fake_release(array->block);
    fake_destroy(array);
    return result;
}

FAKE_API(cuSurfObjectCreate, FAKE_CONTEXT, pSurfObject, pResDesc)
{
    for (size_t i = 1; i < MAX_SURFACES; i++)
        if (!surfaces[i]) {
            surfaces[i] = fake_checked(p->pResDesc->res.array.hArray, FAKE_TYPE_ARRAY);
            *p->pSurfObject = i;
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

FAKE_API(cuSurfObjectDestroy, FAKE_CONTEXT, surfObject)
{
    surfaces[p->surfObject % MAX_SURFACES] = NULL;
    return CUDA_SUCCESS;
}

void *fake_surface(CUsurfObject surface)
{
    CUarray array = surfaces[surface % MAX_SURFACES];
    return fake_is(array, FAKE_TYPE_ARRAY) ? fake_pointer(array->block->base) : NULL;
}

static unsigned memory_type(enum fake_memory kind)
{
    if (kind == FAKE_FREED)
        return 0;
    return kind == FAKE_PINNED || kind == FAKE_REGISTERED ? CU_MEMORYTYPE_HOST
                                                          : CU_MEMORYTYPE_DEVICE;
}

static void describe_pointer(const struct fake_block *block, CUpointer_attribute attribute,
                             void *value)
{
    switch ((int)attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = block->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = memory_type(block->kind);
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = block->kind == FAKE_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *)value = block->sync_memops;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = block->kind == FAKE_FREED ? CU_DEVICE_INVALID : block->device;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = block->access ? block->base : 0;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = block->base;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = block->bytes;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = block->id;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = block->pool;
        break;
    default:
        fake_fail("pointer attribute %d is not modelled", (int)attribute);
    }
}

/* Like the real one, it gives zeros and no error for memory that it does not know. */
FAKE_API(cuPointerGetAttributes, FAKE_DRIVER, numAttributes, attributes, data, ptr)
{
    static const struct fake_block unknown;
    const struct fake_block *block = fake_block_at(p->ptr);
    if (!block || block->kind == FAKE_HIDDEN || block->kind == FAKE_RESERVED)
        block = &unknown;
    for (unsigned i = 0; i < p->numAttributes; i++)
        describe_pointer(block, p->attributes[i], p->data[i]);
    return CUDA_SUCCESS;
}
