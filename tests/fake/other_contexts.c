/* Contexts in which nothing is counted, but whose work a replay must not meet. */
#include "fake/rules.h"

#include <string.h>
#include <unistd.h>

static uint64_t replayed_before;

static void pass_time_in_the_replay(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (fake_usage().replayed_kernels > replayed_before &&
        !strcmp(function, "cuptiRangeProfilerStop"))
        fake_let_time_pass();
}

static void copies_between_windows(int meets_a_window)
{
    fake_machine.devices = 2;
    CUcontext first = start_program(EARLY);
    CUdeviceptr target = allocate_zeroed(BYTES), other = allocate_zeroed(BYTES);
    x = allocate_zeroed(BYTES);
    CUcontext second = use_device(1);
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 1);
    OK(cuCtxSetCurrent(second));
    increment(allocate_zeroed(BYTES), 1);
    expect_exact(set);
    OK(cuCtxSetCurrent(first));
    increment(x, meets_a_window);
    fake_let_time_pass();
    OK(cuCtxSetCurrent(second));
    OK(cuMemcpyAsync(target, x, BYTES, NULL));
    OK(cuCtxSetCurrent(first));
    replayed_before = fake_usage().replayed_kernels;
    fake_machine.on_engine_call = pass_time_in_the_replay;
    launch(kernels.increment, NULL, other, 0);
    expect_exact(set);
    expect_words(target, 1 + meets_a_window);
}

static void uncounted_gpu_writes_pinned_memory(int unused)
{
    (void)unused;
    fake_machine.devices = 2;
    CUcontext first = start_program(EARLY), second = use_device(1);
    OK(cuCtxSetCurrent(first));
    x = allocate_zeroed(BYTES);
    void *words = allocate_pinned(BYTES);
    struct ch_set *set = start_on_first_device();
    increment(x, 1);
    read_set(set);
    replayed_before = fake_usage().replayed_kernels;
    fake_machine.on_engine_call = pass_time_in_the_replay;
    increment(x, 1);
    OK(cuCtxSetCurrent(second));
    increment((uintptr_t)words, 1);
    read_set(set);
    expect_words((uintptr_t)words, 1);
}

static void expect_one_launch(struct ch_set *set)
{
    increment(allocate_zeroed(BYTES), 1);
    expect_equal(read_set(set).work, work_of_increments(1));
}

enum when { AFTER_THE_START, BEFORE_THE_START, BEFORE_THE_ATTACH, UNDER_A_DEAD_ONES_HANDLE };

static void has_a_copy_queued(int when)
{
    fake_machine.devices = 2;
    CUcontext first = start_program(when == BEFORE_THE_ATTACH ? LATE : EARLY);
    CUdeviceptr target = allocate_zeroed(BYTES);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = when == AFTER_THE_START ? start_on_first_device() : NULL;
    CUcontext second = use_device(1);
    if (when == UNDER_A_DEAD_ONES_HANDLE) {
        allocate_zeroed(BYTES);
        OK(cuDevicePrimaryCtxReset(1));
        expect(use_device(1) == second);
    }
    CUdeviceptr source = allocate_zeroed(BYTES);
    OK(cuMemsetD32Async(source, 1, WORDS, NULL));
    OK(cuMemcpyAsync(target, source, BYTES, NULL));
    OK(cuCtxSetCurrent(first));
    set = set ? set : start_on_first_device();
    fake_machine.on_engine_call = pass_time_in_the_replay;
    increment(x, 1);
    expect_equal(read_set(set).work, work_of_increments(1));
    expect_words(target, 1);
}

enum sign { SYNCHRONISED, DESTROYED, VOUCHED_FOR };

static void was_never_seen(int sign)
{
    CUcontext first = start_program(LATE);
    CUdeviceptr target = allocate_zeroed(BYTES);
    x = allocate_zeroed(BYTES);
    CUcontext unseen = create_context(0);
    CUdeviceptr source = allocate_zeroed(BYTES);
    OK(cuMemsetD32Async(source, 1, WORDS, NULL));
    OK(cuMemcpyAsync(target, source, BYTES, NULL));
    fake_make_green(create_context(0));
    struct ch_set *set = start_counting(REPLAYED);
    allocate_zeroed(BYTES); /* which shows the green one */
    OK(cuCtxSetCurrent(first));
    fake_machine.on_engine_call = pass_time_in_the_replay;
    increment(x, 1);
    expect_counts(set, 0, 0, 1);
    expect_message("a context from cuCtxCreate");
    fake_let_time_pass();
    expect_words(target, 1);
    if (sign == SYNCHRONISED)
        fake_report_call("cuCtxSynchronize_v2", &unseen, NULL);
    else if (sign == DESTROYED)
        OK(cuCtxDestroy(unseen));
    else
        set_setting("ALONE", "1");
    increment(allocate_zeroed(BYTES), 1);
    expect_counts(set, 1, work_of_increments(1), 1);
}

static void has_pinned_memory_unseen(int is_vouched_for)
{
    set_setting("ALONE", is_vouched_for ? "1" : "0");
    OK(cuInit(0));
    create_context(0);
    void *words = allocate_pinned(BYTES);
    OK(cuCtxSetCurrent(NULL));
    struct ch_set *set = start_counting(REPLAYED);
    start_program(LATE);
    launch(kernels.hidden, NULL, ~(uintptr_t)words, 0);
    expect_counts(set, 0, 0, 1);
    expect_words((uintptr_t)words, 1);
}

