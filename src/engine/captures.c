#include "engine/captures.h"

#include "context/context.h"
#include "engine/state.h"

struct capture {
    CUcontext context;
    CUstream stream; /* the legacy stream, for an unknown one from before the attach */
    uint64_t thread;
    bool is_beginning; /* its thread is still inside the call, so the driver may not know yet */
};

/* Never allocates: one that went unrecorded would stop all counting for good. */
static struct {
    struct capture items[1024];
    size_t count;
} captures;
static bool lost_one;

bool ch_captures_active(void)
{
    return captures.count || lost_one;
}

static void add(CUcontext context, CUstream stream, bool is_beginning)
{
    if (captures.count == CH_COUNT_OF(captures.items))
        lost_one = true;
    else
        captures.items[captures.count++] =
            (struct capture){context, stream, ch_thread_id(), is_beginning};
}

void ch_captures_expect(CUcontext context, CUstream stream)
{
    add(context, stream, true);
}

static bool is_capturing(CUstream stream, bool if_in_doubt)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream == CU_STREAM_LEGACY)
        return false;
    if (CH_DRIVER_RAW(cuStreamIsCapturing, stream, &status) != CUDA_SUCCESS)
        return if_in_doubt;
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Asking about the legacy stream is an error while a blocking one is captured, and does no harm. */
static bool has_blocking_capture(CUcontext context)
{
    CUstreamCaptureStatus unused;
    if (CH_DRIVER_RAW(cuCtxPushCurrent, context) != CUDA_SUCCESS)
        return false;
    CUresult result = CH_DRIVER_RAW(cuStreamIsCapturing, CU_STREAM_LEGACY, &unused);
    ch_context_pop();
    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

void ch_captures_find_older(CUcontext context)
{
    if (has_blocking_capture(context))
        add(context, CU_STREAM_LEGACY, false);
}

static bool is_older(const struct capture *capture)
{
    return capture->stream == CU_STREAM_LEGACY && !capture->is_beginning;
}

static void review_older(void)
{
    for (size_t i = captures.count; i-- > 0;)
        if (is_older(&captures.items[i]) && !has_blocking_capture(captures.items[i].context))
            ch_vector_remove(&captures, i);
}

void ch_captures_review(void)
{
    review_older();
    for (size_t i = captures.count; i-- > 0;) {
        struct capture *capture = &captures.items[i];
        if (is_older(capture) ||
            (capture->thread != ch_thread_id() &&
             (capture->is_beginning || capture->stream == CU_STREAM_PER_THREAD)))
            continue;
        capture->is_beginning = false;
        if (!is_capturing(capture->stream, false))
            ch_vector_remove(&captures, i);
    }
}

bool ch_captures_has(CUcontext context, CUstream stream)
{
    bool is_known = false;
    review_older(); /* its end may have gone unseen */
    for (size_t i = 0; i < captures.count; i++)
        is_known |=
            captures.items[i].stream == stream && captures.items[i].thread == ch_thread_id();
    if (!is_capturing(stream, is_known))
        return false;
    if (!is_known)
        add(context, stream, false);
    return true;
}

void ch_captures_forget_stream(CUstream stream)
{
    for (size_t i = captures.count; i-- > 0;)
        if (captures.items[i].stream == stream)
            ch_vector_remove(&captures, i);
}

void ch_captures_forget(CUcontext context)
{
    for (size_t i = captures.count; i-- > 0;)
        if (captures.items[i].context == context)
            ch_vector_remove(&captures, i);
    if (!context) {
        captures.count = 0;
        lost_one = false;
    }
}
