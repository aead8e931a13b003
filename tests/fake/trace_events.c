/* The trace events of a set: exact, or marked as having no value, and never a hang. */
#include "fake/traced.h"

#include "base/clock.h"
#include "front/set.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static CUdeviceptr x;

/* In most cases the variant is how many passes the counters beside the trace events take. */
static struct ch_set *begin(int passes)
{
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    return start_tracing(passes);
}

#define expect_kernels(set, count, ns)                                                             \
    do {                                                                                           \
        struct traced traced_ = read_traced(set);                                                  \
        expect_equal(traced_.kernels, count);                                                      \
        expect_equal(traced_.kernel_ns, ns);                                                       \
    } while (0)

static void known_values(int passes)
{
    enum { LAUNCHES = 100 }; /* several buffers */
    struct ch_set *set = begin(passes);
    CUdeviceptr y = allocate_zeroed(BYTES);
    void *pinned = allocate_pinned(BYTES);
    increment(x, LAUNCHES);
    OK(cuMemcpyHtoDAsync(y, pinned, 300, NULL));
    OK(cuMemcpyDtoDAsync(y, x, 20, NULL));
    OK(cuMemsetD32Async(y, 1, 10, NULL));
    expect_equal(try_to_launch(NULL, NULL, (struct arguments){0}), CUDA_ERROR_INVALID_HANDLE);
    struct traced traced = read_traced(set);
    expect_equal(traced.kernels, LAUNCHES);
    expect_equal(traced.kernel_ns, work_of_increments(LAUNCHES));
    expect_equal(traced.work, passes ? work_of_increments(LAUNCHES) : 0);
    expect_equal(traced.copies, 2);
    expect_equal(traced.copy_bytes, 320);
    expect_equal(traced.copy_ns, 320);
    expect_equal(traced.bytes_to_device, 300);
    expect_equal(traced.fill_bytes, BYTES + 40);
    expect_words(x, LAUNCHES);
    expect_silence();
}

static void reset_and_restart(int passes)
{
    struct ch_set *set = begin(passes);
    increment(x, 2);
    ENGINE_OK(ch_set_reset(set));
    increment(x, 1);
    expect_kernels(set, 1, 502);
    increment(x, 1);
    ENGINE_OK(ch_set_stop(set));
    expect_equal(fake_usage().traced_kinds, 0);
    increment(x, 1);
    ENGINE_OK(ch_set_start(set));
    increment(x, 1);
    expect_kernels(set, 1, 505);
}

static void own_work_before_a_reset(int passes)
{
    struct ch_set *set = begin(passes);
    for (int i = 0; i < 20; i++) {
        read_traced(set);
        if (i % 2)
            increment(x, 1);
        else
            OK(cuMemsetD8Async(x, 0, BYTES, NULL));
        ENGINE_OK(ch_set_reset(set));
        struct traced traced = read_traced(set);
        expect_equal(traced.kernels + traced.kernel_ns + traced.fill_bytes + traced.unmeasured, 0);
    }
    expect_silence();
}

static void read_during_capture(int passes)
{
    struct ch_set *set = begin(passes);
    CUstream stream = make_stream();
    CUgraph graph;
    increment(x, 1);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, stream, x, 0);
    expect_kernels(set, 1, 500);
    OK(cuStreamEndCapture(stream, &graph));
}

static void launch_twice(void)
{
    increment(x, 2);
}

static void count_own_launch(void)
{
    struct ch_set *set = start_tracing(0);
    increment(x, 1);
    expect_kernels(set, 1, 502);
    ch_set_destroy(set);
}

static void whose_work(int passes)
{
    struct ch_set *set = begin(passes);
    run_in_thread(launch_twice);
    run_in_thread(count_own_launch);
    expect_kernels(set, 2, 500 + 501);
}

static void each_device(int unused)
{
    static const char *const names[] = {"trace.kernel_count:device=0", "trace.kernel_ns:device=1"};
    int64_t values[CH_COUNT_OF(names)];
    (void)unused;
    fake_machine.devices = 2;
    start_program(EARLY);
    struct ch_set *set = start_events(names, CH_COUNT_OF(names));
    increment(allocate_zeroed(BYTES), 3);
    use_device(1);
    increment(allocate_zeroed(BYTES), 2);
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(values[0], 3);
    expect_equal(values[1], 500 + 501);
}

