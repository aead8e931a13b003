#include "services/timeline/decode.h"

#include "base/log.h"
#include "base/vector.h"
#include "code/traits.h"
#include "engine/state.h"
#include "record/writer.h"
#include "services/timeline/accounts.h"
#include "services/timeline/cupti_clock.h"
#include "services/timeline/graph_transfers.h"
#include "services/timeline/origins.h"
#include "services/timeline/paging.h"
#include "services/timeline/symbols.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

/* The versions of CUPTI 12.6. Later ones begin with the same fields. */
typedef CUpti_ActivityKernel9 kernel_activity;
typedef CUpti_ActivityMemcpy5 copy_activity;
typedef CUpti_ActivityMemcpyPtoP4 peer_activity;
typedef CUpti_ActivityMemset4 fill_activity;

static struct ch_gpu_span on_our_clock(struct ch_gpu_span span)
{
    ch_cupti_clock_convert(&span);
    return span;
}

#define SPAN_OF(activity)                                                                          \
    on_our_clock((struct ch_gpu_span){(activity)->start, (activity)->end,                          \
                                      (activity)->correlationId, (activity)->graphNodeId,          \
                                      (int32_t)(activity)->deviceId, (activity)->contextId,        \
                                      (activity)->streamId, (activity)->graphId})

static const struct direction {
    enum ch_direction stored;
    enum ch_event_kind kind;
} directions[] = {
    [CUPTI_ACTIVITY_MEMCPY_KIND_HTOD] = {CH_DIRECTION_HTOD, CH_KIND_HTOD},
    [CUPTI_ACTIVITY_MEMCPY_KIND_HTOA] = {CH_DIRECTION_HTOD, CH_KIND_HTOD},
    [CUPTI_ACTIVITY_MEMCPY_KIND_DTOH] = {CH_DIRECTION_DTOH, CH_KIND_DTOH},
    [CUPTI_ACTIVITY_MEMCPY_KIND_ATOH] = {CH_DIRECTION_DTOH, CH_KIND_DTOH},
    [CUPTI_ACTIVITY_MEMCPY_KIND_DTOD] = {CH_DIRECTION_DTOD, CH_KIND_DTOD},
    [CUPTI_ACTIVITY_MEMCPY_KIND_ATOA] = {CH_DIRECTION_DTOD, CH_KIND_DTOD},
    [CUPTI_ACTIVITY_MEMCPY_KIND_ATOD] = {CH_DIRECTION_DTOD, CH_KIND_DTOD},
    [CUPTI_ACTIVITY_MEMCPY_KIND_DTOA] = {CH_DIRECTION_DTOD, CH_KIND_DTOD},
    [CUPTI_ACTIVITY_MEMCPY_KIND_HTOH] = {CH_DIRECTION_HTOH, CH_KIND_HTOH},
    [CUPTI_ACTIVITY_MEMCPY_KIND_PTOP] = {CH_DIRECTION_PEER, CH_KIND_PEER},
};

static _Atomic uint64_t kernels_seen;

uint64_t ch_decode_kernels_seen(void)
{
    return kernels_seen;
}

void ch_decode_dropped(size_t count)
{
    ch_accounts_spoil_all();
    ch_store_dropped("CUPTI had no room for them, or could not read them", count);
}

static bool find_origin(const struct ch_gpu_span *span, struct ch_origin *origin)
{
    enum ch_origin_verdict verdict =
        ch_origins_find((uint32_t)span->correlation, span->stream, origin);
    if (verdict == CH_ORIGIN_FORGOTTEN) {
        ch_accounts_spoil_all();
        *origin = (struct ch_origin){.is_on_timeline = true, .is_graph = span->graph != 0};
    }
    return verdict != CH_ORIGIN_NOT_WANTED;
}

static const char *why_untimed(const struct ch_gpu_span *span, const struct ch_origin *origin)
{
    if (origin->is_graph && origin->is_serialised)
        return "a graph that is counted as a whole has no times for its nodes";
    if (!span->start_ns || span->end_ns < span->start_ns)
        return "the work had not ended, or the GPU gave no times for it";
    return NULL;
}

