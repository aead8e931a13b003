/* Which launches may share a range, a pass or a window, and what is never waited for. */
#include "fake/rules.h"

#include "engine/gate.h"

#include <cupti.h>
#include <string.h>
#include <unistd.h>

#define PATCHED "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"

/* A case that waits for the long timeout is killed. */
static struct ch_set *begin_impatient(enum counting counting)
{
    set_setting("WAIT_MS", "30");
    alarm(20);
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    return start_counting(counting);
}

static void cupti_goes_wrong(int variant)
{
    static const char *const messages[] = {[FAKE_DROPS_A_RANGE] = "fewer ranges",
                                           [FAKE_LOSES_A_RANGE] = "fewer ranges",
                                           [FAKE_WANTS_ANOTHER_PASS] = "more passes"};
    struct ch_set *set = begin_impatient(COUNTING(variant));
    fake_machine.mishap = variant / COUNTINGS;
    increment(x, 2);
    expect_counts(set, 0, 0, 2);
    expect_equal(count_messages(messages[fake_machine.mishap]), 1);
    fake_machine.mishap = FAKE_NO_MISHAP;
    increment(x, 1);
    expect_counts(set, 1, 502, 2);
}

/* With flushes, each kernel takes two ranges. */
static void more_ranges_than_fit(int unused)
{
    (void)unused;
    set_setting("CACHE", "flush");
    struct ch_set *set = begin(EARLY);
    increment(x, 1);
    int64_t round = read_set(set).passes;
    increment(x, 400);
    expect_exact(set);
    expect_equal(read_set(set).passes, (1 + 2) * round);
}

static void graph_under_a_patching_metric(int unused)
{
    static const char *const names[] = {PATCHED, "replay_passes"};
    int64_t values[CH_COUNT_OF(names)];
    (void)unused;
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_events(names, CH_COUNT_OF(names));
    increment_by_graph(x, 2, 1);
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(values[0], 500 + 501);
    expect_equal(values[1], 1);
    launch(kernels.spin, NULL, x, 0); /* patched, it would run alone */
    gate = 1;
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(values[1], 2);
}

static void timed_events_bring_replay(int unused)
{
    CUevent event;
    (void)unused;
    struct ch_set *set = begin_impatient(LIVE_TIMED);
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, NULL));
    increment(x, 1);
    expect_exact(set);
    expect_equal(read_set(set).passes, 1);
}

static void waiting_kernel_with_no_safe_way(int unused)
{
    (void)unused;
    struct ch_set *set = begin_impatient(LIVE_TIMED);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, x));
    launch(kernels.spin, NULL, x, 0);
    gate = 1;
    expect_counts(set, 0, 0, 1);
    expect_message("would hang it");
}

/* A graph with a host node is counted as a whole, in a range that is pushed. */
static CUgraphExec make_blocking_graph(void)
{
    CUstream stream = make_stream();
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuLaunchHostFunc(stream, fake_wait_for_gate, &gate));
    launch(kernels.increment, stream, x, 0);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

static void kernel_ranges_and_a_whole_graph(int unused)
{
    (void)unused;
    struct ch_set *set = begin_impatient(LIVE_TIMED);
    CUgraphExec exec = make_blocking_graph();
    gate = 1;
    increment(x, 1);
    OK(cuGraphLaunch(exec, NULL));
    increment(x, 1);
    struct reading reading = read_set(set);
    expect_equal(reading.work, work_of_increments(3));
    expect_equal(reading.time, work_of_increments(3) + FAKE_GAP);
}

