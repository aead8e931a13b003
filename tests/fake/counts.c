/* Exact values and unchanged results, in each way of counting. */
#include "fake/counting.h"
#include "fake/program.h"

#include "hook/subscriber.h"

#include <stdio.h>
#include <string.h>

static struct ch_set *begin(int variant, CUdeviceptr *x)
{
    start_program(ATTACH(variant));
    *x = allocate_zeroed(BYTES);
    return start_counting(COUNTING(variant));
}

static void seven_launches(int variant)
{
    CUdeviceptr x;
    struct ch_set *set = begin(variant, &x);
    increment(x, 7);
    expect_counts(set, 7, 7 * 500 + 21, 0);
    expect_words(x, 7);
    expect_silence();

    bool is_replayed = COUNTING(variant) >= REPLAYED;
    struct fake_usage usage = fake_usage();
    expect_equal(usage.passes > 1, is_replayed);
    uint64_t replays = is_replayed ? usage.passes - (ATTACH(variant) == LATE) /* watched */ : 0;
    expect_equal(read_set(set).passes, replays);
    expect_equal(usage.replayed_kernels, 7 * replays);
    expect_equal(usage.checkpoints_saved > 0, is_replayed && ATTACH(variant) == LATE);
    expect_equal(usage.bytes_saved > 0, is_replayed && ATTACH(variant) == EARLY);
}

static void life_cycle(int variant)
{
    CUdeviceptr x;
    struct ch_set *set = begin(variant, &x);
    expect_counts(set, 0, 0, 0);
    increment(x, 2);
    expect_counts(set, 2, 500 + 501, 0);
    increment(x, 1);
    expect_counts(set, 3, 500 + 501 + 502, 0);
    increment(x, 1);
    ENGINE_OK(ch_set_reset(set));
    expect_counts(set, 0, 0, 0);
    increment(x, 1);
    expect_counts(set, 1, 504, 0);
    increment(x, 1);
    ENGINE_OK(ch_set_stop(set));
    increment(x, 1);
    ENGINE_OK(ch_set_start(set));
    increment(x, 1);
    expect_counts(set, 1, 507, 0);
    expect_words(x, 8);
}

static void earlier_kernels_are_left_out(int variant)
{
    start_program(ATTACH(variant));
    CUdeviceptr x = allocate_zeroed(BYTES);
    CUstream stream = make_stream();
    launch(kernels.increment, stream, x, 0);
    struct ch_set *set = start_counting(COUNTING(variant));
    launch(kernels.increment, stream, x, 0);
    expect_counts(set, 1, 501, 0);
    OK(cuCtxSynchronize());
    expect_words(x, 2);
}

static void copies_and_fills_are_left_out(int variant)
{
    CUdeviceptr x, y;
    struct ch_set *set = begin(variant, &x);
    y = allocate_zeroed(BYTES);
    increment(x, 2);
    OK(cuMemcpyDtoDAsync(y, x, BYTES, NULL));
    increment(y, 1);
    OK(cuMemsetD32Async(x, 40, WORDS, NULL));
    increment(x, 1);
    OK(cuMemcpyAsync(y, x, BYTES, NULL));
    increment(y, 1);
    OK(cuMemsetD2D16Async(x, 100, 0, 50, BYTES / 100, NULL));
    increment(x, 1);
    expect_counts(set, 6, 500 + 501 + 502 + 540 + 541 + 500, 0);
    expect_words(x, 1);
    expect_words(y, 42);
}

/* Its work tells how it was launched. */
static int64_t describe_launch(const void *arguments)
{
    const struct arguments *given = arguments;
    const struct fake_launch *how = fake_running_launch();
    uint32_t *x = fake_reach(given->x, sizeof *x);
    *x += 1;
    return book(how->grid[0] + 2 * how->grid[1] + 4 * how->grid[2] + 8 * how->block[0] +
                16 * how->block[1] + 32 * how->block[2] + how->shared_bytes + 1000 * how->cluster +
                10000 * how->is_cooperative + given->count + *x);
}