static void lost_records(int is_admitted)
{
    struct ch_set *set = begin(0);
    fake_lose_records(1, is_admitted);
    increment(x, 3);
    expect_kernels(set, is_admitted ? CH_NO_VALUE : 3, CH_NO_VALUE);
    expect_message("some of CUPTI's records were lost");
    ENGINE_OK(ch_set_reset(set));
    increment(x, 1);
    expect_kernels(set, 1, 503);
}

static void no_memory_for_a_buffer(int unused)
{
    (void)unused;
    struct ch_set *set = begin(0);
    increment(x, 1);
    expect_kernels(set, 1, 500);
    fake_fail_function("malloc");
    OK(cuMemsetD8Async(x, 0, BYTES, NULL));
    fake_fail_function(NULL);
    expect_equal(read_traced(set).fill_bytes, CH_NO_VALUE);
}

enum pending { EXCLUDED_KERNEL, EXCLUDED_IN_GRAPH, HOST_FUNCTION, LONG_KERNEL };

static void queue_pending(enum pending pending)
{
    CUstream stream = make_stream();
    CUgraph graph;
    if (pending == EXCLUDED_IN_GRAPH)
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    if (pending == HOST_FUNCTION)
        OK(cuLaunchHostFunc(stream, fake_wait_for_gate, &gate));
    launch(pending <= EXCLUDED_IN_GRAPH ? kernels.nccl : kernels.spin, stream, x, 0);
    if (pending == EXCLUDED_IN_GRAPH) {
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphLaunch(instantiate(graph), stream));
    }
}

/* Where the timeout is not what ends the wait, it is longer than a case may take. */
static void work_that_does_not_end(int pending)
{
    set_setting("TIMEOUT_MS", pending == LONG_KERNEL ? "100" : "1000000");
    struct ch_set *set = begin(0);
    queue_pending(pending);
    for (int read = 0; read < 2; read++)
        expect_kernels(set, pending == EXCLUDED_IN_GRAPH ? CH_NO_VALUE : 1, CH_NO_VALUE);
    expect_message("has not ended");
    gate = 1;
    OK(cuCtxSynchronize());
    expect_kernels(set, 1, 500);
}

static void kernel_that_faults(int unused)
{
    (void)unused;
    set_setting("TIMEOUT_MS", "1000000");
    struct ch_set *set = begin(0);
    increment(0, 1);
    expect_kernels(set, 1, CH_NO_VALUE);
}

static void tracing_is_refused(int unused)
{
    (void)unused;
    struct ch_set *set = begin(0);
    ENGINE_OK(ch_set_stop(set));
    fake_fail_function("cuptiActivityEnable");
    expect_equal(ch_set_start(set), CH_EVENDOR);
    expect(strstr(ch_error_text(), "cuptiActivityEnable"));
    fake_fail_function(NULL);
    ENGINE_OK(ch_set_start(set));
    increment(x, 1);
    expect_kernels(set, 1, 500);
}

static int64_t unit_body(const void *unused)
{
    (void)unused;
    return book(1);
}

enum { UNITS = 300 };
static CUfunction unit;
static atomic_bool has_launched_all;

static void *launch_units(void *unused)
{
    use_device(0);
    for (int i = 0; i < UNITS; i++) {
        launch(unit, NULL, x, 0);
        usleep(i % 8 * 20);
    }
    has_launched_all = true;
    return unused;
}

/* Each kernel lasts one nanosecond, so both trace events count kernels. */
static void accumulate_beside_a_thread(int passes)
{
    struct ch_set *set = begin(passes);
    struct traced sum = {0};
    pthread_t thread;
    unit = make_kernel("unit", unit_body);
    expect_equal(pthread_create(&thread, NULL, launch_units, NULL), 0);
    for (bool is_last = false, is_late = false; !is_last; is_late = !is_late) {
        is_last = has_launched_all;
        struct traced traced = read_traced(set);
        if (is_late)
            usleep(300);
        ENGINE_OK(ch_set_reset(set));
        expect(traced.kernels >= 0 && traced.kernel_ns >= 0);
        sum.kernels += traced.kernels;
        sum.kernel_ns += traced.kernel_ns;
        sum.unmeasured += traced.unmeasured;
    }
    pthread_join(thread, NULL);
    sum.unmeasured += read_traced(set).unmeasured;
    expect(sum.kernels <= UNITS && sum.kernel_ns <= UNITS);
    expect_equal(CH_MIN(sum.kernels + sum.unmeasured, UNITS), UNITS);
    expect_equal(CH_MIN(sum.kernel_ns + sum.unmeasured, UNITS), UNITS);
}