static void stall_is_remembered(int variant)
{
    bool is_graph = variant / COUNTINGS;
    struct ch_set *set = begin_impatient(COUNTING(variant));
    CUgraphExec exec = make_blocking_graph();
    CUdeviceptr y = allocate_zeroed(BYTES);
    CUstream side = make_stream();
    for (int round = 1; round <= 2; round++) {
        gate = 0;
        if (is_graph)
            OK(cuGraphLaunch(exec, NULL));
        else
            launch(kernels.spin, NULL, x, 0);
        expect_counts(set, 0, 0, 2 * round - 1);
        launch(kernels.increment, side, y, 0);
        expect_counts(set, 0, 0, 2 * round);
        gate = 1;
        OK(cuCtxSynchronize());
        set_setting("WAIT_MS", "1000000");
    }
}

static void kernel_waits_since_before_the_start(int attach)
{
    set_setting("WAIT_MS", "30");
    alarm(20);
    start_program(attach);
    x = allocate_zeroed(BYTES);
    launch(kernels.spin, make_stream(), x, 0);
    struct ch_set *set = start_counting(LIVE);
    launch(kernels.increment, make_stream(), x, 0);
    expect_counts(set, 0, 0, 1);
    gate = 1;
}

static void value_wait_since_before_the_start(int counting)
{
    static const struct fake_image image = {.kernels = {KERNEL("plain", increment_body)}};
    alarm(20);
    ENGINE_OK(ch_library_attach());
    OK(cuInit(0)); /* without the common kernels, some of which can wait */
    use_device(0);
    x = allocate_zeroed(BYTES);
    uint32_t *flag = allocate_pinned(sizeof *flag);
    OK(cuStreamWaitValue32(NULL, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    struct ch_set *set = start_counting(counting);
    launch(load_kernel(&image, "plain"), NULL, x, 0);
    *flag = 1;
    expect_counts(set, 0, 0, 1);
}

enum lost_place { NO_EVENT_FOR_A_WAITER, NO_EVENT_FOR_A_BLOCKER, STREAM_IS_REUSED };

static void pending_work_is_not_forgotten(int how)
{
    struct ch_set *set = begin_impatient(LIVE);
    CUstream stream = make_stream(), side = make_stream();
    increment(x, 1);
    expect_exact(set);
    fake_fail_function(how == STREAM_IS_REUSED ? NULL : "cuEventRecord");
    launch(how == NO_EVENT_FOR_A_WAITER ? kernels.spin : kernels.nccl, stream, x, 0);
    fake_fail_function(NULL);
    if (how == STREAM_IS_REUSED) {
        OK(cuStreamDestroy(stream));
        expect(make_stream() == stream);
        static atomic_int is_open = 1;
        OK(cuLaunchHostFunc(stream, fake_wait_for_gate, &is_open));
        fake_let_time_pass();
    }
    read_set(set);
    launch(kernels.increment, side, x, 0);
    expect_counts(set, 1, 500, 2);
    gate = 1;
    OK(cuCtxSynchronize());
}

/* The other GPU stands for the process that records the event. */
static void event_of_another_process(int is_opened)
{
    CUevent event;
    CUcontext context;
    fake_machine.devices = 2;
    struct ch_set *set = begin_impatient(LIVE);
    OK(cuCtxGetCurrent(&context));
    increment(x, 1);
    expect_exact(set);
    set_setting("WAIT_MS", "1000000");
    use_device(1);
    OK(cuEventCreate(&event, 0));
    OK(cuLaunchHostFunc(NULL, fake_wait_for_gate, &gate));
    OK(cuEventRecord(event, NULL));
    OK(cuCtxSetCurrent(context));
    if (is_opened)
        fake_report_call("cuIpcOpenEventHandle", &(cuIpcOpenEventHandle_params){.phEvent = &event},
                         NULL);
    else
        fake_report_call("cuIpcGetEventHandle", &(cuIpcGetEventHandle_params){.event = event},
                         NULL);
    OK(cuStreamWaitEvent(NULL, event, 0));
    increment(x, 1);
    expect_counts(set, 1, 500, 1);
    gate = 1;
}

/* The driver would block the launch that fills the queue. One handle names each thread's stream. */
static void launches_behind_a_waiting_kernel(int variant)
{
    bool is_per_thread = variant / COUNTINGS;
    struct ch_set *set = begin_impatient(COUNTING(variant));
    CUstream stream = is_per_thread ? CU_STREAM_PER_THREAD : make_stream();
    int launches = is_per_thread ? 1 : 210;
    launch(kernels.spin, stream, x, 0);
    for (int i = 0; i < launches; i++)
        launch(kernels.increment, stream, x, 0);
    gate = 1;
    expect_counts(set, 0, 0, 1 + launches);
}

static void graph_waits_for_a_value(int counting)
{
    CUgraph graph;
    CUgraphExec exec;
    struct ch_set *set = begin_impatient(counting);
    uint32_t *flag = allocate_pinned(sizeof *flag);
    CUstream stream = make_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuStreamWaitValue32(stream, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    launch(kernels.increment, stream, x, 0);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    increment(x, 1);
    expect_exact(set);
    OK(cuGraphLaunch(exec, stream));
    read_set(set);
    increment(x, 1);
    expect_counts(set, 1, 500, 2);
    *flag = 1;
}

/* What it writes would be missing from the replay of the launches after it. */
static void graph_that_cannot_be_replayed_in_a_window(int unused)
{
    CUgraph graph;
    CUgraphExec exec;
    CUgraphNode node;
    (void)unused;
    struct ch_set *set = begin_impatient(REPLAYED);
    CUstream stream = make_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, stream, x, 0);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0,
                              &(CUDA_MEM_ALLOC_NODE_PARAMS){.bytesize = BYTES}));
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    launch(kernels.increment, stream, x, 0);
    OK(cuGraphLaunch(exec, stream));
    launch(kernels.increment, stream, x, 0);
    expect_counts(set, 2, 500 + 502, 1);
}