static void every_launch_call(int variant)
{
    struct arguments given = {.count = 3};
    struct ch_set *set = begin(variant, &given.x);
    CUfunction kernel = make_kernel("describe_launch", describe_launch), function;
    OK(cuKernelGetFunction(&function, (CUkernel)kernel));
    void *parameters[] = {&given.x, &given.count, &given.y};
    size_t bytes = sizeof given;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &given, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                     CU_LAUNCH_PARAM_END};
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {2, 1, 1}};
    CUlaunchConfig config = {2, 3, 4, 5, 6, 7, 64, NULL, &cluster, 1};

    OK(cuLaunchKernel(kernel, 1, 2, 3, 4, 5, 6, 128, NULL, parameters, NULL));
    given.count++;
    OK(cuLaunchKernel(function, 6, 5, 4, 3, 2, 1, 0, NULL, NULL, extra));
    given.count++;
    OK(cuLaunchKernel_ptsz(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, parameters, NULL));
    OK(cuLaunchCooperativeKernel(kernel, 2, 1, 1, 64, 1, 1, 0, NULL, parameters));
    OK(cuLaunchKernelEx(&config, kernel, parameters, NULL));
    cluster.value.clusterDim.x = 1;
    OK(cuLaunchKernelEx(&config, function, NULL, extra));
    CUdeviceptr x = given.x;
    memset(&given, 0, sizeof given);
    expect_exact(set);
    expect_equal(word_at(x), 6);
}

static void idle_reads_touch_nothing(int variant)
{
    CUdeviceptr x;
    struct ch_set *set = begin(variant, &x);
    increment(x, 3);
    expect_exact(set);
    struct fake_usage before = fake_usage();
    expect_exact(set);
    ENGINE_OK(ch_set_reset(set));
    expect_counts(set, 0, 0, 0);
    ENGINE_OK(ch_set_reset(set));
    struct fake_usage after = fake_usage();
    expect_equal(after.calls[FAKE_DRIVER_CALL], before.calls[FAKE_DRIVER_CALL]);
    expect_equal(after.calls[FAKE_CUPTI_CALL], before.calls[FAKE_CUPTI_CALL]);
}

static void stop_lets_go(int variant)
{
    CUdeviceptr x;
    struct ch_set *set = begin(variant, &x);
    increment(x, 3);
    ENGINE_OK(ch_set_stop(set));
    struct fake_usage before = fake_usage();
    expect_equal(before.held_counters, 0);
    increment(x, 3);
    expect_words(x, 6);
    expect(!memcmp(fake_usage().calls, before.calls, sizeof before.calls));
}

static bool wants_device_calls;

/* The engine wants neither of these. */
static bool wants(const struct ch_call_type *type)
{
    return wants_device_calls &&
           (!strcmp(type->name, "cuDeviceGetCount") || !strcmp(type->name, "cuDeviceGet"));
}

static void lose_interest_within_the_call(const char *function, bool has_acted)
{
    if (!has_acted || strcmp(function, "cuDeviceGetCount") != 0)
        return;
    fake_machine.delay = NULL;
    wants_device_calls = false;
    ENGINE_OK(ch_hook_refresh());
    expect(fake_callback_is_enabled("cuDeviceGetCount"));
    expect(!fake_callback_is_enabled("cuDeviceGet"));
}

static void callback_outlasts_its_call(int unused)
{
    static const struct ch_listener listener = {.wants = wants};
    (void)unused;
    int devices;
    start_program(EARLY);
    wants_device_calls = true;
    ENGINE_OK(ch_hook_listen(CH_LISTENER_SASS, &listener));
    fake_machine.delay = lose_interest_within_the_call;
    OK(cuDeviceGetCount(&devices));
    expect(!fake_machine.delay && !fake_callback_is_enabled("cuDeviceGetCount"));
    ch_hook_unlisten(CH_LISTENER_SASS);
}

static void busy_at_the_stop(int variant)
{
    CUdeviceptr x;
    struct ch_set *set = begin(variant, &x);
    increment(x, 1);
    OK(cuLaunchHostFunc(make_stream(), fake_wait_for_gate, &gate));
    ENGINE_OK(ch_set_stop(set));
    gate = 1;
    OK(cuCtxSynchronize());
    ch_set_destroy(set);
    expect_equal(fake_usage().held_counters, 0);
}

