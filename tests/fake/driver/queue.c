/* Pending work. It runs as late as it may: when something waits for it, or a queue grows long. */
#include "fake/driver/gpu.h"

#include "base/clock.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LONG_QUEUE = 256, POLL_US = 200, PATIENCE_SECONDS = 5 };

/* The counts go on when a queue passes to another stream, so that old moments stay in the past. */
static struct queue {
    CUstream stream;
    CUcontext context;
    uint64_t submitted, done;
    struct fake_work *first, *last;
} queues[FAKE_MAX_STREAMS];

static char printed[1024];

size_t fake_open_queue(CUstream stream)
{
    for (size_t i = 0; i < FAKE_MAX_STREAMS; i++)
        if (!queues[i].stream && !queues[i].first) {
            queues[i].stream = stream;
            queues[i].context = stream->object.context;
            return i;
        }
    fake_fail("more than %d streams", FAKE_MAX_STREAMS);
}

CUstream fake_stream_of_queue(size_t queue)
{
    return queues[queue].stream;
}

void fake_close_queue(size_t queue)
{
    queues[queue].stream = NULL;
}

static void retire_first(struct queue *queue)
{
    struct fake_work *work = queue->first;
    queue->first = work->next;
    queue->done++;
    fake_release_record(work->record);
    free(work);
}

void fake_drop_queues_of(CUcontext context)
{
    for (struct queue *queue = queues; queue < queues + FAKE_MAX_STREAMS; queue++) {
        if (queue->context != context)
            continue;
        while (queue->first)
            retire_first(queue);
        queue->stream = NULL;
    }
}

void fake_note_queue(struct fake_moment *moment, size_t queue)
{
    moment->work[queue] = queues[queue].submitted;
}

struct fake_moment fake_moment_of(CUcontext context)
{
    struct fake_moment moment = {0};
    for (size_t i = 0; i < FAKE_MAX_STREAMS; i++)
        if (queues[i].context == context)
            fake_note_queue(&moment, i);
    return moment;
}

void fake_wait_for_gate(void *gate)
{
    (void)gate;
}

static int64_t run_host_function(const CUDA_HOST_NODE_PARAMS *host)
{
    if (host->fn == fake_wait_for_gate && !atomic_load((atomic_int *)host->userData))
        return FAKE_BLOCKED;
    host->fn(host->userData);
    return 0;
}

static int64_t run(const struct fake_work *work)
{
    switch (work->kind) {
    case FAKE_LAUNCH:
        return fake_run_kernel(work);
    case FAKE_COPY:
        return fake_run_copy(&work->copy);
    case FAKE_FILL:
        return fake_run_fill(&work->fill);
    case FAKE_HOST:
        return run_host_function(&work->host);
    case FAKE_VALUE:
        return *(uint32_t *)fake_pointer(work->value.address) >= work->value.least ? 0
                                                                                   : FAKE_BLOCKED;
    case FAKE_PAUSE:
        for (uint64_t end = ch_now_ns() + work->pause_ns; ch_now_ns() < end;)
            continue;
        return 0;
    default:
        return 0;
    }
}

static void complete(CUcontext context, const struct fake_work *work, int64_t outcome,
                     int64_t added)
{
    bool is_kernel = work->kind == FAKE_LAUNCH;
    uint64_t ns = is_kernel ? (uint64_t)outcome : fake_bytes_of(work);
    uint64_t end_ns = fake_complete_record(work->record, ns);
    struct fake_range happening = {.kernels = is_kernel,
                                   .work = (int64_t)ns + added,
                                   .start_ns = end_ns - ns,
                                   .end_ns = end_ns,
                                   .copied = is_kernel ? 0 : (int64_t)ns};
    if (is_kernel)
        happening.blocks =
            (int64_t)work->launch.grid[0] * work->launch.grid[1] * work->launch.grid[2];
    if (is_kernel || ns)
        fake_sample(context->device, happening);
}

static bool run_and_count(CUcontext context, const struct fake_work *work)
{
    int64_t outcome = run(work);
    int64_t added = work->tracing == FAKE_INSTRUMENTED ? FAKE_TRACING_WORK : 0;
    if (outcome >= 0)
        complete(context, work, outcome, added);
    if (outcome == FAKE_FAULT)
        context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    else if (outcome > 0 || (outcome == 0 && work->kind == FAKE_LAUNCH))
        fake_count(context, work->auto_range, outcome + added);
    return outcome != FAKE_BLOCKED;
}

/* A wait leads only to earlier work, so the recursion ends. */
static bool reach(const struct fake_moment *target)
{
    const struct fake_moment moment = *target;
    bool has_reached = true;
    for (size_t i = FAKE_MAX_STREAMS; i-- > 0;) {
        struct queue *queue = &queues[i];
        while (queue->done < moment.work[i]) {
            const struct fake_work *work = queue->first;
            if (!queue->context->fault &&
                !(work->kind == FAKE_WAIT ? reach(&work->moment)
                                          : run_and_count(queue->context, work))) {
                has_reached = false;
                break;
            }
            retire_first(queue);
        }
    }
    return has_reached;
}

void fake_run_everything(void)
{
    struct fake_moment now;
    for (size_t i = 0; i < FAKE_MAX_STREAMS; i++)
        fake_note_queue(&now, i);
    if (!reach(&now))
        reach(&now);
}

void fake_let_time_pass(void)
{
    fake_lock();
    fake_run_everything();
    fake_unlock();
}

bool fake_try_to_reach(const struct fake_moment *moment)
{
    if (reach(moment))
        return true;
    /* What blocks it may be waiting for another stream. */
    fake_run_everything();
    return reach(moment);
}

void fake_print(const char *line)
{
    size_t length = strlen(printed);
    fake_note_use(NULL);
    snprintf(printed + length, sizeof printed - length, "%s\n", line);
}

void fake_wait_for(const struct fake_moment *moment)
{
    uint64_t deadline = ch_now_ns() + PATIENCE_SECONDS * CH_NS_PER_SECOND;
    while (!fake_try_to_reach(moment)) {
        if (ch_now_ns() > deadline)
            fake_fail("%s would hang: it waits for work that does not end",
                      fake_current_function());
        fake_unlock();
        usleep(POLL_US);
        fake_lock();
    }
    if (*printed) {
        fputs(printed, stdout);
        *printed = '\0';
    }
}

void fake_enqueue(CUstream stream, const struct fake_work *work)
{
    struct queue *queue = &queues[stream->queue];
    struct fake_work *copy = fake_zeroed(sizeof *copy);
    *copy = *work;
    copy->next = NULL;
    copy->by_engine = fake_caller_is_engine();
    copy->auto_range = work->kind == FAKE_LAUNCH ? fake_next_auto_range(queue->context) : 0;
    copy->tracing = work->kind == FAKE_LAUNCH ? fake_kernel_tracing() : FAKE_UNTRACED;
    copy->record = fake_begin_record(stream, work);
    if (queue->first)
        queue->last->next = copy;
    else
        queue->first = copy;
    queue->last = copy;
    if (copy->auto_range && !copy->by_engine && work->launch.function->kernel->code == FAKE_POLLS)
        fake_fail("a kernel that waits would hang in a range of its own");
    if (++queue->submitted - queue->done > LONG_QUEUE) {
        struct fake_moment moment = {0};
        moment.work[stream->queue] = queue->done + LONG_QUEUE / 2;
        reach(&moment);
    }
}
