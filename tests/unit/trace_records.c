/* Tracing with hand-built activity buffers in CUPTI's place: whose work a record is, what it adds
 * to, what a value is while records are missing, and which kind of tracing is on. */
#include "base/clock.h"
#include "code/cubins.h"
#include "code/traits.h"
#include "engine/state.h"
#include "front/set.h"
#include "record/collection.h"
#include "record/ranges.h"
#include "record/scope.h"
#include "record/writer.h"
#include "recorded.h"
#include "services/timeline/accounts.h"
#include "services/timeline/buffers.h"
#include "services/timeline/decode.h"
#include "services/timeline/modes.h"
#include "services/timeline/origins.h"
#include "services/timeline/symbols.h"
#include "tap.h"
#include "vendor/activity.h"

#include <math.h>
#include <pthread.h>

enum { STREAM = 7, OWN_STREAM = 13 };

/* Longer than any version that we know, and not zero after what we know. */
union slot {
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityMemcpyPtoP4 peer;
    CUpti_ActivityMemset4 fill;
    struct {
        CUpti_ActivityMemcpy5 copy;
        uint64_t count;
    } batch;
    char bytes[256];
};

static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc return_buffer;
static uint8_t *buffer;
static size_t buffer_size, buffer_used, dropped_by_cupti;
static uint32_t last_correlation;
static uint64_t enabled_kinds;

static CUptiResult register_buffers(CUpti_BuffersCallbackRequestFunc request,
                                    CUpti_BuffersCallbackCompleteFunc complete)
{
    request_buffer = request;
    return_buffer = complete;
    return CUPTI_SUCCESS;
}

static uint64_t read_date(void)
{
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    return (uint64_t)date.tv_sec * CH_NS_PER_SECOND + (uint64_t)date.tv_nsec;
}

static CUpti_TimestampCallbackFunc cupti_clock = read_date;

static CUptiResult register_clock(CUpti_TimestampCallbackFunc clock)
{
    cupti_clock = clock;
    return CUPTI_SUCCESS;
}

static CUptiResult get_timestamp(uint64_t *timestamp)
{
    *timestamp = cupti_clock();
    return CUPTI_SUCCESS;
}

static CUptiResult next_record(uint8_t *records, size_t used, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union slot) : records;
    *record = (CUpti_Activity *)next;
    return next < records + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

static CUptiResult take_dropped(CUcontext context, uint32_t stream, size_t *dropped)
{
    (void)context, (void)stream;
    *dropped = dropped_by_cupti;
    dropped_by_cupti = 0;
    return CUPTI_SUCCESS;
}

static CUptiResult enable(CUpti_ActivityKind kind)
{
    enabled_kinds |= UINT64_C(1) << kind;
    return CUPTI_SUCCESS;
}

static CUptiResult disable(CUpti_ActivityKind kind)
{
    enabled_kinds &= ~(UINT64_C(1) << kind);
    return CUPTI_SUCCESS;
}

static void finish_work(void)
{
    return_buffer(NULL, 0, buffer, buffer_size, buffer_used);
    buffer = NULL;
}

static union slot *new_slot(void)
{
    size_t most = 0;
    if (!buffer) {
        request_buffer(&buffer, &buffer_size, &most);
        buffer_used = 0;
    }
    tap_require(buffer_used + sizeof(union slot) <= buffer_size);
    buffer_used += sizeof(union slot);
    return memset(buffer + buffer_used - sizeof(union slot), 0xee, sizeof(union slot));
}

#define TIMES(ns) .start = 1000, .end = 1000 + (ns), .correlationId = last_correlation

/* A call of the program, and the slot for its record. */
static union slot *call(enum ch_work work, struct ch_origin origin)
{
    origin.correlation = ++last_correlation;
    origin.account = ch_accounts_enter_call();
    origin.is_on_timeline = true;
    origin.is_graph = work == CH_WORK_GRAPH;
    ch_origins_add(&origin);
    union slot *slot = new_slot();
    ch_accounts_exit_call(origin.account, &(struct ch_queued){.work = work, .will_run = true});
    return slot;
}

static CUpti_ActivityKernel9 *kernel_in(union slot *slot, const char *name, uint64_t ns)
{
    slot->kernel = (CUpti_ActivityKernel9){
        .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, TIMES(ns), .streamId = STREAM, .name = name};
    return &slot->kernel;
}

