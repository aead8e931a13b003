/* Kernel launches, and what a running kernel can see. */
#include "fake/driver/gpu.h"

#include <string.h>

enum { MAX_BLOCK_THREADS = 1024, USUAL_SHARED_BYTES = 48 << 10 };

static const struct fake_work *running;

static CUresult unpack_extra(struct fake_launch *launch, void **extra)
{
    const void *buffer = NULL;
    size_t bytes = 0;
    for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2)
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else
            bytes = *(const size_t *)extra[1];
    if (bytes > sizeof launch->arguments || (bytes && !buffer))
        return CUDA_ERROR_INVALID_VALUE;
    if (bytes)
        memcpy(launch->arguments, buffer, bytes);
    return CUDA_SUCCESS;
}

CUresult fake_pack_launch(struct fake_launch *launch, CUfunction function, void **parameters,
                          void **extra)
{
    launch->function = fake_resolve(function);
    if (!launch->function)
        return CUDA_ERROR_INVALID_HANDLE;
    unsigned threads = launch->block[0] * launch->block[1] * launch->block[2];
    if (!threads || threads > MAX_BLOCK_THREADS || !launch->grid[0] || !launch->grid[1] ||
        !launch->grid[2] || (parameters && extra))
        return CUDA_ERROR_INVALID_VALUE;
    if ((int)launch->shared_bytes > CH_MAX(launch->function->most_shared_bytes, USUAL_SHARED_BYTES))
        return CUDA_ERROR_INVALID_VALUE;
    if (extra)
        return unpack_extra(launch, extra);
    size_t offset, size;
    for (size_t i = 0; fake_parameter(launch->function->kernel, i, &offset, &size); i++) {
        if (!parameters || !parameters[i] || offset + size > sizeof launch->arguments)
            return CUDA_ERROR_INVALID_VALUE;
        memcpy(launch->arguments + offset, parameters[i], size);
    }
    return CUDA_SUCCESS;
}

CUresult fake_grow_local_memory(CUfunction function)
{
    CUcontext context = function->object.context;
    size_t bytes =
        CH_MAX(context->local_bytes, function->module->image->local_bytes * FAKE_RESIDENT_THREADS);
    if (!fake_charge_device(context->device, (ptrdiff_t)(bytes - context->local_bytes)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    context->local_bytes = bytes;
    return CUDA_SUCCESS;
}

static CUresult submit(struct fake_launch launch, CUfunction function, void **parameters,
                       void **extra, CUstream handle)
{
    FAKE_TRY(fake_pack_launch(&launch, function, parameters, extra));
    CUstream stream = fake_stream(handle);
    if (stream->object.context != launch.function->object.context)
        return CUDA_ERROR_INVALID_HANDLE;
    launch.cached_bytes = launch.cached_bytes ? launch.cached_bytes : stream->cached_bytes;
    if (fake_caller_is_engine() && !stream->object.by_engine)
        fake_fail("the engine launched into one of the program's streams");
    return fake_submit(stream, &(struct fake_work){.kind = FAKE_LAUNCH, .launch = launch});
}

#define GEOMETRY_OF(p)                                                                             \
    ((struct fake_launch){.grid = {(p)->gridDimX, (p)->gridDimY, (p)->gridDimZ},                   \
                          .block = {(p)->blockDimX, (p)->blockDimY, (p)->blockDimZ},               \
                          .shared_bytes = (p)->sharedMemBytes})

FAKE_API(cuLaunchKernel, FAKE_CONTEXT, f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY,
         blockDimZ, sharedMemBytes, hStream, kernelParams, extra)
{
    return submit(GEOMETRY_OF(p), p->f, p->kernelParams, p->extra, p->hStream);
}

FAKE_API(cuLaunchKernel_ptsz, FAKE_CONTEXT, f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY,
         blockDimZ, sharedMemBytes, hStream, kernelParams, extra)
{
    return submit(GEOMETRY_OF(p), p->f, p->kernelParams, p->extra,
                  p->hStream ? p->hStream : CU_STREAM_PER_THREAD);
}

FAKE_API(cuLaunchCooperativeKernel, FAKE_CONTEXT, f, gridDimX, gridDimY, gridDimZ, blockDimX,
         blockDimY, blockDimZ, sharedMemBytes, hStream, kernelParams)
{
    struct fake_launch launch = GEOMETRY_OF(p);
    launch.is_cooperative = true;
    return submit(launch, p->f, p->kernelParams, NULL, p->hStream);
}

static bool ties_to_other_work(CUlaunchAttributeID id)
{
    return id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION ||
           id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
           id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT;
}

FAKE_API(cuLaunchKernelEx, FAKE_CONTEXT, config, f, kernelParams, extra)
{
    struct fake_launch launch = GEOMETRY_OF(p->config);
    for (unsigned i = 0; i < p->config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &p->config->attrs[i];
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            launch.cluster = attribute->value.clusterDim.x;
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            launch.is_cooperative = attribute->value.cooperative;
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW)
            launch.cached_bytes = attribute->value.accessPolicyWindow.num_bytes;
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
            launch.carveout = attribute->value.sharedMemCarveout;
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
            launch.is_updatable = attribute->value.deviceUpdatableKernelNode.deviceUpdatable;
        if (ties_to_other_work(attribute->id) && fake_caller_is_engine())
            fake_fail("a replayed launch has attribute %d", (int)attribute->id);
    }
    return submit(launch, p->f, p->kernelParams, p->extra, p->config->hStream);
}

int64_t fake_run_kernel(const struct fake_work *work)
{
    CUfunction function = fake_checked(work->launch.function, FAKE_TYPE_FUNCTION);
    running = work;
    int64_t outcome = function->kernel->body(work->launch.arguments);
    if (work->by_engine && outcome != FAKE_BLOCKED && function->module->image != &fake_sweep_image)
        fake_used.replayed_kernels++;
    if (outcome != FAKE_BLOCKED)
        fake_sample_pc(function);
    return outcome;
}

bool fake_is_replay(void)
{
    return running->by_engine;
}

const struct fake_launch *fake_running_launch(void)
{
    return &running->launch;
}

void *fake_heap(void)
{
    CUcontext context = running->launch.function->object.context;
    context->has_used_heap = true;
    return context->heap;
}

void fake_note_use(const struct fake_block *block)
{
    CUcontext context = running->launch.function->object.context;
    if (!block || block->kind == FAKE_PINNED || block->kind == FAKE_REGISTERED)
        fake_count_traffic(context, false);
    else if (block->kind != FAKE_MANAGED && block->device != context->device)
        fake_count_traffic(context, true);
}

void *fake_global(const char *name)
{
    CUmodule module = running->launch.function->module;
    for (size_t i = 0; i < FAKE_MAX_SYMBOLS && module->globals[i]; i++)
        if (!strcmp(module->image->globals[i].name, name))
            return fake_pointer(module->globals[i]->base);
    return NULL;
}