/* Returns whether the record is to be written. */
static bool deliver(const struct ch_gpu_span *span, const struct ch_origin *origin,
                    struct ch_arrival arrival)
{
    const char *cause = why_untimed(span, origin);
    arrival.ns = cause ? NAN : (double)(span->end_ns - span->start_ns);
    arrival.device = span->device;
    arrival.is_in_graph = origin->is_graph;
    if (origin->account)
        ch_accounts_add(origin->account, &arrival);
    if (cause && origin->account)
        ch_log_once(cause, "trace events of time have no value: %s", cause);
    if (cause && origin->is_on_timeline)
        ch_store_dropped(cause, 1);
    return !cause && origin->is_on_timeline;
}

/* Corrects the size of a graph's copy or fill. Returns it, or a NaN if it is not known. */
static double settle_size(const struct ch_gpu_span *span, const struct ch_origin *origin,
                          uint64_t *bytes)
{
    if (origin->is_graph)
        *bytes = ch_graph_transfers_size(span, *bytes);
    if (!*bytes && origin->account)
        ch_log_once("graph transfer", "the size of a copy or fill in a graph is not known: start "
                                      "tracing before instantiating graphs, avoid child graphs, "
                                      "and synchronise before an update that changes a size");
    return *bytes ? (double)*bytes : NAN;
}

static void deliver_copy(struct ch_record_copy *copy, const struct ch_origin *origin, double count)
{
    struct ch_arrival arrival = {.work = CH_WORK_COPY,
                                 .count = count,
                                 .bytes = settle_size(&copy->span, origin, &copy->bytes)};
    for (size_t i = 0; i < CH_COUNT_OF(directions); i++)
        if (directions[i].stored == copy->direction)
            arrival.kind = directions[i].kind;
    if (deliver(&copy->span, origin, arrival))
        ch_store_write(copy);
}

static void deliver_fill(struct ch_record_fill *fill, const struct ch_origin *origin)
{
    struct ch_arrival arrival = {.work = CH_WORK_FILL,
                                 .bytes = settle_size(&fill->span, origin, &fill->bytes)};
    if (deliver(&fill->span, origin, arrival))
        ch_store_write(fill);
}

static bool is_drivers(const char *symbol, const char *prefix)
{
    static const char *const endings[] = {"_post", "8", "16", "32", "32_post", "64", "128"};
    size_t length = strlen(prefix);
    for (size_t i = 0; i < CH_COUNT_OF(endings) && !strncmp(symbol, prefix, length); i++)
        if (!strcmp(symbol + length, endings[i]))
            return true;
    return false;
}

/* Returns false unless the kernel is the driver's way of running a graph's copy or fill. */
static bool decode_as_transfer(const char *symbol, const struct ch_gpu_span *span,
                               const struct ch_origin *origin)
{
    struct ch_record_copy copy = {.span = *span, .flags = CH_TRANSFER_ASYNC};
    copy.from_device = copy.to_device = span->device;
    if (!origin->is_graph || strncmp(symbol, "mem", strlen("mem")) != 0)
        return false;
    if (is_drivers(symbol, "memset"))
        deliver_fill(&(struct ch_record_fill){.span = *span, .flags = CH_TRANSFER_ASYNC}, origin);
    else if (ch_graph_transfers_describe(&copy) || is_drivers(symbol, "memcpy"))
        deliver_copy(&copy, origin, 1);
    else
        return false;
    return true;
}

static struct ch_kernel_shape shape_of(const kernel_activity *activity, const char *text,
                                       const struct ch_origin *origin)
{
    struct ch_symbol symbol = ch_symbols_find(text);
    uint32_t asked = origin->is_graph ? symbol.local_bytes : origin->local_bytes;
    return (struct ch_kernel_shape){
        .name = symbol.name,
        .symbol = symbol.symbol,
        .grid = {activity->gridX, activity->gridY, activity->gridZ},
        .block = {activity->blockX, activity->blockY, activity->blockZ},
        .cluster = {activity->clusterX, activity->clusterY, activity->clusterZ},
        .registers = activity->registersPerThread,
        .static_shared_bytes = activity->staticSharedMemory,
        .dynamic_shared_bytes = activity->dynamicSharedMemory,
        .local_bytes = CH_MAX(activity->localMemoryPerThread, asked),
    };
}