static CUpti_ActivityKernel9 *launch(const char *name, uint64_t ns)
{
    return kernel_in(call(CH_WORK_KERNEL, (struct ch_origin){0}), name, ns);
}

static void copy(CUpti_ActivityMemcpyKind kind, uint64_t bytes, uint64_t count)
{
    union slot *slot = call(CH_WORK_COPY, (struct ch_origin){0});
    slot->copy = (CUpti_ActivityMemcpy5){
        .kind = CUPTI_ACTIVITY_KIND_MEMCPY, TIMES(10), .copyKind = kind, .bytes = bytes};
    slot->batch.count = count;
}

enum { KERNELS, KERNELS_ON_1, KERNEL_NS, COPIES, BYTES, HTOD, PEER, FILLED, EVENT_COUNT };

#define EVENT(what, on, of)                                                                        \
    &(struct ch_event)                                                                             \
    {                                                                                              \
        .source = CH_SOURCE_TRACE, .field = CH_TRACE_##what, .device = (on), .kind = CH_KIND_##of  \
    }

static const struct ch_event *const events[EVENT_COUNT] = {
    EVENT(KERNEL_COUNT, CH_ALL_DEVICES, ANY),  EVENT(KERNEL_COUNT, 1, ANY),
    EVENT(KERNEL_NS, CH_ALL_DEVICES, ANY),     EVENT(MEMCPY_COUNT, CH_ALL_DEVICES, ANY),
    EVENT(MEMCPY_BYTES, CH_ALL_DEVICES, ANY),  EVENT(MEMCPY_BYTES, CH_ALL_DEVICES, HTOD),
    EVENT(MEMCPY_BYTES, CH_ALL_DEVICES, PEER), EVENT(MEMSET_BYTES, CH_ALL_DEVICES, ANY)};
static struct ch_set set, other_set;

/* -1 for no value. */
static long long value_in(const struct ch_set *from, int event)
{
    double values[EVENT_COUNT];
    ch_accounts_begin_read(from);
    ch_accounts_values(from, values);
    return isnan(values[event]) ? -1 : (long long)values[event];
}

static long long value(int event)
{
    return value_in(&set, event);
}

static void test_kernels(void)
{
    CUpti_ActivityKernel9 *first = launch("_Z4stepPfi", 100);
    first->gridY = 3;
    first->clusterX = 2;
    first->gridId = 41;
    first->localMemoryTotal_v2 = 5000000000;
    first->cacheConfig.config.requested = CU_FUNC_CACHE_PREFER_L1;
    first->localMemoryPerThread = 64;
    kernel_in(new_slot(), "cudahook_sweep", 5000)->streamId = OWN_STREAM;
    launch("second", 20)->deviceId = 1;
    kernel_in(new_slot(), "from no call", 5000)->correlationId = 99999;
    struct ch_origin live = {.is_serialised = true, .symbol_hash = ch_symbols_hash("third")};
    kernel_in(call(CH_WORK_KERNEL, live), "third", 3)->kind = CUPTI_ACTIVITY_KIND_KERNEL;
    kernel_in(new_slot(), "WaitNs", 5000);
    tap_ok(value(KERNELS) == 3 && value(KERNEL_NS) == -1 && value(KERNELS_ON_1) == -1 &&
               value(BYTES) == 0 && !ch_accounts_are_whole(&set),
           "while kernels run, only the values that need their records are missing");
    finish_work();
    tap_ok(value(KERNELS) == 3 && value(KERNELS_ON_1) == 1, "kernels, by device");
    tap_equal(value(KERNEL_NS), 123, "our own kernels and CUPTI's are left out");
}

