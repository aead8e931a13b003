/* Streams, events and capture. */
#include "fake/driver/gpu.h"

#include "base/clock.h"

#include <string.h>

struct CUevent_st {
    struct fake_object object;
    struct fake_moment moment;
    uint64_t recorded_at, steps_before;
    bool keeps_time;
};

enum { STEP_NS = 1000 };

static uint64_t steps; /* of gaps, so far */

/* Its address also stands for the thread. */
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream fake_create_stream(CUcontext context, unsigned flags)
{
    static uint32_t last_id;
    CUstream stream = fake_create(FAKE_TYPE_STREAM, sizeof *stream, context);
    stream->id = ++last_id;
    stream->queue = fake_open_queue(stream);
    stream->is_blocking = !(flags & CU_STREAM_NON_BLOCKING);
    return stream;
}

static CUstream stream_of_this_thread(CUcontext context)
{
    static size_t threads;
    static _Thread_local size_t number;
    number = number ? number : ++threads;
    if (number > FAKE_MAX_THREADS)
        fake_fail("more than %d threads use a stream of their own", FAKE_MAX_THREADS);
    CUstream *stream = &context->thread_streams[number - 1];
    if (!*stream) {
        *stream = fake_create_stream(context, CU_STREAM_DEFAULT);
        /* It is the program's, whoever names it first. */
        fake_used.objects -= (*stream)->object.by_engine;
        (*stream)->object.by_engine = false;
    }
    return *stream;
}

CUstream fake_stream(CUstream handle)
{
    if (handle && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD)
        return fake_checked(handle, FAKE_TYPE_STREAM);
    CUcontext context = fake_checked(fake_current_context(), FAKE_TYPE_CONTEXT);
    return handle == CU_STREAM_PER_THREAD ? stream_of_this_thread(context) : context->legacy_stream;
}

