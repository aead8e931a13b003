#include "methods/sample/gaps.h"
#include "base/log.h"

#include <math.h>

enum { MOST_STEPS_A_CALL = 255, TRIALS = 3 };

static ch_status queue_steps(const struct ch_gaps *gaps, CUstream stream, size_t count)
{
    static CUstreamBatchMemOpParams steps[MOST_STEPS_A_CALL];
    for (size_t i = 0; i < CH_MIN(count, MOST_STEPS_A_CALL); i++)
        steps[i].waitValue = (struct CUstreamMemOpWaitValueParams_st){
            CU_STREAM_MEM_OP_WAIT_VALUE_32, (uintptr_t)gaps->zero,
            .flags = CU_STREAM_WAIT_VALUE_GEQ};
    for (size_t some; count; count -= some) {
        some = CH_MIN(count, MOST_STEPS_A_CALL);
        CH_TRY(CH_DRIVER(cuStreamBatchMemOp, stream, (unsigned)some, steps, 0));
    }
    return CH_OK;
}

/* The first row keeps the GPU busy while the host queues the rest. */
static ch_status time_steps(const struct ch_gaps *gaps, CUstream stream, CUevent start, CUevent end,
                            double *step_ns)
{
    float ms = 0;
    CH_TRY(queue_steps(gaps, stream, MOST_STEPS_A_CALL));
    CH_TRY(CH_DRIVER(cuEventRecord, start, stream));
    CH_TRY(queue_steps(gaps, stream, MOST_STEPS_A_CALL));
    CH_TRY(CH_DRIVER(cuEventRecord, end, stream));
    CH_TRY(CH_DRIVER(cuStreamSynchronize, stream));
    CH_TRY(CH_DRIVER(cuEventElapsedTime, &ms, start, end));
    *step_ns = CH_MIN(*step_ns, ms * 1e6 / MOST_STEPS_A_CALL);
    return CH_OK;
}

/* A step that was thought slower than it is would make gaps too short, so the quickest counts. */
static ch_status measure_step(const struct ch_gaps *gaps, CUstream stream, double *step_ns)
{
    CUevent start = NULL, end = NULL;
    CH_TRY(CH_DRIVER(cuEventCreate, &start, CU_EVENT_DEFAULT));
    ch_status status = CH_DRIVER(cuEventCreate, &end, CU_EVENT_DEFAULT);
    for (int i = 0; status == CH_OK && i < TRIALS; i++)
        status = time_steps(gaps, stream, start, end, step_ns);
    (void)CH_DRIVER_RAW(cuEventDestroy, start);
    if (end)
        (void)CH_DRIVER_RAW(cuEventDestroy, end);
    return status;
}

ch_status ch_gaps_prepare(struct ch_gaps *gaps)
{
    const double least_step_ns = 50;
    double step_ns = INFINITY;
    CUstream stream = NULL;
    if (gaps->step_ns > 0)
        return CH_OK;
    if (!gaps->zero)
        CH_TRY(CH_DRIVER(cuMemHostAlloc, (void **)&gaps->zero, sizeof *gaps->zero,
                         CU_MEMHOSTALLOC_DEVICEMAP));
    *gaps->zero = 0;
    CH_TRY(CH_DRIVER(cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0));
    ch_status status = measure_step(gaps, stream, &step_ns);
    (void)CH_DRIVER_RAW(cuStreamDestroy, stream);
    if (status == CH_OK && step_ns < least_step_ns)
        return ch_fail(CH_ENOSUPPORT, "this GPU's waits are too quick to make a gap of");
    ch_log_debug("a step of a gap takes %.0f ns", step_ns);
    gaps->step_ns = status == CH_OK ? step_ns : 0;
    return status;
}

ch_status ch_gaps_after(struct ch_gaps *gaps, CUstream stream, uint64_t ns, uint64_t *added_ns)
{
    double steps = ceil((double)ns / gaps->step_ns);
    gaps->clear = NULL;
    CH_TRY(queue_steps(gaps, stream, (size_t)steps));
    *added_ns += (uint64_t)(steps * gaps->step_ns);
    /* One handle stands for every thread's own stream. */
    gaps->clear = stream == CU_STREAM_PER_THREAD ? NULL : stream;
    return CH_OK;
}

ch_status ch_gaps_before(struct ch_gaps *gaps, const struct ch_context *context, CUstream stream,
                         uint64_t ns, uint64_t *added_ns)
{
    if (gaps->clear == stream)
        return CH_OK;
    if (!gaps->earlier)
        CH_TRY(CH_DRIVER(cuEventCreate, &gaps->earlier, CU_EVENT_DISABLE_TIMING));
    CH_TRY(CH_DRIVER(cuCtxRecordEvent, context->handle, gaps->earlier));
    CH_TRY(CH_DRIVER(cuStreamWaitEvent, stream, gaps->earlier, 0));
    return ch_gaps_after(gaps, stream, ns, added_ns);
}

void ch_gaps_release(struct ch_gaps *gaps)
{
    if (gaps->earlier)
        (void)CH_DRIVER_RAW(cuEventDestroy, gaps->earlier);
    if (gaps->zero)
        (void)CH_DRIVER_RAW(cuMemFreeHost, gaps->zero);
    *gaps = (struct ch_gaps){0};
}