static void test_transfers(void)
{
    bool has_batches = ch_cupti_version() >= 26;
    copy(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 1000, 2);
    copy(CUPTI_ACTIVITY_MEMCPY_KIND_HTOA, 200, 1);
    copy(200, 0, 1);
    union slot *slot = call(CH_WORK_COPY, (struct ch_origin){0});
    slot->peer = (CUpti_ActivityMemcpyPtoP4){.kind = CUPTI_ACTIVITY_KIND_MEMCPY2,
                                             TIMES(10),
                                             .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
                                             .bytes = 30,
                                             .dstDeviceId = 1};
    slot = call(CH_WORK_FILL, (struct ch_origin){0});
    slot->fill = (CUpti_ActivityMemset4){.kind = CUPTI_ACTIVITY_KIND_MEMSET, TIMES(10), .bytes = 4};
    new_slot()->kernel.kind = CUPTI_ACTIVITY_KIND_OVERHEAD;
    tap_ok(value(BYTES) == -1 && value(FILLED) == -1 && value(KERNEL_NS) == 123,
           "while copies run, their values are missing");
    finish_work();
    tap_ok(value(BYTES) == 1230 && value(HTOD) == 1200 && value(PEER) == 30 && value(FILLED) == 4,
           "bytes, by kind");
    tap_equal(value(COPIES), 3 + has_batches, "each copy of a batch counts");
}

static void test_timeline(void)
{
    ch_store_flush();
    recorded_load();
    const struct ch_record_kernel *kernel = recorded_at(CH_RECORD_KERNEL, 0);
    const struct ch_record_copy *peer = recorded_at(CH_RECORD_COPY, 2);
    tap_ok(recorded_count(CH_RECORD_KERNEL) == 3 && recorded_count(CH_RECORD_COPY) == 3 &&
               recorded_count(CH_RECORD_FILL) == 1,
           "the timeline has the program's work and no other");
    tap_contains(recorded_string(kernel->shape.name), "step(float*, int)", "names are demangled");
    tap_ok(kernel->shape.grid[1] == 3 && kernel->shape.cluster[0] == 2 &&
               kernel->shape.local_bytes == 64 && kernel->span.stream == STREAM &&
               kernel->span.end_ns == 1100,
           "a kernel's fields");
    tap_ok(kernel->flags == CH_KERNEL_HAS_DETAILS && kernel->grid_id == 41 &&
               kernel->total_local_bytes == 5000000000 &&
               kernel->requested_cache_config == CH_CACHE_L1 &&
               kernel->cache_config == CH_CACHE_NONE,
           "its grid's id, all its local memory, and the cache that it asked for");
    tap_ok(peer->direction == CH_DIRECTION_PEER && peer->to_device == 1, "a peer copy's devices");
}

static void test_graphs(void)
{
    ch_accounts_reset(&set, false);
    kernel_in(call(CH_WORK_GRAPH, (struct ch_origin){0}), "node", 10);
    kernel_in(new_slot(), "memcpy_rows", 10);
    kernel_in(new_slot(), "memcpy32_post", 10);
    tap_equal(value(KERNELS), -1, "a graph's kernels are not known until it has run");
    finish_work();
    tap_ok(value(KERNELS) == 2 && value(COPIES) == 1 && value(BYTES) == -1 && value(HTOD) == -1,
           "the driver's copy kernel is a copy, whose unknown size is marked");
    ch_accounts_reset(&set, false);
    kernel_in(call(CH_WORK_GRAPH, (struct ch_origin){.is_serialised = true}), "node", 10);
    finish_work();
    tap_ok(value(KERNELS) == 1 && value(KERNEL_NS) == -1, "a serialised graph has no times");
}

static void test_losses(void)
{
    launch("before the reset", 1);
    ch_accounts_reset(&set, false);
    launch("after it", 20);
    finish_work();
    tap_equal(value(KERNEL_NS), 20, "a reset leaves out work that was still running");
    launch("unfinished", 0)->start = 0;
    finish_work();
    tap_equal(value(KERNEL_NS), -1, "a record with no times is not a time of 0");

    ch_accounts_reset(&set, false);
    launch("missing", 1)->kind = CUPTI_ACTIVITY_KIND_OVERHEAD;
    finish_work();
    tap_equal(value(KERNEL_NS), -1, "a launch that never gets its record is noticed");

    ch_accounts_reset(&set, false);
    copy(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 1, 1);
    dropped_by_cupti = 40;
    finish_work();
    tap_equal(value(BYTES), -1, "so are records that CUPTI drops");

    ch_accounts_reset(&set, false);
    copy(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 1, 1);
    last_correlation += CH_ORIGIN_SLOTS - 1;
    copy(CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, 1, 1);
    finish_work();
    tap_equal(value(BYTES), -1, "and a record that comes after its call is forgotten");
    ch_store_flush();
    recorded_load();
    tap_equal(recorded_dropped(), 42, "the timeline counts what it lacks");
}

