/* Estimates for launches that cannot be replayed. */
#include "fake/counting.h"
#include "fake/program.h"

#include <string.h>
#include <unistd.h>

enum { WORK, SECOND_PASS, MEASURED, UNMEASURED, ESTIMATED, TENSOR, EVENTS };
static const char *const names[EVENTS] = {
    "smsp__inst_executed.sum", "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum",
    "launches_measured",       "launches_unmeasured",
    "launches_estimated",      "flop_count_tensor_fp16"};

static CUdeviceptr shared, own;
static CUfunction steady;
static int64_t values[EVENTS];

/* Its work is its grid, so each class has its own, and the same at every launch. */
static int64_t steady_body(const void *arguments)
{
    const struct arguments *given = arguments;
    ++*(uint32_t *)fake_reach(given->x ? given->x : ~given->y, sizeof(uint32_t));
    if (given->count)
        fake_use_tensor_cores();
    return book(100 * (int64_t)fake_running_launch()->grid[0]);
}

static void launch_with(unsigned blocks, struct arguments given)
{
    void *parameters[] = {&given.x, &given.count, &given.y};
    OK(cuLaunchKernel(steady, blocks, 1, 1, 256, 1, 1, 0, NULL, parameters, NULL));
}

static void launch_on(CUdeviceptr x, unsigned blocks)
{
    launch_with(blocks, (struct arguments){.x = x});
}

static struct ch_set *begin(bool is_multiplexed, size_t events)
{
    set_setting("SHARED", "plain");
    start_program(EARLY);
    steady = make_kernel("steady", steady_body);
    own = allocate_zeroed(BYTES);
    shared = allocate_zeroed(BYTES);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared));
    struct ch_set *set = start_events(names, events);
    ENGINE_OK(ch_set_allow_estimates(set, is_multiplexed));
    return set;
}

static void expect_books(struct ch_set *set, int64_t measured, int64_t estimated,
                         int64_t unmeasured)
{
    ENGINE_OK(ch_set_read(set, values));
    fake_let_time_pass();
    expect_equal(values[MEASURED], measured);
    expect_equal(values[ESTIMATED], estimated);
    expect_equal(values[UNMEASURED], unmeasured);
    if (!unmeasured)
        expect(values[WORK] == ran.work && values[SECOND_PASS] == ran.work);
}

static void periodic(int classes)
{
    enum { STEPS = 12 };
    struct ch_set *set = begin(true, TENSOR);
    for (int step = 0; step < STEPS; step++)
        for (int class = 1; class <= classes; class ++)
            launch_on(shared, (unsigned)class);
    expect_books(set, 0, (int64_t)STEPS * classes, 0);
    expect_equal(word_at(shared), STEPS * classes);
    expect_equal(fake_usage().replayed_kernels, 0);
    expect_message("is estimated by rotation: it can reach memory that is shared");
}

static int64_t slow_body(const void *arguments)
{
    usleep(20000);
    return steady_body(arguments);
}

static void run_within_the_call(const char *function, bool has_acted)
{
    if (has_acted && !strcmp(function, "cuLaunchKernel"))
        fake_let_time_pass();
}

static void event_times(int unused)
{
    (void)unused;
    CUevent start, end;
    struct ch_set *set = begin(true, TENSOR);
    steady = make_kernel("slow", slow_body);
    fake_machine.delay = run_within_the_call;
    OK(cuEventCreate(&start, 0));
    OK(cuEventCreate(&end, 0));
    for (int i = 0; i < 8; i++) {
        float ms = 0;
        OK(cuEventRecord(start, NULL));
        launch_on(shared, 1);
        OK(cuEventRecord(end, NULL));
        OK(cuEventSynchronize(end));
        OK(cuEventElapsedTime(&ms, start, end));
        expect(ms >= 19);
    }
    expect_books(set, 0, 8, 0);
}

/* Live, CUPTI would run each kernel patched, and inside its launch call. */
static void one_pass_beside_event_times(int is_multiplexed)
{
    CUevent event;
    ENGINE_OK(ch_set_stop(begin(false, TENSOR)));
    struct ch_set *set = start_events(names + SECOND_PASS, TENSOR - SECOND_PASS);
    ENGINE_OK(ch_set_allow_estimates(set, is_multiplexed));
    launch_on(shared, 1);
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, NULL));
    for (int i = 0; i < 4; i++)
        launch_on(shared, 1);
    ENGINE_OK(ch_set_read(set, values + SECOND_PASS));
    expect_equal(values[MEASURED], 1);
    expect_equal(values[is_multiplexed ? ESTIMATED : UNMEASURED], 4);
    expect_message("the program records CUDA events that keep time");
    expect_equal(count_messages("single-pass"), 0);
    set_setting("METHOD", "live");
    launch_on(own, 2);
    ENGINE_OK(ch_set_read(set, values + SECOND_PASS));
    expect_equal(values[MEASURED], 2);
}