static void idle_program_has_not_stalled(int unused)
{
    (void)unused;
    struct ch_set *set = begin_impatient(REPLAYED);
    increment(x, 1);
    set_setting("TIMEOUT_MS", "300");
    expect_exact(set);
    usleep(700000);
    expect_silence();
}

static void capture_older_than_the_attach(int counting)
{
    CUgraph graph;
    start_program(LATE);
    x = allocate_zeroed(BYTES);
    CUstream captured = make_stream(), side = make_stream();
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    struct ch_set *set = start_counting(counting);
    launch(kernels.increment, captured, x, 0);
    launch(kernels.increment, side, x, 0);
    OK(cuStreamEndCapture(captured, &graph));
    expect_counts(set, 0, 0, 1);
}

static void launch_that_cannot_be_described(int counting)
{
    struct ch_set *set = begin_impatient(counting);
    increment(x, 1);
    fake_fail_function("cuStreamGetAttribute");
    increment(x, 1);
    fake_fail_function(NULL);
    increment(x, 1);
    expect_counts(set, 2, 500 + 502, 1);
}

static void *count_other_events(void *context)
{
    static const char *const names[] = {"dram__bytes_write.sum"};
    OK(cuCtxSetCurrent(context));
    struct ch_set *set = start_events(names, 1);
    increment(x, 1);
    expect_equal(read_set(set).work, 501);
    ch_set_destroy(set);
    return NULL;
}

static void live_sets_take_turns(int unused)
{
    pthread_t thread;
    CUcontext context;
    (void)unused;
    struct ch_set *set = begin_impatient(LIVE);
    OK(cuCtxGetCurrent(&context));
    increment(x, 1);
    expect_equal(pthread_create(&thread, NULL, count_other_events, context), 0);
    pthread_join(thread, NULL);
    expect_counts(set, 1, 500, 0);
}

static void graph_has_no_gaps_in_its_time(int unused)
{
    (void)unused;
    struct ch_set *set = begin_impatient(LIVE_TIMED);
    increment_by_graph(x, 2, 1);
    expect_exact(set);
}