static void *launch_with_and_without_a_set(void *unused)
{
    launch("no set", 1);
    tap_require(ch_accounts_open(&other_set, events, EVENT_COUNT) == CH_OK);
    launch("own set", 20);
    return unused;
}

static void test_owners(void)
{
    pthread_t thread;
    ch_accounts_reset(&set, false);
    tap_require(!pthread_create(&thread, NULL, launch_with_and_without_a_set, NULL));
    pthread_join(thread, NULL);
    launch("first thread", 300);
    finish_work();
    tap_ok(value(KERNEL_NS) == 301 && value_in(&other_set, KERNEL_NS) == 20,
           "a kernel goes to its thread's set, or else to the oldest");
    ch_accounts_close(&other_set);
}

static bool traces_kernels(bool concurrently, bool serially)
{
    return (enabled_kinds >> CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL & 1) == concurrently &&
           (enabled_kinds >> CUPTI_ACTIVITY_KIND_KERNEL & 1) == serially;
}

static void test_modes(void)
{
    tap_ok(ch_modes_need(CH_USER_SETS, true) == CH_OK && traces_kernels(true, false),
           "alone, tracing does not serialise");
    ch_modes_counters_in_use(true);
    tap_ok(traces_kernels(false, false), "beside counters, a replay would run untraced");
    ch_modes_enter_launch(CH_KERNELS_CONCURRENT);
    ch_modes_enter_launch(CH_KERNELS_SERIAL);
    tap_ok(traces_kernels(false, true), "a live launch is never instrumented");
    ch_modes_exit_launch(CH_KERNELS_SERIAL);
    tap_ok(traces_kernels(true, false), "any other is not serialised");
    ch_modes_exit_launch(CH_KERNELS_CONCURRENT);
    ch_modes_counters_in_use(false);
    tap_ok(ch_modes_need(CH_USER_SETS, false) == CH_OK && !enabled_kinds, "unused, all is off");
}

static struct ch_record_range *range(const char *domain, const char *name)
{
    static struct ch_record_range made;
    made =
        (struct ch_record_range){.domain = ch_store_string(domain), .name = ch_store_string(name)};
    return &made;
}

static void *look_from_another_thread(void *scopes)
{
    ((ch_scope_id *)scopes)[0] = ch_ranges_scope();
    tap_ok(ch_scope_is_in_range("started") && !ch_scope_is_in_range("outer"),
           "another thread is inside started ranges, and not pushed ones");
    uint64_t id = ch_ranges_start(range("", "own"));
    ((ch_scope_id *)scopes)[1] = ch_ranges_scope();
    ch_ranges_end(id);
    return NULL;
}

static void test_scopes(void)
{
    pthread_t thread;
    ch_scope_id scopes[4];
    ch_ranges_push(range("", "outer"));
    uint64_t id = ch_ranges_start(range("", "started"));
    ch_ranges_push(range("solver", "inner"));
    tap_ok(ch_scope_is_in_range("inner") && ch_scope_is_in_range("solver@inner") &&
               !ch_scope_is_in_range("other@inner") && !ch_scope_is_in_range("inn"),
           "a range is found by its name, with or without its domain");
    tap_require(!pthread_create(&thread, NULL, look_from_another_thread, scopes));
    pthread_join(thread, NULL);
    scopes[2] = ch_ranges_scope();
    ch_ranges_end(id);
    ch_ranges_pop(0);
    scopes[3] = ch_ranges_scope();
    ch_store_flush();
    recorded_load();
    const char *const paths[] = {"started", "own", "outer/started/solver@inner", "solver@inner"};
    for (int i = 0; i < 4; i++)
        tap_ok(!strcmp(recorded_scope(scopes[i]), paths[i]), "a launch is tied to %s", paths[i]);
}

static void test_gating(void)
{
    ch_timeline_collect(false);
    ch_ranges_mark(range("", "unseen"));
    ch_ranges_end(ch_ranges_start(range("", "unseen")));
    uint64_t id = ch_ranges_start(range("", "across"));
    ch_timeline_collect(true);
    ch_timeline_collect(false);
    ch_ranges_end(id);
    ch_store_flush();
    recorded_load();
    tap_ok(recorded_range("across")->end_ns && !recorded_range("unseen")->end_ns,
           "a range is kept if collection was on during it");
}

