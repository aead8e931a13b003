/*
 * CUPTI's activity records. Each thread fills a buffer of its own, during the call that queues the
 * work. A buffer comes back only in a flush, the newest first and with its records reversed.
 */
#include "fake/driver/gpu.h"

#include "base/clock.h"
#include "vendor/activity.h"

#include <string.h>

enum { SMALL_BYTES = 64 /* a graph's copy or fill up to this size is run as a kernel */ };

union activity {
    CUpti_Activity any;
    CUpti_ActivityKernel9 kernel;
    struct {
        CUpti_ActivityMemcpy5 copy;
        uint64_t copy_count;
    };
    CUpti_ActivityMemset4 fill;
};

struct fake_record {
    union activity activity;
    bool is_complete, is_untimed;
    int holders; /* its work and its buffer */
    struct fake_record *older;
};

struct buffer {
    uint8_t *memory;
    size_t bytes, count;
    const void *thread;
    struct fake_record *newest;
    struct buffer *older;
};

static bool is_enabled[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc return_buffer;
static _Atomic(CUpti_TimestampCallbackFunc) given_clock;
static struct buffer *newest_buffer;
static size_t to_lose, dropped;
static bool admits_loss;
/* The records of the current call. Its address also stands for the thread. */
static _Thread_local struct fake_record *unfiled;
/* The fake's lock is hidden from ThreadSanitizer, so this orders a buffer's two callbacks. */
static atomic_uint handovers;

static uint64_t read_clock(void)
{
    CUpti_TimestampCallbackFunc clock = given_clock;
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    return clock ? clock() : (uint64_t)date.tv_sec * CH_NS_PER_SECOND + (uint64_t)date.tv_nsec;
}

uint64_t fake_clock_shift(void)
{
    return given_clock ? 0 : read_clock() - ch_now_ns();
}

enum fake_tracing fake_kernel_tracing(void)
{
    if (is_enabled[CUPTI_ACTIVITY_KIND_KERNEL])
        return FAKE_SERIALISED;
    return is_enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] ? FAKE_INSTRUMENTED : FAKE_UNTRACED;
}

bool fake_traces_only_copies(void)
{
    return is_enabled[CUPTI_ACTIVITY_KIND_MEMCPY] && !fake_kernel_tracing();
}

#define PLACE(stream, work)                                                                        \
    .deviceId = (uint32_t)(stream)->object.context->device,                                        \
    .contextId = (stream)->object.context->uid, .streamId = (stream)->id,                          \
    .correlationId = fake_outermost_correlation(), .graphNodeId = (work)->graph_node,              \
    .graphId = (uint32_t)((work)->graph_node >> 32)

static union activity describe_kernel(CUstream stream, const struct fake_work *work,
                                      const char *name)
{
    bool is_serial = fake_kernel_tracing() == FAKE_SERIALISED;
    union activity activity = {.kernel = {.kind = is_serial ? CUPTI_ACTIVITY_KIND_KERNEL
                                                            : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                          .name = name,
                                          PLACE(stream, work)}};
    if (work->kind != FAKE_LAUNCH)
        return activity;
    activity.kernel.gridX = (int32_t)work->launch.grid[0];
    activity.kernel.gridY = (int32_t)work->launch.grid[1];
    activity.kernel.gridZ = (int32_t)work->launch.grid[2];
    activity.kernel.blockX = (int32_t)work->launch.block[0];
    activity.kernel.blockY = (int32_t)work->launch.block[1];
    activity.kernel.blockZ = (int32_t)work->launch.block[2];
    return activity;
}

static uint8_t direction_of(const CUDA_MEMCPY3D *copy)
{
    static const uint8_t kinds[2][2] = {
        {CUPTI_ACTIVITY_MEMCPY_KIND_HTOH, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD},
        {CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD}};
    return kinds[fake_copies_from_device(copy)][fake_copies_to_device(copy)];
}

uint64_t fake_bytes_of(const struct fake_work *work)
{
    if (work->kind == FAKE_COPY)
        return work->copy.WidthInBytes * work->copy.Height * work->copy.Depth;
    return work->kind == FAKE_FILL ? work->fill.width * work->fill.height * work->fill.elementSize
                                   : 0;
}