static void start_before_the_context(int counting)
{
    struct ch_set *set = start_counting((enum counting)counting);
    expect_counts(set, 0, 0, 0);
    start_program(LATE);
    CUdeviceptr x = allocate_zeroed(BYTES);
    increment(x, 7);
    expect_counts(set, 7, work_of_increments(7), 0);
    expect_words(x, 7);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static void attach_again(int counting)
{
    CUdeviceptr x;
    begin(counting, &x);
    increment(x, 2);
    expect_nothing_left();
    CUdeviceptr y = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting((enum counting)counting);
    increment(y, 2);
    increment(x, 1);
    expect_counts(set, 3, 500 + 501 + 502, 0);
    expect_words(x, 3);
    expect_words(y, 2);
}

static void one_set_after_another(int attach)
{
    start_program((enum attach)attach);
    CUdeviceptr x = allocate_zeroed(BYTES);
    for (int i = 0; i < 2 * COUNTINGS; i++) {
        struct ch_set *set = start_counting(COUNTING(i));
        increment(x, 1);
        expect_counts(set, 1, WORDS + i, 0);
        ch_set_destroy(set);
    }
}

static void ratio_of_sums(int reads_between)
{
    CUdeviceptr x;
    struct ch_set *set = begin(REPLAYED, &x);
    increment(x, 3);
    if (reads_between)
        expect_equal(read_set(set).work_per_kernel, 501000);
    expect(!try_to_launch(kernels.increment, NULL, (struct arguments){x, 20, 0}));
    expect_equal(read_set(set).work_per_kernel, (1503 + 23) * 1000 / 4);
}

static void window_size(int size)
{
    char text[16];
    snprintf(text, sizeof text, "%d", size);
    set_setting("WINDOW", text);
    CUdeviceptr x;
    struct ch_set *set = begin(REPLAYED, &x);
    increment(x, 1);
    int64_t passes = read_set(set).passes;
    uint64_t sessions = fake_usage().sessions;
    increment(x, 10);
    expect_counts(set, 11, work_of_increments(11), 0);
    expect_equal(read_set(set).passes, passes * (1 + (10 + size - 1) / size));
    expect_equal(fake_usage().sessions, sessions);
}

static void many_kernel_ranges(int counting)
{
    CUdeviceptr x;
    struct ch_set *set = begin(counting, &x);
    increment(x, 5000);
    expect_counts(set, 5000, work_of_increments(5000), 0);
}

static void one_range_on_request(int counting)
{
    set_setting("RANGES", "window");
    CUdeviceptr x;
    struct ch_set *set = begin(counting, &x);
    increment(x, 3);
    expect_equal(read_set(set).time, work_of_increments(3) + 3 * FAKE_GAP);
}

static void box_copy(int variant)
{
    CUdeviceptr x;
    struct ch_set *set = begin(variant, &x);
    CUdeviceptr y = allocate_zeroed(BYTES);
    increment(x, 2);
    OK(cuMemsetD32Async(x + 4 + 100 + 400, 30, 1, NULL));
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = x,
                          .srcXInBytes = 4,
                          .srcY = 1,
                          .srcZ = 1,
                          .srcPitch = 100,
                          .srcHeight = 4,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = y,
                          .dstPitch = 200,
                          .dstHeight = 3,
                          .WidthInBytes = 40,
                          .Height = 2,
                          .Depth = 2};
    OK(cuMemcpy3DAsync(&copy, NULL));
    launch(kernels.mix, NULL, y, x);
    expect_exact(set);
    expect_equal(word_at(y), 3 * 30 + 2);
}

static void cache_flush(int is_wanted)
{
    if (is_wanted)
        set_setting("CACHE", "flush");
    CUdeviceptr x;
    struct ch_set *set = begin(REPLAYED, &x);
    increment(x, 5);
    expect_exact(set);
    expect_equal(fake_usage().cache_flushes, is_wanted ? fake_usage().replayed_kernels : 0);
}

int main(int argc, char **argv)
{
    static const struct named_case everywhere[] = {
        {seven_launches, "seven launches"},
        {life_cycle, "read, reset, stop and start"},
        {earlier_kernels_are_left_out, "a kernel still pending at the start is left out"},
        {copies_and_fills_are_left_out, "copies and fills are left out"},
        {box_copy, "a copy of a box"},
        {every_launch_call, "every launch call"},
        {idle_reads_touch_nothing, "a read with no new launch touches nothing"},
        {busy_at_the_stop, "what a stop could not let go of goes with the set"},
        {stop_lets_go, "after a stop, a launch causes no call of ours"},
    };
    cases_begin(argc, argv);
    run_each_way(everywhere, CH_COUNT_OF(everywhere));
    for (int i = 0; i < COUNTINGS; i++) {
        run_case(start_before_the_context, i, "start before the context: %s", counting_names[i]);
        run_case(attach_again, i, "shut down and attach again: %s", counting_names[i]);
        run_case(many_kernel_ranges, i, "5,000 launches: %s", counting_names[i]);
    }
    for (int i = 0; i < ATTACHES; i++)
        run_case(one_set_after_another, i, "one set after another, %s", attach_names[i]);
    run_case(callback_outlasts_its_call, 0, "a callback stays on until its call returns");
    run_case(ratio_of_sums, false, "a ratio is that of the sums");
    run_case(ratio_of_sums, true, "a ratio is that of the sums, with a read between");
    for (int size = 1; size <= 10; size += 3)
        run_case(window_size, size, "windows of %d share one session", size);
    run_case(one_range_on_request, LIVE_TIMED, "times include the gaps on request, live");
    run_case(one_range_on_request, REPLAYED_TIMED, "times include the gaps on request, replayed");
    run_case(cache_flush, false, "caches are kept by default");
    run_case(cache_flush, true, "caches are flushed before each kernel on request");
    return cases_end();
}