/* Ends the work, and gives the last kernel of the timeline. */
static struct ch_record_kernel last_kernel(void)
{
    finish_work();
    ch_store_flush();
    recorded_load();
    return *(const struct ch_record_kernel *)recorded_at(CH_RECORD_KERNEL,
                                                         recorded_count(CH_RECORD_KERNEL) - 1);
}

static void test_parents(void)
{
    static char cubin[4 << 20];
    char path[4096];
    const char *top = getenv("TOP_BUILDDIR");
    snprintf(path, sizeof path, "%s/tests/gpu/children.cubin", top ? top : ".");
    FILE *file = fopen(path, "rb");
    tap_require(file);
    ch_cubins_add(NULL, 1, cubin, fread(cubin, 1, sizeof cubin, file));
    fclose(file);
    launch("parent", 1);
    tap_ok(last_kernel().flags & CH_KERNEL_IS_PARENT,
           "a kernel that launches from a function is marked");
    tap_ok(ch_traits_of("graph_parent").is_parent, "so is one that launches a graph");
    tap_ok(!ch_traits_of("child").is_parent, "but not another of their module");
}

static uint64_t count_cycles(void)
{
    return 3 * ch_now_ns() + 77000000000000;
}

static uint64_t count_from_1980(void)
{
    return ch_now_ns() + 315532800000000000;
}

static void expect_times(CUpti_TimestampCallbackFunc clock, const char *what)
{
    enum { SLACK_NS = 100000 };
    uint64_t before = ch_now_ns();
    CUpti_ActivityKernel9 *kernel = launch(what, 0);
    kernel->start = clock();
    uint64_t started = ch_now_ns();
    usleep(5000);
    uint64_t ending = ch_now_ns();
    kernel->end = clock();
    uint64_t after = ch_now_ns();
    struct ch_gpu_span span = last_kernel().span;
    tap_ok(span.start_ns + SLACK_NS > before && span.start_ns < started + SLACK_NS &&
               span.end_ns + SLACK_NS > ending && span.end_ns < after + SLACK_NS,
           "times are ours: %s", what);
}

static void test_clocks(void)
{
    CUpti_TimestampCallbackFunc ours = cupti_clock;
    tap_ok(ours != read_date, "CUPTI's own clock is replaced");
    cupti_clock = count_cycles;
    expect_times(count_cycles, "under the program's clock, of another rate");
    expect_times(ours, "in a record from before that");
    cupti_clock = count_from_1980;
    expect_times(count_from_1980, "under its second clock");
    uint64_t dropped = recorded_dropped();
    launch("of neither clock", 5);
    last_kernel();
    tap_equal(recorded_dropped(), dropped + 1, "times that fit no clock are not shown");
    tap_ok(ch_buffers_register(&ch_decoder) == CH_OK && cupti_clock == count_from_1980,
           "a program that had a clock first keeps it");
}

int main(void)
{
    static const struct ch_parts no_methods;
    ch_engine.parts = &no_methods;
    ch_activity = (struct ch_activity){.cuptiActivityRegisterCallbacks = register_buffers,
                                       .cuptiActivityRegisterTimestampCallback = register_clock,
                                       .cuptiGetTimestamp = get_timestamp,
                                       .cuptiActivityGetNextRecord = next_record,
                                       .cuptiActivityGetNumDroppedRecords = take_dropped,
                                       .cuptiActivityEnable = enable,
                                       .cuptiActivityDisable = disable};
    (void)ch_cupti_load(); /* only for its version */
    tap_require(ch_store_open(recorded_folder()) == CH_OK && ch_origins_prepare() == CH_OK &&
                ch_buffers_register(&ch_decoder) == CH_OK &&
                ch_accounts_open(&set, events, EVENT_COUNT) == CH_OK);
    ch_origins_add_own_stream(OWN_STREAM);
    test_kernels();
    test_transfers();
    test_timeline();
    test_graphs();
    test_losses();
    test_owners();
    test_modes();
    test_scopes();
    test_gating();
    test_parents();
    test_clocks();
    tap_ok(ch_activity_check_version(130202) == CH_OK &&
               ch_activity_check_version(140000) == CH_ENOSUPPORT,
           "the records of a later major version are refused");
    return tap_done();
}