static union activity describe(CUstream stream, const struct fake_work *work)
{
    uint64_t bytes = work->graph_node ? work->first_bytes : fake_bytes_of(work);
    if (work->kind == FAKE_LAUNCH)
        return describe_kernel(stream, work, work->launch.function->kernel->name);
    if (work->graph_node && bytes <= SMALL_BYTES)
        return describe_kernel(stream, work, work->kind == FAKE_COPY ? "memcpy32_post" : "memset8");
    if (work->kind == FAKE_COPY)
        return (union activity){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                         .copyKind = direction_of(&work->copy),
                                         .bytes = bytes,
                                         PLACE(stream, work)},
                                .copy_count = 1};
    return (union activity){.fill = {.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                     .value = work->fill.value,
                                     .bytes = bytes,
                                     PLACE(stream, work)}};
}

struct fake_record *fake_begin_record(CUstream stream, const struct fake_work *work)
{
    if (work->kind != FAKE_LAUNCH && work->kind != FAKE_COPY && work->kind != FAKE_FILL)
        return NULL;
    union activity activity = describe(stream, work);
    if (!is_enabled[activity.any.kind])
        return NULL;
    struct fake_record *record = fake_zeroed(sizeof *record);
    *record = (struct fake_record){.activity = activity,
                                   .is_untimed =
                                       work->graph_node && fake_kernel_tracing() == FAKE_SERIALISED,
                                   .holders = 2,
                                   .older = unfiled};
    return unfiled = record;
}

#define SET_TIMES(activity, from, ns) ((activity).start = (from), (activity).end = (from) + (ns))

uint64_t fake_complete_record(struct fake_record *record, uint64_t ns)
{
    if (record)
        record->is_complete = true;
    if (!record || record->is_untimed)
        return ch_now_ns();
    uint64_t start = read_clock() - ns;
    if (record->activity.any.kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        SET_TIMES(record->activity.copy, start, ns);
    else if (record->activity.any.kind == CUPTI_ACTIVITY_KIND_MEMSET)
        SET_TIMES(record->activity.fill, start, ns);
    else
        SET_TIMES(record->activity.kernel, start, ns);
    return start + ns;
}

void fake_release_record(struct fake_record *record)
{
    if (record && !--record->holders)
        free(record);
}

static struct buffer *ask_for_buffer(void)
{
    uint8_t *memory = NULL;
    size_t bytes = 0, most_records = 0;
    CUpti_BuffersCallbackRequestFunc request = request_buffer;
    fake_unlock();
    request(&memory, &bytes, &most_records);
    atomic_fetch_add_explicit(&handovers, 1, memory_order_release);
    fake_lock();
    if (!memory)
        return NULL;
    struct buffer *buffer = fake_zeroed(sizeof *buffer);
    *buffer = (struct buffer){memory, bytes, 0, &unfiled, NULL, newest_buffer};
    return newest_buffer = buffer;
}

static struct buffer *buffer_with_room(void)
{
    for (struct buffer *buffer = newest_buffer; buffer; buffer = buffer->older)
        if (buffer->thread == &unfiled && buffer->count < buffer->bytes / sizeof(union activity))
            return buffer;
    return ask_for_buffer();
}

static void file(struct fake_record *record)
{
    bool is_lost = to_lose > 0;
    to_lose -= is_lost;
    struct buffer *buffer = buffer_with_room();
    if (is_lost || !buffer) {
        dropped += !is_lost || admits_loss;
        fake_release_record(record);
        return;
    }
    record->older = buffer->newest;
    buffer->newest = record;
    buffer->count++;
}

void fake_file_records(void)
{
    if (!unfiled)
        return;
    fake_unlock();
    atomic_fetch_add_explicit(&handovers, 1, memory_order_release);
    fake_lock();
    for (struct fake_record *record; (record = unfiled);) {
        unfiled = record->older;
        file(record);
    }
}

void fake_lose_records(size_t count, bool is_admitted)
{
    fake_lock();
    to_lose = count;
    admits_loss = is_admitted;
    fake_unlock();
}

static bool is_complete(const struct buffer *buffer)
{
    for (const struct fake_record *record = buffer->newest; record; record = record->older)
        if (!record->is_complete)
            return false;
    return true;
}

static void give_back(struct buffer *taken)
{
    struct buffer buffer = *taken;
    CUpti_BuffersCallbackCompleteFunc complete = return_buffer;
    union activity *place = (union activity *)buffer.memory;
    free(taken);
    for (struct fake_record *record; (record = buffer.newest); fake_release_record(record)) {
        buffer.newest = record->older;
        *place++ = record->activity;
    }
    fake_unlock();
    (void)atomic_load_explicit(&handovers, memory_order_acquire);
    complete(NULL, 0, buffer.memory, buffer.bytes, buffer.count * sizeof *place);
    fake_lock();
}

static struct buffer *take_buffer(bool is_forced)
{
    struct buffer **link = &newest_buffer;
    while (*link && !is_forced && !is_complete(*link))
        link = &(*link)->older;
    struct buffer *buffer = *link;
    if (buffer)
        *link = buffer->older;
    return buffer;
}

/* Time passes only afterwards, so work that nothing else has waited for takes two flushes. */
static CUptiResult flush_all(uint32_t flags)
{
    struct fake_call call = {.function = "cuptiActivityFlushAll"};
    CUptiResult result = fake_cupti_enter(&call);
    bool is_forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    for (struct buffer *buffer; !result && (buffer = take_buffer(is_forced));)
        give_back(buffer);
    fake_run_everything();
    return fake_cupti_leave(&call, result);
}

static CUptiResult next_record(uint8_t *memory, size_t used, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union activity) : memory;
    if (next >= memory + used)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

static CUptiResult count_dropped(CUcontext context, uint32_t stream, size_t *count)
{
    (void)context, (void)stream;
    fake_lock();
    *count = dropped;
    dropped = 0;
    fake_unlock();
    return CUPTI_SUCCESS;
}

static CUptiResult switch_kind(const char *function, CUpti_ActivityKind kind, bool on)
{
    struct fake_call call = {.function = function};
    CUptiResult result = fake_cupti_enter(&call);
    bool is_kernel =
        kind == CUPTI_ACTIVITY_KIND_KERNEL || kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    if (!result && on && !request_buffer)
        result = CUPTI_ERROR_NOT_INITIALIZED;
    if (!result && on && is_kernel && !is_enabled[kind] && fake_kernel_tracing())
        result = CUPTI_ERROR_NOT_COMPATIBLE;
    if (!result) {
        fake_used.traced_kinds += (size_t)on - (size_t)is_enabled[kind];
        is_enabled[kind] = on;
    }
    return fake_cupti_leave(&call, result);
}

static CUptiResult enable(CUpti_ActivityKind kind)
{
    for (CUdevice device = 0; device < FAKE_MAX_DEVICES; device++)
        if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && fake_samples_pcs(device))
            return CUPTI_ERROR_NOT_COMPATIBLE;
    return switch_kind("cuptiActivityEnable", kind, true);
}