static void launches_between_read_and_reset(int passes)
{
    struct ch_set *set = begin(passes);
    increment(x, 1);
    expect_kernels(set, 1, 500);
    run_in_thread(launch_twice);
    ENGINE_OK(ch_set_reset(set));
    struct traced traced = read_traced(set);
    expect_equal(traced.kernels + traced.unmeasured, 2);
    expect_equal(traced.kernel_ns, traced.unmeasured ? 0 : 501 + 502);
}

/* No test can be sure of winning the race, so it says when the read was. */
static void launches_before_a_prompt_reset(int passes)
{
    struct ch_set *set = begin(passes);
    read_traced(set);
    run_in_thread(launch_twice);
    set->last_read.ns = ch_now_ns();
    ENGINE_OK(ch_set_reset(set));
    struct traced traced = read_traced(set);
    expect_equal(traced.kernels + traced.unmeasured, 2);
}

static void wait_in_the_launch(const char *function, bool has_acted)
{
    static bool has_waited;
    if (!has_acted || strcmp(function, "cuLaunchKernel") != 0 || has_waited)
        return;
    has_waited = true;
    gate = 1;
    while (gate)
        usleep(100);
}

static void *launch_once(void *unused)
{
    use_device(0);
    increment(x, 1);
    return unused;
}

/* The launch is queued before the read, and its call returns after the reset. */
static void launch_across_read_and_reset(int is_late)
{
    pthread_t thread;
    struct ch_set *set = begin(0);
    fake_machine.delay = wait_in_the_launch;
    expect_equal(pthread_create(&thread, NULL, launch_once, NULL), 0);
    while (!gate)
        usleep(100);
    struct traced before = read_traced(set);
    if (is_late) {
        run_in_thread(launch_twice);
        usleep(1000);
    }
    ENGINE_OK(ch_set_reset(set));
    gate = 0;
    pthread_join(thread, NULL);
    struct traced after = read_traced(set);
    expect_equal(before.kernels + after.kernels + after.unmeasured, is_late ? 3 : 1);
}

int main(int argc, char **argv)
{
    static const struct named_case beside_counters[] = {
        {known_values, "kernels, copies and fills, and none of our own"},
        {reset_and_restart, "a reset or a stop drops records that are still to come"},
        {own_work_before_a_reset, "a reset drops what its own thread has queued since the read"},
        {read_during_capture, "a read during a capture"},
        {whose_work, "work goes to its thread's set, or else the oldest"},
        {launches_between_read_and_reset,
         "launches between a read and a reset count or are marked"},
        {launches_before_a_prompt_reset, "and never both"},
        {accumulate_beside_a_thread, "accumulating beside a thread loses nothing unmarked"},
    };
    static const char *const pendings[] = {"an excluded kernel", "a graph with an excluded kernel",
                                           "a host function", "a kernel past the timeout"};
    cases_begin(argc, argv);
    for (size_t i = 0; i < CH_COUNT_OF(beside_counters); i++)
        for (int passes = 0; passes <= 2; passes++)
            run_case(beside_counters[i].body, passes, "%s, with %d passes", beside_counters[i].name,
                     passes);
    run_case(launch_across_read_and_reset, false, "a launch across a read and a reset");
    run_case(launch_across_read_and_reset, true,
             "and one across a late reset, beside two that have returned");
    run_case(each_device, 0, "an event of one device");
    run_case(lost_records, true, "dropped records leave no value until a reset");
    run_case(lost_records, false, "so does a kernel's record that never comes");
    run_case(no_memory_for_a_buffer, 0, "and one for which there was no buffer");
    for (int pending = 0; pending <= LONG_KERNEL; pending++)
        run_case(work_that_does_not_end, pending, "a read gives up on %s", pendings[pending]);
    run_case(kernel_that_faults, 0, "a read gives up after a fault");
    run_case(tracing_is_refused, 0, "a start fails if CUPTI refuses to trace");
    return cases_end();
}