static void has_a_capture_on_the_threads_stream(int unused)
{
    (void)unused;
    CUgraph graph;
    fake_machine.devices = 2;
    CUcontext first = start_program(EARLY), second = use_device(1);
    OK(cuCtxSetCurrent(first));
    x = allocate_zeroed(BYTES);
    CUstream beside = make_stream();
    struct ch_set *set = start_counting(REPLAYED);
    OK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuCtxSetCurrent(second));
    OK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
    OK(cuCtxSetCurrent(first));
    launch(kernels.increment, beside, x, 0);
    expect_counts(set, 0, 0, 1);
    OK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
    increment(allocate_zeroed(BYTES), 1);
    expect_counts(set, 1, work_of_increments(1), 1);
}

static void graph_memory_is_hashed(int device)
{
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec exec;
    CUDA_MEM_ALLOC_NODE_PARAMS memory = {
        .poolProps.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
        .bytesize = BYTES};
    fake_machine.devices = 2;
    start_program(EARLY);
    use_device(device);
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &memory));
    OK(cuGraphInstantiate(&exec, graph, 0));
    OK(cuGraphLaunch(exec, NULL));
    zero(memory.dptr, BYTES);
    struct ch_set *set = start_counting(REPLAYED);
    launch(kernels.hidden, NULL, ~memory.dptr, 0);
    expect_counts(set, 0, 0, 1);
    expect_words(memory.dptr, 1);
}

static void has_ended(int unused)
{
    (void)unused;
    fake_machine.devices = 2;
    start_program(EARLY);
    CUcontext passing = create_context(1);
    allocate_zeroed(BYTES);
    OK(cuCtxDestroy(passing));
    expect_one_launch(start_on_first_device());
}

static atomic_bool is_ending, is_touched;

static void linger_after_the_end(const char *function, bool has_acted)
{
    if (strcmp(function, "cuCtxDestroy_v2") != 0)
        return;
    is_ending = true;
    for (int naps = 0; naps < 1000 && (has_acted || !is_touched); naps++)
        usleep(100);
}

/* The driver's next call finds the context gone. */
static void let_it_end(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (!is_touched && !strcmp(function, "cuCtxRecordEvent")) {
        is_touched = true;
        usleep(20000);
    }
}

static void *use_and_destroy(void *unused)
{
    CUcontext own = create_context(1);
    allocate_zeroed(BYTES);
    OK(cuCtxDestroy(own));
    return unused;
}

static void is_being_destroyed(int unused)
{
    (void)unused;
    pthread_t thread;
    fake_machine.devices = 2;
    start_program(EARLY);
    struct ch_set *set = start_on_first_device();
    fake_machine.delay = linger_after_the_end;
    expect_equal(pthread_create(&thread, NULL, use_and_destroy, NULL), 0);
    while (!is_ending)
        usleep(100);
    fake_machine.on_engine_call = let_it_end;
    expect_one_launch(set);
    pthread_join(thread, NULL);
    expect_equal(fake_usage().checkpoints_saved, 0);
}

static void has_a_capture(int variant)
{
    int device = variant / (ATTACHES * COUNTINGS);
    variant %= ATTACHES * COUNTINGS;
    CUstream stream;
    CUgraph graph;
    fake_machine.devices = 2;
    CUcontext first = start_program(ATTACH(variant)), capturing = use_device(device);
    OK(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    OK(cuCtxSetCurrent(first));
    CUstream beside = make_stream();
    x = allocate_zeroed(BYTES);
    OK(cuCtxSetCurrent(capturing));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuCtxSetCurrent(first));
    struct ch_set *set = start_counting(COUNTING(variant));
    gate = 1;
    for (int i = 0; i < 2; i++)
        launch(kernels.spin, beside, x, 0); /* which cudahook follows with events */
    expect_counts(set, 0, 0, 2);
    ENGINE_OK(ch_set_stop(set));
    OK(cuStreamEndCapture(stream, &graph));
    expect(count_messages("being captured") > 0);
    ENGINE_OK(ch_set_start(set));
    increment(allocate_zeroed(BYTES), 1);
    expect_counts(set, 1, work_of_increments(1), 0);
}

int main(int argc, char **argv)
{
    cases_begin(argc, argv);
    run_case(has_a_copy_queued, AFTER_THE_START, "its copy ends before a backup");
    run_case(has_a_copy_queued, BEFORE_THE_START, "as does one from before the start");
    run_case(has_a_copy_queued, BEFORE_THE_ATTACH, "and one from before the attach");
    run_case(has_a_copy_queued, UNDER_A_DEAD_ONES_HANDLE, "and one from after a reset");
    run_case(copies_between_windows, false, "and one between two windows");
    run_case(copies_between_windows, true, "its copy ends a window");
    run_case(uncounted_gpu_writes_pinned_memory, 0,
             "its write to pinned memory is not rolled back");
    run_case(was_never_seen, SYNCHRONISED, "an older one stops replay until it is seen");
    run_case(was_never_seen, DESTROYED, "or has ended");
    run_case(was_never_seen, VOUCHED_FOR, "or is vouched for");
    run_case(has_pinned_memory_unseen, false, "even where the counted one is new");
    run_case(has_pinned_memory_unseen, true, "and its pinned memory is never taken for absent");
    run_case(has_a_capture_on_the_threads_stream, 0, "each has its own per-thread stream");
    for (int i = 0; i < 2; i++)
        run_case(graph_memory_is_hashed, i, "a write to a graph's memory on device %d is seen", i);
    run_case(has_ended, 0, "one that has ended is left alone");
    run_case(is_being_destroyed, 0, "as is one that is ending");
    for (int i = 0; i < 2 * ATTACHES * COUNTINGS; i++)
        run_case(has_a_capture, i, "a capture on device %d goes on: %s, %s",
                 i / (ATTACHES * COUNTINGS), counting_names[COUNTING(i)],
                 attach_names[ATTACH(i) % ATTACHES]);
    return cases_end();
}
