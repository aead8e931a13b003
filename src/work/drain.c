#include "work/drain.h"

#include "base/clock.h"
#include "base/settings.h"
#include "code/cubins.h"
#include "work/waiters.h"

#include <sched.h>

enum { NS_PER_MS = 1000000, SPIN_NS = 20 * NS_PER_MS, GRACE_NS = 2 * NS_PER_MS };

static const struct timespec nap = {.tv_nsec = 100000};

static CUresult poll_event(struct ch_context *context, CUevent event, uint64_t patience_ns)
{
    for (uint64_t start = ch_now_ns();;) {
        CUresult result = CH_DRIVER_RAW(cuEventQuery, event);
        uint64_t waited = ch_now_ns() - start;
        if (result != CUDA_ERROR_NOT_READY || waited >= patience_ns ||
            (waited >= SPIN_NS && ch_waiters_find_stall(context)))
            return result;
        if (waited < SPIN_NS)
            sched_yield();
        else
            nanosleep(&nap, NULL);
    }
}

static ch_status create_event(const struct ch_context *context, CUevent *event)
{
    CH_TRY(ch_context_push(context));
    ch_status status = CH_DRIVER(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
    ch_context_pop();
    return status;
}

static ch_status mark_all_work(struct ch_context *context)
{
    if (!context->drained)
        CH_TRY(create_event(context, &context->drained));
    return CH_DRIVER(cuCtxRecordEvent, context->handle, context->drained);
}

static ch_status fail_broken(void)
{
    return ch_fail(CH_EVENDOR,
                   "the GPU could not be waited for, as happens after a kernel has faulted (%s)",
                   ch_error_text());
}

static ch_status wait_for_all(struct ch_context *context, uint64_t patience_ns)
{
    if (mark_all_work(context) != CH_OK)
        return fail_broken();
    CUresult result = poll_event(context, context->drained, patience_ns);
    context->may_be_blocked = context->has_unseen_work = false;
    ch_waiters_clear(context);
    if (result != CUDA_ERROR_NOT_READY)
        return ch_driver_status(result, "cuEventQuery") == CH_OK ? CH_OK : fail_broken();
    if (ch_vector_push(&context->blockers, (struct ch_blocker){NULL, context->drained}) == CH_OK)
        context->drained = NULL;
    else
        context->may_be_blocked = true;
    return ch_fail(CH_ETIMEOUT, "the program's kernels did not end in time: raise "
                                "PAPI_CUDAHOOK_TIMEOUT_MS");
}

bool ch_drain_may_wait_unseen(const struct ch_context *context)
{
    return context->may_be_blocked ||
           (context->has_unseen_work &&
            (context->has_past || ch_cubins_survey(context->handle).any_may_wait));
}

ch_status ch_drain(struct ch_context *context, bool may_be_stuck)
{
    bool may_wait_unseen = may_be_stuck || ch_drain_may_wait_unseen(context);
    uint64_t start = ch_now_ns(), timeout_ns = ch_setting_ns(CH_SETTING_TIMEOUT_MS);
    ch_status status = wait_for_all(
        context,
        may_wait_unseen ? CH_MIN(timeout_ns, ch_setting_ns(CH_SETTING_WAIT_MS)) : timeout_ns);
    if (status == CH_ETIMEOUT && ch_now_ns() - start < timeout_ns)
        return ch_fail(status, CH_STALL_TEXT);
    return status;
}

ch_status ch_drain_waiters(struct ch_context *context, CUstream stream)
{
    for (CUevent ended; (ended = ch_waiters_next_ahead_of(context, stream));)
        if (poll_event(context, ended, ch_setting_ns(CH_SETTING_TIMEOUT_MS)) != CUDA_SUCCESS)
            return wait_for_all(context, 0) == CH_OK ? CH_OK : ch_fail(CH_ETIMEOUT, CH_STALL_TEXT);
    return CH_OK;
}

static ch_status record_behind(struct ch_context *context, CUstream stream)
{
    /* One handle stands for every thread's own stream, so it cannot be a key. */
    CUstream key = stream == CU_STREAM_PER_THREAD ? NULL : stream;
    for (size_t i = 0; key && i < context->blockers.count; i++)
        if (context->blockers.items[i].stream == key)
            return CH_DRIVER(cuEventRecord, context->blockers.items[i].event, stream);
    CH_TRY(ch_vector_reserve(&context->blockers, 1));
    CUevent event = NULL;
    CH_TRY(create_event(context, &event));
    context->blockers.items[context->blockers.count++] = (struct ch_blocker){key, event};
    CH_TRY(ch_context_push(context));
    ch_status status = CH_DRIVER(cuEventRecord, event, stream);
    ch_context_pop();
    return status;
}

void ch_drain_add_blocker(struct ch_context *context, CUstream stream)
{
    enum { MAX_BLOCKERS = 256 };
    if (!stream || context->blockers.count >= MAX_BLOCKERS ||
        record_behind(context, stream) != CH_OK)
        context->may_be_blocked = true;
}

void ch_drain_forget_stream(struct ch_context *context, CUstream stream)
{
    for (size_t i = 0; i < context->blockers.count; i++)
        if (context->blockers.items[i].stream == stream)
            context->blockers.items[i].stream = NULL;
    for (size_t i = 0; i < context->waiters.count; i++)
        if (context->waiters.items[i].stream == stream)
            context->waiters.items[i].stream = NULL;
}

bool ch_drain_is_blocked(struct ch_context *context)
{
    for (size_t i = context->blockers.count; i-- > 0;) {
        CUevent event = context->blockers.items[i].event;
        if (CH_DRIVER_RAW(cuEventQuery, event) == CUDA_ERROR_NOT_READY)
            return true;
        (void)CH_DRIVER_RAW(cuEventDestroy, event);
        ch_vector_remove(&context->blockers, i);
    }
    return context->may_be_blocked && wait_for_all(context, GRACE_NS) == CH_ETIMEOUT;
}

bool ch_drain_stays_blocked(struct ch_context *context)
{
    uint64_t grace_ns = ch_setting_ns(CH_SETTING_GRACE_MS);
    for (uint64_t start = ch_now_ns(); ch_drain_is_blocked(context); nanosleep(&nap, NULL)) {
        if (context->has_waited_in_vain || ch_now_ns() - start >= grace_ns) {
            context->has_waited_in_vain = true;
            return true;
        }
    }
    return false;
}

bool ch_drain_is_idle(struct ch_context *context)
{
    /* After a fault nothing runs any more, and every call fails at once. */
    return !ch_drain_is_blocked(context) &&
           (mark_all_work(context) != CH_OK ||
            poll_event(context, context->drained, GRACE_NS) != CUDA_ERROR_NOT_READY);
}
