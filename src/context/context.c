#include "context/context.h"

#include "base/settings.h"

extern const unsigned char ch_sweep_image[];

static ch_status read_attributes(struct ch_context *context)
{
    const CUdevice_attribute names[] = {
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
        CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS,
        CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
    };
    int values[CH_COUNT_OF(names)] = {0};
    CH_TRY(CH_DRIVER(cuCtxGetDevice, &context->device));
    for (size_t i = 0; i < CH_COUNT_OF(names); i++)
        CH_TRY(CH_DRIVER(cuDeviceGetAttribute, &values[i], names[i], context->device));
    context->multiprocessors = (size_t)CH_MAX(values[0], 1);
    context->cache_bytes = (size_t)values[1];
    context->reaches_pageable = values[2] || values[3];
    return CH_OK;
}

ch_status ch_context_init(struct ch_context *context, CUcontext handle)
{
    static uint64_t last_id;
    *context = (struct ch_context){.handle = handle, .id = ++last_id, .has_unseen_work = true};
    CH_TRY(ch_context_push(context));
    ch_status status = read_attributes(context);
    ch_context_pop();
    return status;
}

CUcontext ch_context_current(void)
{
    CUcontext context = NULL;
    unsigned long long unused;
    (void)CH_DRIVER_RAW(cuCtxGetCurrent, &context);
    /* Most other queries still succeed after a reset. */
    bool has_ended =
        context && CH_DRIVER_RAW(cuCtxGetId, context, &unused) == CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return has_ended ? NULL : context;
}

ch_status ch_context_push(const struct ch_context *context)
{
    return CH_DRIVER(cuCtxPushCurrent, context->handle);
}

void ch_context_pop(void)
{
    /* Left pushed, the context would take the program's next calls; hence the second try. */
    CUcontext popped;
    if (CH_DRIVER_RAW(cuCtxPopCurrent, &popped) != CUDA_SUCCESS)
        (void)CH_DRIVER_RAW(cuCtxPopCurrent, &popped);
}

ch_status ch_context_check_private(void)
{
    unsigned flags = 0;
    CH_TRY(CH_DRIVER(cuCtxGetFlags, &flags));
    if (!(flags & CU_CTX_SYNC_MEMOPS))
        return CH_OK;
    return ch_fail(CH_ENOSUPPORT,
                   "its context has CU_CTX_SYNC_MEMOPS, so any of its memory may be shared with "
                   "another process, GPU or network card: count it with a single-pass event set");
}

bool ch_context_reaches_pageable(const struct ch_context *context)
{
    return context->reaches_pageable && ch_setting_is(CH_SETTING_PAGEABLE, "check");
}

ch_status ch_context_prepare(struct ch_context *context)
{
    if (!context->stream) {
        /* The highest priority, so that saving gets past the program's queued blocks. */
        int least = 0, greatest = 0;
        CH_TRY(CH_DRIVER(cuCtxGetStreamPriorityRange, &least, &greatest));
        CH_TRY(CH_DRIVER(cuStreamCreateWithPriority, &context->stream, CU_STREAM_NON_BLOCKING,
                         greatest));
    }
    if (!context->sweep_module)
        CH_TRY(CH_DRIVER(cuModuleLoadData, &context->sweep_module, ch_sweep_image));
    if (!context->sweep)
        CH_TRY(CH_DRIVER(cuModuleGetFunction, &context->sweep, context->sweep_module,
                         CH_SWEEP_KERNEL));
    return CH_OK;
}

ch_status ch_context_sweep(struct ch_context *context, const struct ch_sweep_job *job)
{
    enum { BLOCKS_PER_MULTIPROCESSOR = 32 };
    if (!job->page_count)
        return CH_OK;
    size_t blocks = CH_MIN(job->page_count, context->multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
    CUlaunchConfig config = {.gridDimX = (unsigned)blocks,
                             .gridDimY = 1,
                             .gridDimZ = 1,
                             .blockDimX = CH_SWEEP_THREADS,
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .hStream = context->stream};
    struct ch_sweep_job argument = *job;
    void *arguments[] = {&argument};
    return CH_DRIVER(cuLaunchKernelEx, &config, context->sweep, arguments, NULL);
}

void ch_context_release(struct ch_context *context)
{
    ch_storage_release(&context->storage);
    for (size_t i = 0; i < context->blockers.count; i++)
        (void)CH_DRIVER_RAW(cuEventDestroy, context->blockers.items[i].event);
    for (size_t i = 0; i < context->waiters.count; i++) {
        (void)CH_DRIVER_RAW(cuEventDestroy, context->waiters.items[i].begun);
        (void)CH_DRIVER_RAW(cuEventDestroy, context->waiters.items[i].ended);
    }
    for (size_t i = 0; i < context->spare_events.count; i++)
        (void)CH_DRIVER_RAW(cuEventDestroy, context->spare_events.items[i]);
    context->blockers.count = context->waiters.count = context->spare_events.count = 0;
    if (context->drained)
        (void)CH_DRIVER_RAW(cuEventDestroy, context->drained);
    if (context->sweep_module)
        (void)CH_DRIVER_RAW(cuModuleUnload, context->sweep_module);
    if (context->stream)
        (void)CH_DRIVER_RAW(cuStreamDestroy, context->stream);
    context->drained = NULL;
    context->sweep_module = NULL;
    context->sweep = NULL;
    context->stream = NULL;
}

void ch_context_forget(struct ch_context *context)
{
    ch_vector_free(&context->storage.blocks);
    ch_vector_free(&context->blockers);
    ch_vector_free(&context->waiters);
    ch_vector_free(&context->spare_events);
}
