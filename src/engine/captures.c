#include "engine/captures.h"

#include "engine/old_captures.h"
#include "engine/state.h"
#include "vendor/driver.h"

struct capture {
    CUcontext context;
    CUstream stream;
    uint64_t thread;
    bool saw_start;
    bool is_beginning; /* its thread is still inside the call, so the driver may not know yet */
};

/* Never allocates: one that went unrecorded would stop all counting for good. */
static struct {
    struct capture items[1024];
    size_t count;
} captures;
static bool lost_one;

bool ch_captures_are_known(void)
{
    return captures.count || lost_one;
}

bool ch_captures_active(void)
{
    return ch_captures_are_known() || ch_old_captures_may_exist();
}

ch_status ch_captures_check_none(void)
{
    if (ch_captures_are_known())
        return ch_fail(CH_ESTATE,
                       "a stream was being captured, during which nothing can be counted");
    if (ch_old_captures_may_exist())
        return ch_fail(
            CH_ESTATE,
            "the program had made a graph before we attached, and only a synchronisation shows "
            "that no stream is still being captured: add the first event before the first CUDA "
            "call, or call cudaDeviceSynchronize once after that event, for each GPU and context "
            "in use");
    return CH_OK;
}

static void add(CUcontext context, CUstream stream, bool is_beginning)
{
    if (captures.count == CH_COUNT_OF(captures.items))
        lost_one = true;
    else
        captures.items[captures.count++] =
            (struct capture){context, stream, ch_thread_id(), is_beginning, is_beginning};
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

void ch_captures_review(CUcontext current)
{
    for (size_t i = captures.count; i-- > 0;) {
        struct capture *capture = &captures.items[i];
        bool is_this_threads = capture->thread == ch_thread_id();
        if (capture->is_beginning && !is_this_threads)
            continue;
        /* That handle names another stream in each thread and context. */
        if (capture->stream == CU_STREAM_PER_THREAD &&
            !(is_this_threads && capture->context == current))
            continue;
        capture->is_beginning = false;
        if (!is_capturing(capture->stream, false))
            ch_vector_remove(&captures, i);
    }
}

bool ch_captures_has(CUcontext context, CUstream stream)
{
    bool is_known = false;
    for (size_t i = 0; i < captures.count; i++)
        is_known |=
            captures.items[i].stream == stream && captures.items[i].thread == ch_thread_id();
    if (!is_capturing(stream, is_known))
        return false;
    if (!is_known)
        add(context, stream, false);
    return true;
}

bool ch_captures_may_take(CUstream stream)
{
    return ch_captures_active() && is_capturing(stream, true);
}

bool ch_captures_saw_start(CUstream stream)
{
    for (size_t i = 0; i < captures.count; i++)
        if (captures.items[i].stream == stream && captures.items[i].saw_start)
            return true;
    return lost_one;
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