static void not_multiplexed(int unused)
{
    (void)unused;
    struct ch_set *set = begin(false, TENSOR);
    for (int i = 0; i < 6; i++)
        launch_on(shared, 1);
    expect_books(set, 0, 0, 6);
    expect_equal(values[WORK], 0);
}

static void too_few_launches(int unused)
{
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    launch_on(shared, 1);
    expect_books(set, 0, 0, 1);
    expect_equal(values[WORK], 0);
    expect_message("nor could it be estimated");
    launch_on(shared, 1);
    expect_books(set, 0, 1, 1);
    expect_equal(values[WORK], 100);
}

static void beside_replay(int unused)
{
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    for (int step = 0; step < 9; step++) {
        launch_on(own, 2);
        launch_on(shared, 3);
    }
    expect_books(set, 9, 9, 0);
    expect(word_at(own) == 9 && word_at(shared) == 9);
}

/* Only the hashes of a window show that it has written there. */
static void refused_at_the_close(int unused)
{
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    for (int step = 0; step < 8; step++) {
        launch_with(1, (struct arguments){.y = ~shared});
        OK(cuMemFree(allocate_zeroed(BYTES)));
    }
    expect_books(set, 0, 8, 0);
    expect_equal(word_at(shared), 8);
}

static void obstacle_goes(int unused)
{
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    launch_on(shared, 1);
    launch_on(shared, 1);
    for (int i = 0; i < 300; i++)
        launch_on(own, 1);
    ENGINE_OK(ch_set_read(set, values));
    expect(values[MEASURED] > 200);
    expect_books(set, values[MEASURED], 302 - values[MEASURED], 0);
}

static void long_run(int unused)
{
    enum { LAUNCHES = 3000 };
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    for (int i = 0; i < LAUNCHES; i++)
        launch_on(shared, 1);
    expect_books(set, 0, LAUNCHES, 0);
    expect(fake_usage().passes < LAUNCHES / 12 && fake_usage().passes > LAUNCHES / 24);
}

static void tensor_cores(int are_used)
{
    struct ch_set *set = begin(true, EVENTS);
    for (int i = 0; i < 9; i++)
        launch_with(1, (struct arguments){.x = shared, .count = (uint32_t)are_used});
    expect_books(set, 0, 9, 0);
    expect_equal(values[TENSOR], are_used ? ran.work : 0);
}

static void refused_launch(int unused)
{
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    struct arguments given = {.x = shared};
    void *parameters[] = {&given.x, &given.count, &given.y};
    for (int i = 0; i < 6; i++) {
        launch_on(shared, 1);
        expect(CU(cuLaunchKernel(steady, 0, 1, 1, 256, 1, 1, 0, NULL, parameters, NULL)));
    }
    expect_books(set, 0, 6, 0);
}

static void kernel_that_waits(int unused)
{
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    for (int i = 0; i < 3; i++)
        launch(kernels.spin, NULL, shared, 0);
    gate = 1;
    expect_books(set, 0, 0, 3);
}

static CUcontext context;

static void *count_live(void *set)
{
    OK(cuCtxSetCurrent(context));
    *(struct ch_set **)set = start_counting(LIVE);
    increment(own, 1);
    return NULL;
}

/* Between two cycles a launch starts no pass, and so ends nobody else's. */
static void beside_a_live_set(int unused)
{
    pthread_t thread;
    (void)unused;
    begin(true, TENSOR);
    OK(cuCtxGetCurrent(&context));
    for (int i = 0; i < 12; i++) {
        struct ch_set *live = NULL;
        launch_on(shared, 1);
        expect_equal(pthread_create(&thread, NULL, count_live, &live), 0);
        pthread_join(thread, NULL);
        launch_on(shared, 1);
        expect_counts(live, 1, WORDS + i, 0);
        ch_set_destroy(live);
    }
}

static void other_work_in_a_pass(int is_graph)
{
    struct ch_set *set = begin(true, TENSOR);
    gate = 1;
    for (int i = 0; i < 8; i++) {
        for (unsigned blocks = 1; blocks <= 9; blocks++)
            launch_on(shared, blocks);
        if (is_graph)
            increment_by_graph(shared, 1, 1);
        else
            launch(kernels.spin, NULL, shared, 0);
    }
    expect_books(set, 0, 8 * 9, 8);
    expect_equal(values[WORK], 8 * 100 * (9 * 10 / 2));
}

/* Its counts would be missing from the mean, and not its launches. */
static void pass_fails(int unused)
{
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    fake_fail_function("cuptiRangeProfilerDecodeData");
    launch_on(shared, 1);
    launch_on(shared, 1);
    fake_fail_function(NULL);
    for (int i = 0; i < 4; i++)
        launch_on(shared, 1);
    expect_books(set, 0, 6, 0);
}

