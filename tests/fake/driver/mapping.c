/* Virtual memory management, and memory that is shared with others. */
#include "fake/driver/gpu.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GRANULARITY = 1 << 16 };

/* A file, so that it keeps its contents wherever and however often it is mapped. */
struct physical {
    struct fake_object object;
    int file;
    size_t bytes;
    CUdevice device;
};

static struct physical *physical_of(CUmemGenericAllocationHandle handle)
{
    return fake_checked(fake_pointer(handle), FAKE_TYPE_PHYSICAL);
}

static void remap(CUdeviceptr base, size_t bytes, int file)
{
    int flags = MAP_FIXED | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    if (mmap(fake_pointer(base), bytes, PROT_NONE, flags, file, 0) == MAP_FAILED)
        fake_fail("mmap failed");
}

FAKE_API(cuMemAddressReserve, FAKE_DRIVER, ptr, size, alignment, addr, flags)
{
    if (!p->size || p->size % GRANULARITY)
        return CUDA_ERROR_INVALID_VALUE;
    struct fake_block *block = fake_allocate(FAKE_RESERVED, p->size);
    block->access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    block->context = NULL;
    remap(block->base, block->bytes, -1);
    *p->ptr = block->base;
    return CUDA_SUCCESS;
}

static CUresult create_physical(CUmemGenericAllocationHandle *handle, int file, CUdevice device)
{
    struct physical *physical = fake_create(FAKE_TYPE_PHYSICAL, sizeof *physical, NULL);
    physical->file = file;
    physical->bytes = (size_t)lseek(file, 0, SEEK_END);
    physical->device = device;
    *handle = (uintptr_t)physical;
    return CUDA_SUCCESS;
}

FAKE_API(cuMemCreate, FAKE_DRIVER, handle, size, prop, flags)
{
    if (!p->size || p->size % GRANULARITY)
        return CUDA_ERROR_INVALID_VALUE;
    if (!fake_charge_device(p->prop->location.id, (ptrdiff_t)p->size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    int file = memfd_create("/dev/nvidia0", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)p->size))
        fake_fail("no file for device memory");
    return create_physical(p->handle, file, p->prop->location.id);
}

/* The mappings live on, and the device never gets the memory back. */
FAKE_API(cuMemRelease, FAKE_DRIVER, handle)
{
    struct physical *physical = physical_of(p->handle);
    close(physical->file);
    fake_destroy(physical);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemMap, FAKE_DRIVER, ptr, size, offset, handle, flags)
{
    const struct physical *physical = physical_of(p->handle);
    const struct fake_block *place = fake_block_at(p->ptr);
    if (!place || place->kind != FAKE_RESERVED || p->offset || p->size != physical->bytes)
        return CUDA_ERROR_INVALID_VALUE;
    remap(p->ptr, p->size, physical->file);
    struct fake_block *block = fake_overlay(FAKE_MAPPED, p->ptr, p->size);
    block->access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    block->context = NULL;
    block->device = physical->device;
    return CUDA_SUCCESS;
}

static struct fake_block *mapping_at(CUdeviceptr address)
{
    struct fake_block *block = fake_block_at(address);
    return block && block->kind == FAKE_MAPPED ? block : NULL;
}

FAKE_API(cuMemUnmap, FAKE_CONTEXT, ptr, size)
{
    FAKE_TRY(fake_finish_context(fake_current_context()));
    for (CUdeviceptr address = p->ptr; address < p->ptr + p->size;) {
        struct fake_block *block = mapping_at(address);
        if (!block)
            return CUDA_ERROR_INVALID_VALUE;
        remap(block->base, block->bytes, -1);
        address += block->bytes;
        fake_release(block);
    }
    return CUDA_SUCCESS;
}

/* A write to read-only memory crashes the test, where the GPU would fault. */
static void set_access(struct fake_block *block, const CUmemAccessDesc *access)
{
    if (access->location.id != block->device)
        return;
    block->access = access->flags;
    int protection = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_READ | PROT_WRITE
                     : access->flags                                     ? PROT_READ
                                                                         : PROT_NONE;
    mprotect(fake_pointer(block->base), block->bytes, protection);
}