static void kernel_waits_between_two_starts(int counting)
{
    struct ch_set *set = begin_impatient(counting);
    increment(x, 1);
    ENGINE_OK(ch_set_stop(set));
    launch(kernels.spin, make_stream(), x, 0);
    ENGINE_OK(ch_set_start(set));
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
    gate = 1;
}

static void unseen_graph_may_wait(int counting)
{
    set_setting("WAIT_MS", "30");
    alarm(20);
    start_program(LATE);
    x = allocate_zeroed(BYTES);
    CUgraphExec exec = make_blocking_graph();
    struct ch_set *set = start_counting(counting);
    OK(cuCtxSynchronize());
    increment(x, 1);
    expect_exact(set);
    OK(cuGraphLaunch(exec, NULL));
    read_set(set);
    increment(x, 1);
    expect_counts(set, 1, 500, 2);
    gate = 1;
}

static void full_window_takes_no_more(int unused)
{
    (void)unused;
    set_setting("WINDOW", "1");
    struct ch_set *set = begin_impatient(REPLAYED);
    increment(x, 1);
    int64_t round = read_set(set).passes;
    gate = 1;
    launch(kernels.spin, NULL, x, 0);
    increment(x, 1);
    expect_exact(set);
    expect_equal(read_set(set).passes, (1 + 2) * round);
}

static void stream_is_destroyed_in_a_capture(int counting)
{
    struct ch_set *set = begin_impatient(counting);
    CUstream stream = make_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuStreamDestroy(stream));
    increment(x, 1);
    expect_exact(set);
}

static void copy_beside_a_waiter_and_a_capture(int unused)
{
    CUgraph graph;
    (void)unused;
    struct ch_set *set = begin_impatient(LIVE);
    CUstream stream = make_stream(), captured = make_stream();
    CUdeviceptr y = allocate_zeroed(BYTES);
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.spin, stream, x, 0);
    expect_words(y, 0);
    OK(cuStreamEndCapture(captured, &graph));
    gate = 1;
    expect_counts(set, 0, 0, 1);
}

static void start_during_a_capture(int counting)
{
    CUgraph graph;
    start_program(EARLY);
    CUstream stream = make_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    struct ch_set *set = start_counting(counting);
    OK(cuStreamEndCapture(stream, &graph));
    increment(allocate_zeroed(BYTES), 1);
    expect_exact(set);
}

static void refusal_is_remembered(int counting)
{
    struct ch_set *set = begin_impatient(counting);
    increment(x, 1);
    expect_exact(set);
    fake_machine.counters_held = true;
    increment(x, 1);
    expect_counts(set, 1, 500, 1);
    fake_machine.counters_held = false;
    increment(x, 1);
    expect_counts(set, 1, 500, 2);
}

static atomic_bool is_inside;

static void stay_inside(const char *function, bool has_acted)
{
    if (has_acted || strcmp(function, "cuMemcpyHtoD_v2") != 0)
        return;
    is_inside = true;
    while (!gate)
        usleep(100);
}

static void *upload(void *unused)
{
    use_device(0);
    store_pointer(x, 0);
    return unused;
}

/* The copy could land in the middle of a replay. */
static void call_that_does_not_return(int counting)
{
    pthread_t thread;
    set_setting("TIMEOUT_MS", "50");
    struct ch_set *set = begin_impatient(counting);
    fake_machine.delay = stay_inside;
    expect_equal(pthread_create(&thread, NULL, upload, NULL), 0);
    while (!is_inside)
        usleep(100);
    increment(x, 1);
    gate = 1;
    pthread_join(thread, NULL);
    expect_counts(set, 0, 0, 1);
    expect_message("did not return in time");
}

static void shut_down_in_the_launch(const char *function, bool has_acted)
{
    if (has_acted && !strcmp(function, "cuLaunchKernel"))
        fake_shut_down_cupti();
}

