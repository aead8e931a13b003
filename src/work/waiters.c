#include "work/waiters.h"

#include "base/clock.h"
#include "base/settings.h"
#include "code/kernel.h"

#include <string.h>

/* The driver blocks a launch, which holds our gate, once about a thousand are queued. */
enum { MOST_QUEUED_BEHIND = 200 };

static bool has_happened(CUevent event)
{
    return CH_DRIVER_RAW(cuEventQuery, event) != CUDA_ERROR_NOT_READY;
}

static bool has_ended(const struct ch_waiter *waiter)
{
    return waiter->is_queued && has_happened(waiter->ended);
}

static void recycle(struct ch_context *context, CUevent event)
{
    if (event && ch_vector_push(&context->spare_events, event) != CH_OK)
        (void)CH_DRIVER_RAW(cuEventDestroy, event);
}

static void drop(struct ch_context *context, size_t index)
{
    struct ch_waiter *waiter = &context->waiters.items[index];
    recycle(context, waiter->begun);
    recycle(context, waiter->ended);
    memmove(waiter, waiter + 1, (--context->waiters.count - index) * sizeof *waiter);
}

void ch_waiters_drop_ended(struct ch_context *context)
{
    while (context->waiters.count && has_ended(context->waiters.items))
        drop(context, 0);
}

static ch_status take_event(struct ch_context *context, CUevent *event)
{
    if (!context->spare_events.count)
        return CH_DRIVER(cuEventCreate, event, CU_EVENT_DISABLE_TIMING);
    *event = context->spare_events.items[--context->spare_events.count];
    return CH_OK;
}

static ch_status mark_start(struct ch_context *context, struct ch_waiter *waiter)
{
    CH_TRY(take_event(context, &waiter->begun));
    CH_TRY(take_event(context, &waiter->ended));
    CH_TRY(CH_DRIVER(cuEventRecord, waiter->begun, waiter->stream));
    return ch_vector_push(&context->waiters, *waiter);
}

uint64_t ch_waiters_begin(struct ch_context *context, CUstream stream, CUfunction kernel)
{
    struct ch_waiter waiter = {.number = context->queued, .stream = stream, .kernel = kernel};
    ch_status status = ch_context_push(context);
    if (status == CH_OK) {
        status = mark_start(context, &waiter);
        ch_context_pop();
    }
    if (status != CH_OK) {
        recycle(context, waiter.begun);
        recycle(context, waiter.ended);
    }
    return waiter.number;
}

void ch_waiters_end(struct ch_context *context, uint64_t number)
{
    for (size_t i = context->waiters.count; i-- > 0;) {
        struct ch_waiter *waiter = &context->waiters.items[i];
        if (waiter->number != number)
            continue;
        waiter->is_queued =
            CH_DRIVER_RAW(cuEventRecord, waiter->ended, waiter->stream) == CUDA_SUCCESS;
        if (waiter->is_queued)
            return;
        drop(context, i);
    }
    context->may_be_blocked = true;
}

/* A program with one kernel that waits tends to have several. */
static uint64_t patience_ns(const struct ch_context *context)
{
    return ch_setting_ns(CH_SETTING_WAIT_MS) / (context->has_stalled ? 8 : 1);
}

static void blame(struct ch_context *context, const struct ch_waiter *waiter)
{
    struct ch_kernel *kernel = ch_map_get(&context->kernels, (uintptr_t)waiter->kernel);
    if (kernel)
        kernel->has_stalled = true;
    context->has_stalled_in_graph |= !waiter->kernel;
    context->has_stalled = true;
}

bool ch_waiters_find_stall(struct ch_context *context)
{
    uint64_t now = ch_now_ns();
    for (size_t i = context->waiters.count; i-- > 0;) {
        struct ch_waiter *waiter = &context->waiters.items[i];
        if (!has_happened(waiter->begun) || has_ended(waiter))
            continue;
        waiter->running_since = waiter->running_since ? waiter->running_since : now;
        if (now - waiter->running_since >= patience_ns(context)) {
            blame(context, waiter);
            return true;
        }
    }
    return false;
}

static bool is_piled_on(const struct ch_context *context, const struct ch_waiter *waiter)
{
    return context->queued - waiter->number >= MOST_QUEUED_BEHIND;
}

bool ch_waiters_are_pending(struct ch_context *context)
{
    ch_waiters_drop_ended(context);
    return context->waiters.count;
}

bool ch_waiters_hold_up_a_queue(struct ch_context *context)
{
    return ch_waiters_are_pending(context) && is_piled_on(context, context->waiters.items);
}

CUevent ch_waiters_next_ahead_of(struct ch_context *context, CUstream stream)
{
    for (size_t i = context->waiters.count; i-- > 0;) {
        const struct ch_waiter *waiter = &context->waiters.items[i];
        /* One handle stands for every thread's own stream. */
        bool is_in_line = stream && waiter->stream == stream && stream != CU_STREAM_PER_THREAD &&
                          !is_piled_on(context, waiter);
        if (is_in_line || !waiter->is_queued)
            continue;
        if (!has_ended(waiter))
            return waiter->ended;
        drop(context, i);
    }
    return NULL;
}

void ch_waiters_clear(struct ch_context *context)
{
    for (size_t i = context->waiters.count; i-- > 0;)
        if (context->waiters.items[i].is_queued)
            drop(context, i);
}
