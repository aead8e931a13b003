/* Copies and fills. */
#include "fake/driver/gpu.h"

#include <string.h>

struct side {
    CUdeviceptr start;
    size_t pitch, slice;
};

static struct side locate(CUmemorytype type, const void *host, CUdeviceptr device, CUarray array,
                          size_t pitch, size_t height)
{
    if (type == CU_MEMORYTYPE_ARRAY) {
        array = fake_checked(array, FAKE_TYPE_ARRAY);
        return (struct side){array->block->base, array->row_bytes,
                             array->row_bytes * CH_MAX(array->shape.Height, 1)};
    }
    return (struct side){type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device, pitch,
                         pitch * height};
}

#define SIDE_OF(copy, end)                                                                         \
    shifted(locate((copy)->end##MemoryType, (copy)->end##Host, (copy)->end##Device,                \
                   (copy)->end##Array, (copy)->end##Pitch, (copy)->end##Height),                   \
            (copy)->end##XInBytes, (copy)->end##Y, (copy)->end##Z)

static struct side shifted(struct side side, size_t x, size_t y, size_t z)
{
    side.start += x + y * side.pitch + z * side.slice;
    return side;
}

static bool is_pageable(struct side side)
{
    return !fake_block_at(side.start);
}

static bool is_on_device(struct side side)
{
    const struct fake_block *block = fake_block_at(side.start);
    return block && block->kind != FAKE_PINNED && block->kind != FAKE_REGISTERED;
}

bool fake_copies_from_device(const CUDA_MEMCPY3D *copy)
{
    return is_on_device(SIDE_OF(copy, src));
}

bool fake_copies_to_device(const CUDA_MEMCPY3D *copy)
{
    return is_on_device(SIDE_OF(copy, dst));
}

static void *row_of(struct side side, size_t y, size_t z, size_t bytes)
{
    CUdeviceptr row = shifted(side, 0, y, z).start;
    if (!is_pageable(side) && !fake_is_gpu_memory(row, bytes))
        fake_fail("a copy runs past the end of its memory");
    return fake_pointer(row);
}

int64_t fake_run_copy(const CUDA_MEMCPY3D *copy)
{
    struct side from = SIDE_OF(copy, src), to = SIDE_OF(copy, dst);
    size_t width = copy->WidthInBytes;
    for (size_t z = 0; z < copy->Depth; z++)
        for (size_t y = 0; y < copy->Height; y++)
            memmove(row_of(to, y, z, width), row_of(from, y, z, width), width);
    return is_on_device(from) && is_on_device(to) ? FAKE_COPY_WORK : 0;
}

int64_t fake_run_fill(const CUDA_MEMSET_NODE_PARAMS *fill)
{
    for (size_t y = 0; y < fill->height; y++) {
        CUdeviceptr row = fill->dst + y * fill->pitch;
        if (!fake_is_gpu_memory(row, fill->width * fill->elementSize))
            return FAKE_FAULT;
        if (fill->elementSize == 1)
            memset(fake_pointer(row), (int)fill->value, fill->width);
        for (size_t x = 0; fill->elementSize > 1 && x < fill->width; x++)
            memcpy(fake_pointer(row + x * fill->elementSize), &fill->value, fill->elementSize);
    }
    return FAKE_COPY_WORK;
}

/* A copy to or from pageable memory is over when the call returns, unless it is captured. */
static CUresult submit_copy(const CUDA_MEMCPY3D *copy, CUstream stream)
{
    struct side from = SIDE_OF(copy, src), to = SIDE_OF(copy, dst);
    if (!from.start || !to.start)
        return CUDA_ERROR_INVALID_VALUE;
    FAKE_TRY(fake_submit(stream, &(struct fake_work){.kind = FAKE_COPY, .copy = *copy}));
    bool waits = (is_pageable(from) || is_pageable(to)) && !fake_stream(stream)->capture;
    return waits ? fake_finish_stream(stream) : CUDA_SUCCESS;
}

CUDA_MEMCPY3D fake_flat_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return (CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = from,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = to,
                           .WidthInBytes = bytes,
                           .Height = 1,
                           .Depth = 1};
}

static CUresult submit_flat_copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    CUDA_MEMCPY3D copy = fake_flat_copy(to, from, bytes);
    return submit_copy(&copy, stream);
}

FAKE_API(cuMemcpy3DAsync_v2, FAKE_CONTEXT, pCopy, hStream)
{
    return submit_copy(p->pCopy, p->hStream);
}

FAKE_API(cuMemcpyAsync, FAKE_CONTEXT, dst, src, ByteCount, hStream)
{
    return submit_flat_copy(p->dst, p->src, p->ByteCount, p->hStream);
}

FAKE_API(cuMemcpyDtoDAsync_v2, FAKE_CONTEXT, dstDevice, srcDevice, ByteCount, hStream)
{
    return submit_flat_copy(p->dstDevice, p->srcDevice, p->ByteCount, p->hStream);
}

FAKE_API(cuMemcpyHtoDAsync_v2, FAKE_CONTEXT, dstDevice, srcHost, ByteCount, hStream)
{
    return submit_flat_copy(p->dstDevice, (uintptr_t)p->srcHost, p->ByteCount, p->hStream);
}

FAKE_API(cuMemcpyDtoHAsync_v2, FAKE_CONTEXT, dstHost, srcDevice, ByteCount, hStream)
{
    return submit_flat_copy((uintptr_t)p->dstHost, p->srcDevice, p->ByteCount, p->hStream);
}

FAKE_API(cuMemcpyHtoD_v2, FAKE_CONTEXT, dstDevice, srcHost, ByteCount)
{
    FAKE_TRY(submit_flat_copy(p->dstDevice, (uintptr_t)p->srcHost, p->ByteCount, NULL));
    return fake_finish_stream(NULL);
}

FAKE_API(cuMemcpyDtoH_v2, FAKE_CONTEXT, dstHost, srcDevice, ByteCount)
{
    FAKE_TRY(submit_flat_copy((uintptr_t)p->dstHost, p->srcDevice, p->ByteCount, NULL));
    return fake_finish_stream(NULL);
}

static CUresult submit_fill(CUDA_MEMSET_NODE_PARAMS fill, CUstream stream)
{
    if (!fake_is_gpu_memory(fill.dst, fill.width * fill.elementSize))
        return CUDA_ERROR_INVALID_VALUE;
    return fake_submit(stream, &(struct fake_work){.kind = FAKE_FILL, .fill = fill});
}

#define FILLS(bits, value)                                                                         \
    FAKE_API(cuMemsetD##bits##Async, FAKE_CONTEXT, dstDevice, value, N, hStream)                   \
    {                                                                                              \
        CUDA_MEMSET_NODE_PARAMS fill = {p->dstDevice, 0, p->value, (bits) / 8, p->N, 1};           \
        return submit_fill(fill, p->hStream);                                                      \
    }                                                                                              \
    FAKE_API(cuMemsetD2D##bits##Async, FAKE_CONTEXT, dstDevice, dstPitch, value, Width, Height,    \
             hStream)                                                                              \
    {                                                                                              \
        CUDA_MEMSET_NODE_PARAMS fill = {p->dstDevice, p->dstPitch, p->value,                       \
                                        (bits) / 8,   p->Width,    p->Height};                     \
        return submit_fill(fill, p->hStream);                                                      \
    }

FILLS(8, uc)
FILLS(16, us)
FILLS(32, ui)