FAKE_API(cuMemSetAccess, FAKE_DRIVER, ptr, size, desc, count)
{
    for (CUdeviceptr address = p->ptr; address < p->ptr + p->size;) {
        struct fake_block *block = mapping_at(address);
        if (!block)
            return CUDA_ERROR_INVALID_VALUE;
        for (size_t i = 0; i < p->count; i++)
            set_access(block, &p->desc[i]);
        address += block->bytes;
    }
    return CUDA_SUCCESS;
}

FAKE_API(cuMemGetAccess, FAKE_DRIVER, flags, location, ptr)
{
    const struct fake_block *block = mapping_at(p->ptr);
    if (!block)
        return CUDA_ERROR_INVALID_VALUE;
    *p->flags = p->location->id == block->device ? block->access : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

FAKE_API(cuMemExportToShareableHandle, FAKE_DRIVER, shareableHandle, handle, handleType, flags)
{
    *(int *)p->shareableHandle = dup(physical_of(p->handle)->file);
    return CUDA_SUCCESS;
}

FAKE_API(cuMemImportFromShareableHandle, FAKE_DRIVER, handle, osHandle, shHandleType)
{
    return create_physical(p->handle, dup((int)(uintptr_t)p->osHandle), 0);
}

static CUresult check_exportable(CUdeviceptr address)
{
    return fake_is_gpu_memory(address, 1) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

FAKE_API(cuMemGetHandleForAddressRange, FAKE_CONTEXT, handle, dptr, size, handleType, flags)
{
    *(int *)p->handle = -1;
    return check_exportable(p->dptr);
}

FAKE_API(cuMemPoolExportPointer, FAKE_CONTEXT, shareData_out, ptr)
{
    memset(p->shareData_out, 0, sizeof *p->shareData_out);
    return check_exportable(p->ptr);
}

FAKE_API(cuIpcGetMemHandle, FAKE_CONTEXT, pHandle, dptr)
{
    memset(p->pHandle, 0, sizeof *p->pHandle);
    return check_exportable(p->dptr);
}

/* Whatever the handle, it gives a block of GRANULARITY bytes that stands for another process's. */
FAKE_API(cuIpcOpenMemHandle_v2, FAKE_CONTEXT, pdptr, handle, Flags)
{
    struct fake_block *block = fake_allocate(FAKE_DEVICE, GRANULARITY);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    block->is_imported = true;
    *p->pdptr = block->base;
    return CUDA_SUCCESS;
}

FAKE_API(cuIpcCloseMemHandle, FAKE_CONTEXT, dptr)
{
    struct fake_block *block = fake_block_at(p->dptr);
    if (!block || !block->is_imported)
        return CUDA_ERROR_INVALID_VALUE;
    FAKE_TRY(fake_finish_context(block->context));
    fake_release(block);
    return CUDA_SUCCESS;
}

void fake_unmap_unseen(CUdeviceptr base, size_t bytes_left)
{
    fake_lock();
    struct fake_block *block = fake_block_at(base);
    if (bytes_left)
        block->bytes = bytes_left;
    else
        fake_release(block);
    fake_unlock();
}

void fake_hide_from_gpu(const void *registered)
{
    fake_lock();
    fake_block_at((uintptr_t)registered)->access = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    fake_unlock();
}

FAKE_API(cuPointerSetAttribute, FAKE_CONTEXT, value, attribute, ptr)
{
    struct fake_block *block = fake_block_at(p->ptr);
    if (!block || p->attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    block->sync_memops = *(const unsigned *)p->value;
    return CUDA_SUCCESS;
}

FAKE_API(cuMemGetAllocationPropertiesFromHandle, FAKE_DRIVER, prop, handle)
{
    *p->prop = (CUmemAllocationProp){.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0}};
    return CUDA_SUCCESS;
}