static void capture_survives(int unused)
{
    CUgraph graph;
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    CUstream captured = make_stream(), side = make_stream();
    struct arguments given = {.x = shared};
    for (int i = 0; i < 12; i++) {
        launch_on(shared, 2);
        OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
        expect_equal(try_to_launch(steady, side, given), CUDA_SUCCESS);
        OK(cuStreamEndCapture(captured, &graph));
    }
    expect_books(set, 0, 12, 12);
}

/* Two launches have every pass but those of the tensor cores. */
static void tensor_work_needs_more_launches(int is_used)
{
    struct ch_set *set = begin(true, EVENTS);
    for (int i = 0; i < 2; i++)
        launch_with(1, (struct arguments){.x = shared, .count = (uint32_t)is_used});
    expect_books(set, 0, is_used ? 0 : 2, is_used ? 2 : 0);
}

/* CUPTI would hold the call until the kernel has run. */
static void stream_is_blocked(int unused)
{
    (void)unused;
    alarm(20);
    struct ch_set *set = begin(true, TENSOR);
    OK(cuLaunchHostFunc(NULL, fake_wait_for_gate, &gate));
    launch_on(shared, 1);
    launch_on(shared, 1);
    gate = 1;
    expect_books(set, 0, 0, 2);
    expect_equal(fake_usage().passes, 0);
}

static void context_ends(int unused)
{
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    launch_on(shared, 1);
    OK(cuDevicePrimaryCtxReset(0));
    expect_books(set, 0, 0, 1);
}

static void *estimate_other_events(void *unused)
{
    OK(cuCtxSetCurrent(context));
    struct ch_set *set = start_events(names, EVENTS);
    ENGINE_OK(ch_set_allow_estimates(set, true));
    for (int i = 0; i < 2; i++)
        launch_on(shared, 1);
    ENGINE_OK(ch_set_read(set, values));
    expect(values[ESTIMATED] == 2 && values[WORK] == 200);
    ch_set_destroy(set);
    return unused;
}

static void two_plans(int unused)
{
    pthread_t thread;
    (void)unused;
    struct ch_set *set = begin(true, TENSOR);
    OK(cuCtxGetCurrent(&context));
    for (int i = 0; i < 3; i++)
        launch_on(shared, 1);
    expect_equal(pthread_create(&thread, NULL, estimate_other_events, NULL), 0);
    pthread_join(thread, NULL);
    ENGINE_OK(ch_set_read(set, values));
    expect(values[ESTIMATED] == 3 && values[WORK] == 300);
}

int main(int argc, char **argv)
{
    static const int classes[] = {1, 5, 100, 256};
    cases_begin(argc, argv);
    for (size_t i = 0; i < CH_COUNT_OF(classes); i++)
        run_case(periodic, classes[i], "each of %d classes in a loop gets every value", classes[i]);
    run_case(not_multiplexed, 0, "a set that is not multiplexed is exact or unmeasured");
    run_case(event_times, 0, "events still show the time of a kernel that is counted");
    run_case(too_few_launches, 0, "a launch is unmeasured until its class has had every pass");
    run_case(beside_replay, 0, "launches that can be replayed stay exact");
    run_case(refused_at_the_close, 0, "the launches of a window that is refused are estimated");
    run_case(obstacle_goes, 0, "a class goes back to replay");
    run_case(long_run, 0, "in a long run most launches are not counted");
    run_case(tensor_cores, false, "a class with no tensor work has 0");
    run_case(tensor_cores, true, "one with tensor work gets its passes");
    run_case(refused_launch, 0, "a launch that the driver refuses is no part of a class");
    run_case(kernel_that_waits, 0, "a kernel that may wait is never rotated");
    run_case(beside_a_live_set, 0, "an estimated launch is in no range of another thread's set");
    run_case(other_work_in_a_pass, false, "a kernel that may wait ends a pass");
    run_case(other_work_in_a_pass, true, "so does a graph");
    run_case(pass_fails, 0, "a pass that fails starts its classes' cycles again");
    run_case(capture_survives, 0, "no pass starts during a capture");
    run_case(tensor_work_needs_more_launches, false,
             "two passes do for a class with no tensor work");
    run_case(tensor_work_needs_more_launches, true, "and not for one with some");
    run_case(stream_is_blocked, 0, "no pass starts behind a host function");
    run_case(context_ends, 0,
             "launches that wait for an estimate are marked when their context ends");
    run_case(two_plans, 0, "two threads' sets with other events take turns");
    run_case(one_pass_beside_event_times, false,
             "a count that would falsify event times is left out");
    run_case(one_pass_beside_event_times, true, "or estimated");
    return cases_end();
}