static void cupti_shuts_down_in_a_launch(int counting)
{
    begin_impatient(counting);
    fake_machine.delay = shut_down_in_the_launch;
    increment(x, 1);
    expect(!ch_gate_is_mine());
    expect_words(x, 1);
    end_case_attached();
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {more_ranges_than_fit, "a window with more ranges than fit takes two rounds"},
        {graph_under_a_patching_metric, "a sass metric replays graphs and kernels that may wait"},
        {timed_events_bring_replay, "a program that times events gets no range inside a launch"},
        {waiting_kernel_with_no_safe_way, "a kernel that may wait is never run alone"},
        {kernel_ranges_and_a_whole_graph, "a whole graph between kernels with ranges"},
        {graph_that_cannot_be_replayed_in_a_window, "a graph that allocates ends the window"},
        {idle_program_has_not_stalled, "a replay that has ended is not reported as stalled"},
        {live_sets_take_turns, "two threads' live sets with other events take turns"},
        {graph_has_no_gaps_in_its_time, "a graph's time in one pass is that of its kernels"},
        {full_window_takes_no_more, "a full window that was left open takes no more"},
        {copy_beside_a_waiter_and_a_capture, "a copy beside a waiting kernel spoils no capture"},
    };
    static const struct named_case each_counting[] = {
        {stall_is_remembered, "a kernel that has stalled is not waited for again"},
        {launches_behind_a_waiting_kernel, "few launches queue behind a waiting kernel"},
        {value_wait_since_before_the_start, "a stream has waited since before the start"},
        {graph_waits_for_a_value, "a graph that waits for a value is not waited for"},
        {capture_older_than_the_attach, "a capture that is older than the attach is found"},
        {launch_that_cannot_be_described, "a launch that cannot be described is in no value"},
        {kernel_waits_between_two_starts, "a kernel has waited since a stop"},
        {unseen_graph_may_wait, "a graph that is older than the attach may wait"},
        {stream_is_destroyed_in_a_capture, "a capture ends with its stream"},
        {start_during_a_capture, "a first start during a capture"},
        {refusal_is_remembered, "refused counters are not asked for again at once"},
        {call_that_does_not_return, "nothing is counted beside a call that does not return"},
        {cupti_shuts_down_in_a_launch, "the lock is given up if CUPTI shuts down in a launch"},
    };
    static const char *const mishaps[] = {"", "drops a range", "loses a range",
                                          "wants another pass"};
    cases_begin(argc, argv);
    run_each(cases, CH_COUNT_OF(cases));
    run_each_counting(each_counting, CH_COUNT_OF(each_counting));
    run_case(stall_is_remembered, COUNTINGS + LIVE, "nor is a graph that has");
    run_case(stall_is_remembered, COUNTINGS + REPLAYED, "nor one that cannot be counted");
    run_each_attach(&(struct named_case){kernel_waits_since_before_the_start,
                                         "a kernel has waited since before the start"},
                    1);
    for (int i = COUNTINGS; i < (int)CH_COUNT_OF(mishaps) * COUNTINGS; i++)
        run_case(cupti_goes_wrong, i, "CUPTI %s: %s", mishaps[i / COUNTINGS],
                 counting_names[COUNTING(i)]);
    run_case(pending_work_is_not_forgotten, NO_EVENT_FOR_A_WAITER,
             "a waiting kernel with no event");
    run_case(pending_work_is_not_forgotten, NO_EVENT_FOR_A_BLOCKER, "an excluded one with none");
    run_case(pending_work_is_not_forgotten, STREAM_IS_REUSED,
             "one whose stream's handle is reused");
    run_case(event_of_another_process, false, "an exported event is not waited for");
    run_case(event_of_another_process, true, "nor is an imported one");
    run_case(launches_behind_a_waiting_kernel, COUNTINGS + REPLAYED,
             "no launch is recorded behind a waiting kernel in a thread's own stream");
    return cases_end();
}