static CUresult spoil_capture(void)
{
    if (fake_caller_is_engine())
        fake_fail("%s would invalidate the program's capture", fake_current_function());
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

static bool forbids_this_thread(CUstream stream)
{
    if (!stream->capture || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (stream->capture_thread == &thread_mode)
        return stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult fake_check_strict_captures(void)
{
    for (size_t i = 0; i < FAKE_MAX_STREAMS; i++)
        if (fake_stream_of_queue(i) && forbids_this_thread(fake_stream_of_queue(i)))
            return spoil_capture();
    return CUDA_SUCCESS;
}

CUresult fake_check_captures_in(CUcontext context)
{
    for (size_t i = 0; i < FAKE_MAX_STREAMS; i++) {
        CUstream stream = fake_stream_of_queue(i);
        if (stream && stream->capture && stream->object.context == context)
            return spoil_capture();
    }
    return CUDA_SUCCESS;
}

/* Everything that new work in the stream comes after, by the rules of the legacy stream. */
static CUresult moment_of_stream(CUstream stream, struct fake_moment *moment)
{
    CUcontext context = stream->object.context;
    *moment = (struct fake_moment){0};
    fake_note_queue(moment, stream->queue);
    if (stream->is_blocking)
        fake_note_queue(moment, context->legacy_stream->queue);
    for (size_t i = 0; stream == context->legacy_stream && i < FAKE_MAX_STREAMS; i++) {
        CUstream other = fake_stream_of_queue(i);
        if (!other || !other->is_blocking || other->object.context != context)
            continue;
        if (other->capture)
            return spoil_capture();
        fake_note_queue(moment, i);
    }
    return stream->capture ? spoil_capture() : CUDA_SUCCESS;
}

/* One that is traced by serialising runs after all earlier work, and before any later kernel. */
static void enqueue_kernel(CUstream stream, const struct fake_work *work)
{
    CUcontext context = stream->object.context;
    bool runs_alone = fake_kernel_tracing() == FAKE_SERIALISED;
    if (runs_alone || context->has_serialised)
        fake_enqueue(stream, &(struct fake_work){.kind = FAKE_WAIT,
                                                 .moment = runs_alone ? fake_moment_of(context)
                                                                      : context->serialised});
    fake_enqueue(stream, work);
    if (runs_alone)
        context->serialised = fake_moment_of(context);
    context->has_serialised |= runs_alone;
}

CUresult fake_submit(CUstream handle, const struct fake_work *work)
{
    CUstream stream = fake_stream(handle);
    FAKE_TRY(stream->object.context->fault);
    if (stream->capture && !fake_caller_is_engine()) {
        fake_capture(stream->capture, work);
        return CUDA_SUCCESS;
    }
    if (work->kind == FAKE_LAUNCH)
        FAKE_TRY(fake_grow_local_memory(work->launch.function));
    struct fake_work wait = {.kind = FAKE_WAIT};
    FAKE_TRY(moment_of_stream(stream, &wait.moment));
    if (stream->is_blocking)
        fake_enqueue(stream, &wait);
    (work->kind == FAKE_LAUNCH ? enqueue_kernel : fake_enqueue)(stream, work);
    return CUDA_SUCCESS;
}

CUresult fake_finish_stream(CUstream handle)
{
    CUstream stream = fake_stream(handle);
    CUcontext context = stream->object.context;
    struct fake_moment moment;
    FAKE_TRY(moment_of_stream(stream, &moment));
    fake_wait_for(&moment);
    return context->fault;
}

CUresult fake_finish_context(CUcontext context)
{
    FAKE_TRY(fake_check_captures_in(context));
    struct fake_moment moment = fake_moment_of(context);
    fake_wait_for(&moment);
    return context->fault;
}

static CUresult query(CUcontext context, const struct fake_moment *moment)
{
    return fake_try_to_reach(moment) || context->fault ? context->fault : CUDA_ERROR_NOT_READY;
}

FAKE_API(cuStreamCreate, FAKE_CONTEXT, phStream, Flags)
{
    *p->phStream = fake_create_stream(fake_current_context(), p->Flags);
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamCreateWithPriority, FAKE_CONTEXT, phStream, flags, priority)
{
    *p->phStream = fake_create_stream(fake_current_context(), p->flags);
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamDestroy_v2, FAKE_DRIVER | FAKE_RELEASES, hStream)
{
    CUstream stream = fake_checked(p->hStream, FAKE_TYPE_STREAM);
    fake_close_queue(stream->queue);
    fake_destroy(stream);
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamGetCtx, FAKE_DRIVER, hStream, pctx)
{
    *p->pctx = fake_stream(p->hStream)->object.context;
    return CUDA_SUCCESS;
}

/* Not by FAKE_API, since cuda.h and CUPTI have different names for the last parameter. */
CUresult cuStreamSetAttribute(CUstream hStream, CUstreamAttrID attr, const CUstreamAttrValue *value)
{
    cuStreamSetAttribute_params block = {hStream, attr, value};
    struct fake_call call = {.id = CUPTI_DRIVER_TRACE_CBID_cuStreamSetAttribute,
                             .function = "cuStreamSetAttribute",
                             .parameters = &block,
                             .needs = FAKE_DRIVER};
    CUresult refusal = fake_enter(&call);
    if (!refusal)
        fake_stream(hStream)->cached_bytes = value->accessPolicyWindow.num_bytes;
    return fake_leave(&call, refusal);
}

FAKE_API(cuStreamGetAttribute, FAKE_DRIVER, hStream, attr, value)
{
    *p->value =
        (CUstreamAttrValue){.accessPolicyWindow.num_bytes = fake_stream(p->hStream)->cached_bytes};
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamSynchronize, FAKE_DRIVER | FAKE_NO_CAPTURE, hStream)
{
    return fake_finish_stream(p->hStream);
}

FAKE_API(cuStreamQuery, FAKE_DRIVER | FAKE_NO_CAPTURE, hStream)
{
    CUstream stream = fake_stream(p->hStream);
    struct fake_moment moment;
    FAKE_TRY(moment_of_stream(stream, &moment));
    return query(stream->object.context, &moment);
}

FAKE_API(cuStreamWaitEvent, FAKE_DRIVER, hStream, hEvent, Flags)
{
    CUevent event = fake_checked(p->hEvent, FAKE_TYPE_EVENT);
    return fake_submit(p->hStream, &(struct fake_work){.kind = FAKE_WAIT, .moment = event->moment});
}

FAKE_API(cuStreamWaitValue32_v2, FAKE_CONTEXT, stream, addr, value, flags)
{
    return fake_submit(p->stream,
                       &(struct fake_work){.kind = FAKE_VALUE, .value = {p->addr, p->value}});
}

/* Takes only waits that are satisfied. They last twice as long as events say, since a kernel's
 * start is worked out back from its end. */
FAKE_API(cuStreamBatchMemOp_v2, FAKE_CONTEXT, stream, count, paramArray, flags)
{
    const uint32_t *word = fake_pointer(p->paramArray[p->count - 1].waitValue.address);
    if (!fake_is_gpu_memory((uintptr_t)word, sizeof *word) || *word)
        fake_fail("a gap would wait for ever");
    steps += p->count;
    return fake_submit(
        p->stream,
        &(struct fake_work){.kind = FAKE_PAUSE, .pause_ns = (uint64_t)p->count * 2 * STEP_NS});
}

FAKE_API(cuLaunchHostFunc, FAKE_CONTEXT, hStream, fn, userData)
{
    return fake_submit(p->hStream,
                       &(struct fake_work){.kind = FAKE_HOST, .host = {p->fn, p->userData}});
}

FAKE_API(cuEventCreate, FAKE_CONTEXT, phEvent, Flags)
{
    *p->phEvent = fake_create(FAKE_TYPE_EVENT, sizeof(struct CUevent_st), fake_current_context());
    (*p->phEvent)->keeps_time = !(p->Flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

/* Kernels take no time here, so this is the host's time between the two calls, or that of the
 * steps of gaps between them. */
static CUresult find_elapsed(float *milliseconds, CUevent start, CUevent end)
{
    *milliseconds = (float)(end->recorded_at - start->recorded_at) / 1e6F;
    if (end->steps_before > start->steps_before)
        *milliseconds = (float)((end->steps_before - start->steps_before) * STEP_NS) / 1e6F;
    return start->keeps_time && end->keeps_time ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

#ifdef cuEventElapsedTime
FAKE_API(cuEventElapsedTime_v2, FAKE_DRIVER | FAKE_NO_CAPTURE, pMilliseconds, hStart, hEnd)
#else
FAKE_API(cuEventElapsedTime, FAKE_DRIVER | FAKE_NO_CAPTURE, pMilliseconds, hStart, hEnd)
#endif
{
    return find_elapsed(p->pMilliseconds, fake_checked(p->hStart, FAKE_TYPE_EVENT),
                        fake_checked(p->hEnd, FAKE_TYPE_EVENT));
}

FAKE_API(cuEventDestroy_v2, FAKE_DRIVER | FAKE_RELEASES, hEvent)
{
    fake_destroy(fake_checked(p->hEvent, FAKE_TYPE_EVENT));
    return CUDA_SUCCESS;
}

FAKE_API(cuEventRecord, FAKE_DRIVER, hEvent, hStream)
{
    CUevent event = fake_checked(p->hEvent, FAKE_TYPE_EVENT);
    CUstream stream = fake_stream(p->hStream);
    if (event->object.context != stream->object.context)
        return CUDA_ERROR_INVALID_HANDLE;
    FAKE_TRY(stream->object.context->fault);
    event->recorded_at = ch_now_ns();
    event->steps_before = steps;
    return moment_of_stream(stream, &event->moment);
}

FAKE_API(cuCtxRecordEvent, FAKE_DRIVER, hCtx, hEvent)
{
    CUevent event = fake_checked(p->hEvent, FAKE_TYPE_EVENT);
    CUcontext context = fake_checked(p->hCtx, FAKE_TYPE_CONTEXT);
    if (event->object.context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    FAKE_TRY(context->fault);
    FAKE_TRY(fake_check_captures_in(context));
    event->moment = fake_moment_of(context);
    return CUDA_SUCCESS;
}

FAKE_API(cuEventQuery, FAKE_DRIVER | FAKE_NO_CAPTURE, hEvent)
{
    CUevent event = fake_checked(p->hEvent, FAKE_TYPE_EVENT);
    return query(event->object.context, &event->moment);
}

FAKE_API(cuEventSynchronize, FAKE_DRIVER | FAKE_NO_CAPTURE, hEvent)
{
    struct CUevent_st event = *(CUevent)fake_checked(p->hEvent, FAKE_TYPE_EVENT);
    fake_wait_for(&event.moment);
    return event.object.context->fault;
}

FAKE_API(cuStreamBeginCapture_v2, FAKE_CONTEXT, hStream, mode)
{
    CUstream stream = fake_stream(p->hStream);
    if (stream->capture || stream == stream->object.context->legacy_stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    stream->capture = fake_create_graph();
    stream->capture_mode = p->mode;
    stream->capture_thread = &thread_mode;
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamEndCapture, FAKE_CONTEXT, hStream, phGraph)
{
    CUstream stream = fake_stream(p->hStream);
    *p->phGraph = stream->capture;
    stream->capture = NULL;
    return *p->phGraph ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

FAKE_API(cuStreamIsCapturing, FAKE_CONTEXT, hStream, captureStatus)
{
    *p->captureStatus = fake_stream(p->hStream)->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                         : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

FAKE_API(cuStreamGetGreenCtx, FAKE_CONTEXT, hStream, phCtx)
{
    CUcontext context = fake_stream(p->hStream)->object.context;
    *p->phCtx = context->is_green ? (CUgreenCtx)context : NULL;
    return CUDA_SUCCESS;
}

FAKE_API(cuThreadExchangeStreamCaptureMode, FAKE_ANY_TIME, mode)
{
    CUstreamCaptureMode old = thread_mode;
    thread_mode = *p->mode;
    *p->mode = old;
    return CUDA_SUCCESS;
}

void fake_begin_capture(const void *parameters)
{
    run_cuStreamBeginCapture_v2(parameters);
}

void fake_launch_host_function(const void *parameters)
{
    run_cuLaunchHostFunc(parameters);
}