static CUptiResult disable(CUpti_ActivityKind kind)
{
    return switch_kind("cuptiActivityDisable", kind, false);
}

static CUptiResult register_callbacks(CUpti_BuffersCallbackRequestFunc request,
                                      CUpti_BuffersCallbackCompleteFunc complete)
{
    fake_lock();
    request_buffer = request;
    return_buffer = complete;
    fake_unlock();
    return CUPTI_SUCCESS;
}

static CUptiResult register_clock(CUpti_TimestampCallbackFunc clock)
{
    given_clock = clock;
    return CUPTI_SUCCESS;
}

static CUptiResult get_timestamp(uint64_t *now)
{
    *now = read_clock();
    return CUPTI_SUCCESS;
}

static CUptiResult get_context_id(CUcontext context, uint32_t *id)
{
    fake_lock();
    *id = ((CUcontext)fake_checked(context, FAKE_TYPE_CONTEXT))->uid;
    fake_unlock();
    return CUPTI_SUCCESS;
}

static CUptiResult get_stream_id(CUcontext context, CUstream stream, uint8_t is_per_thread,
                                 uint32_t *id)
{
    (void)context, (void)is_per_thread;
    fake_lock();
    *id = fake_stream(stream)->id;
    fake_unlock();
    return CUPTI_SUCCESS;
}

/* Managed memory never faults here. */
static CUptiResult configure_paging(CUpti_ActivityUnifiedMemoryCounterConfig *configs,
                                    uint32_t count)
{
    (void)configs, (void)count;
    return CUPTI_SUCCESS;
}

void fake_install_activity(void)
{
    ch_activity =
        (struct ch_activity){.cuptiActivityRegisterCallbacks = register_callbacks,
                             .cuptiActivityRegisterTimestampCallback = register_clock,
                             .cuptiActivityConfigureUnifiedMemoryCounter = configure_paging,
                             .cuptiActivityEnable = enable,
                             .cuptiActivityDisable = disable,
                             .cuptiActivityFlushAll = flush_all,
                             .cuptiActivityGetNextRecord = next_record,
                             .cuptiActivityGetNumDroppedRecords = count_dropped,
                             .cuptiGetTimestamp = get_timestamp,
                             .cuptiGetContextId = get_context_id,
                             .cuptiGetStreamIdEx = get_stream_id,
                             .cuptiGetGraphNodeId = fake_graph_node_id,
                             .cuptiGetGraphExecId = fake_graph_exec_id};
}