static void decode_kernel(const kernel_activity *activity)
{
    const char *symbol = activity->name ? activity->name : "";
    struct ch_record_kernel kernel = {.span = SPAN_OF(activity)};
    struct ch_origin origin;
    if (!find_origin(&kernel.span, &origin) ||
        (origin.symbol_hash && origin.symbol_hash != ch_symbols_hash(symbol)) ||
        decode_as_transfer(symbol, &kernel.span, &origin))
        return;
    if (origin.is_serialised && !why_untimed(&kernel.span, &origin))
        ch_methods_note_times(&(struct ch_kernel_times){kernel.span.device, activity->correlationId,
                                                        kernel.span.start_ns, kernel.span.end_ns});
    kernels_seen += origin.is_on_timeline && !origin.is_graph;
    if (!deliver(&kernel.span, &origin, (struct ch_arrival){.work = CH_WORK_KERNEL, .count = 1}))
        return;
    kernel.shape = shape_of(activity, symbol, &origin);
    struct ch_traits traits = ch_traits_of(symbol);
    kernel.shape.barriers_plus_one = traits.barriers_plus_one;
    kernel.shared_config_bytes = activity->sharedMemoryExecuted;
    kernel.cache_config = activity->cacheConfig.config.executed;
    kernel.flags = CH_KERNEL_HAS_DETAILS | (traits.is_parent ? CH_KERNEL_IS_PARENT : 0);
    kernel.requested_cache_config = activity->cacheConfig.config.requested;
    kernel.grid_id = (uint64_t)activity->gridId;
    kernel.total_local_bytes = activity->localMemoryTotal_v2;
    ch_store_write(&kernel);
}

#define COPY_OF(activity)                                                                          \
    (struct ch_record_copy)                                                                        \
    {                                                                                              \
        .span = SPAN_OF(activity), .bytes = (activity)->bytes,                                     \
        .direction = (activity)->copyKind < CH_COUNT_OF(directions)                                \
                         ? directions[(activity)->copyKind].stored                                 \
                         : CH_DIRECTION_UNKNOWN,                                                   \
        .from_kind = (activity)->srcKind, .to_kind = (activity)->dstKind,                          \
        .flags = (activity)->flags & CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC ? CH_TRANSFER_ASYNC : 0      \
    }

/* From CUPTI 12.8, one record can stand for several copies of a batch. The count follows. */
static double copies_in(const copy_activity *activity)
{
    enum { CUDA_12_8 = 12080 };
    uint64_t count = 1;
    if (ch_cupti_cuda_version(ch_cupti_version()) >= CUDA_12_8)
        memcpy(&count, activity + 1, sizeof count);
    return (double)CH_MAX(count, 1);
}

static void decode_copy(const copy_activity *activity)
{
    struct ch_record_copy copy = COPY_OF(activity);
    struct ch_origin origin;
    copy.from_device = copy.to_device = copy.span.device;
    if (!copy.bytes || !find_origin(&copy.span, &origin))
        return;
    deliver_copy(&copy, &origin, copies_in(activity));
}

static void decode_peer_copy(const peer_activity *activity)
{
    struct ch_record_copy copy = COPY_OF(activity);
    struct ch_origin origin;
    copy.from_device = (int32_t)activity->srcDeviceId;
    copy.to_device = (int32_t)activity->dstDeviceId;
    if (copy.bytes && find_origin(&copy.span, &origin))
        deliver_copy(&copy, &origin, 1);
}

static void decode_fill(const fill_activity *activity)
{
    struct ch_record_fill fill = {
        .span = SPAN_OF(activity),
        .bytes = activity->bytes,
        .value = activity->value,
        .kind = activity->memoryKind,
        .flags = activity->flags & CUPTI_ACTIVITY_FLAG_MEMSET_ASYNC ? CH_TRANSFER_ASYNC : 0,
    };
    struct ch_origin origin;
    if (fill.bytes && find_origin(&fill.span, &origin))
        deliver_fill(&fill, &origin);
}

void ch_decode_record(const CUpti_Activity *record)
{
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ||
        record->kind == CUPTI_ACTIVITY_KIND_KERNEL)
        decode_kernel((const kernel_activity *)record);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        decode_copy((const copy_activity *)record);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        decode_peer_copy((const peer_activity *)record);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        decode_fill((const fill_activity *)record);
    else if (record->kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER)
        ch_paging_decode(record);
}

const struct ch_buffer_reader ch_decoder = {ch_decode_record, ch_decode_dropped,
                                            ch_accounts_spoil_all};
