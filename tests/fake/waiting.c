/* Kernels that wait for the host or for each other, which nobody has excluded. */
#include "fake/rules.h"

#include "base/clock.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static int64_t consume(const void *arguments)
{
    const uint32_t *flag = fake_reach(((const struct arguments *)arguments)->y, sizeof *flag);
    return __atomic_load_n(flag, __ATOMIC_SEQ_CST) ? increment_body(arguments) : FAKE_BLOCKED;
}

static int64_t consume_hidden(const void *arguments)
{
    struct arguments plain = *(const struct arguments *)arguments;
    plain.y = ~plain.y;
    return consume(&plain);
}

static int64_t acknowledge_hidden(const void *arguments)
{
    int64_t work = consume_hidden(arguments);
    if (work != FAKE_BLOCKED)
        *(uint32_t *)fake_reach(~((const struct arguments *)arguments)->y, sizeof(uint32_t)) = 0;
    return work;
}

static uint64_t ends_at;

static int64_t take_long(const void *arguments)
{
    return ch_now_ns() < ends_at ? FAKE_BLOCKED : increment_body(arguments);
}

static const struct fake_image image = {
    .kernels = {KERNEL_WITH("consume", consume, FAKE_POLLS),
                KERNEL_WITH("polling", take_long, FAKE_POLLS),
                KERNEL_WITH("consume_hidden", consume_hidden, FAKE_POLLS),
                KERNEL_WITH("acknowledge_hidden", acknowledge_hidden, FAKE_POLLS),
                KERNEL("honest", take_long)}};

/* A case that waits for the long timeout is killed. */
static struct ch_set *begin_impatient(int variant)
{
    set_setting("WAIT_MS", "30");
    alarm(20);
    start_program(ATTACH(variant));
    x = allocate_zeroed(BYTES);
    return start_counting(COUNTING(variant));
}

static void expect_each_exact_or_marked(struct ch_set *set, int launches)
{
    struct reading reading = read_set(set);
    expect_equal(reading.measured + reading.unmeasured, launches);
    expect_equal(reading.kernels, reading.measured);
}

static void consumer_comes_first(int variant)
{
    struct ch_set *set = begin_impatient(variant);
    CUdeviceptr flag = allocate_zeroed(BYTES);
    CUstream first = make_stream(), second = make_stream();
    CUfunction consumer = load_kernel(&image, "consume");
    for (int i = 0; i < 3; i++) {
        launch(consumer, first, x, flag);
        launch(kernels.increment, second, flag, 0);
        OK(cuCtxSynchronize());
        zero(flag, BYTES);
    }
    expect_each_exact_or_marked(set, 6);
    expect_words(x, 3);
}

static void producer_comes_first(int variant)
{
    struct ch_set *set = begin_impatient(variant);
    CUdeviceptr flag = allocate_zeroed(BYTES);
    CUstream first = make_stream(), second = make_stream();
    CUfunction consumer = load_kernel(&image, "consume");
    launch(kernels.increment, second, flag, 0);
    launch(consumer, first, x, flag);
    expect_exact(set);
    expect_words(x, 1);
}

static void stream_handle_is_reused(int unused)
{
    (void)unused;
    struct ch_set *set = begin_impatient(REPLAYED);
    CUdeviceptr flag = allocate_zeroed(BYTES);
    CUstream stream = make_stream();
    launch(load_kernel(&image, "consume"), stream, x, flag);
    OK(cuStreamDestroy(stream));
    expect(make_stream() == stream);
    launch(kernels.increment, stream, flag, 0);
    expect_each_exact_or_marked(set, 2);
    OK(cuCtxSynchronize());
    expect_words(x, 1);
}

static uint32_t *stop_flag;

static void set_stop_flag(int number)
{
    (void)number;
    *stop_flag = 1;
}

static void signal_after_the_launch(const char *function, bool has_acted)
{
    if (has_acted && !strcmp(function, "cuLaunchKernel"))
        raise(SIGUSR1);
}

/* Rolled back, the flag would never be set again. */
static void handler_sets_the_flag(int attach)
{
    struct ch_set *set = begin_impatient(attach * COUNTINGS + REPLAYED);
    stop_flag = allocate_pinned(sizeof *stop_flag);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = set_stop_flag}, NULL);
    fake_machine.delay = signal_after_the_launch;
    launch(load_kernel(&image, "consume"), NULL, x, (uintptr_t)stop_flag);
    OK(cuCtxSynchronize());
    expect_each_exact_or_marked(set, 1);
    expect_words(x, 1);
}

static void host_sets_the_flag(int variant)
{
    struct ch_set *set = begin_impatient(variant);
    uint32_t *flag = allocate_pinned(sizeof *flag);
    CUfunction consumer = load_kernel(&image, "consume");
    for (int i = 0; i < 3; i++) {
        *flag = 0;
        launch(consumer, NULL, x, (uintptr_t)flag);
        *flag = 1;
        OK(cuCtxSynchronize());
    }
    expect_each_exact_or_marked(set, 3);
    expect_words(x, 3);
}

/* Two launches, in a watched window that shows no use of the pinned memory. */
static CUfunction vet(const char *name, struct ch_set *set, CUdeviceptr *flag)
{
    CUfunction consumer = load_kernel(&image, name);
    stop_flag = allocate_pinned(sizeof *stop_flag);
    *stop_flag = 0;
    *flag = allocate_zeroed(BYTES);
    increment(*flag, 1);
    launch(consumer, NULL, x, ~*flag);
    expect_exact(set);
    return consumer;
}

static void vetted_kernel_needs_no_watch(int unused)
{
    (void)unused;
    CUdeviceptr flag;
    struct ch_set *set = begin_impatient(REPLAYED);
    CUfunction consumer = vet("consume_hidden", set, &flag);
    uint64_t sessions = fake_usage().sessions;
    for (int i = 0; i < 3; i++)
        launch(consumer, NULL, x, ~flag);
    expect_exact(set);
    expect_equal(fake_usage().sessions, sessions);
}

enum setter { BEFORE_THE_LAUNCH, AFTER_THE_LAUNCH, UNDER_A_CHECKPOINT, IN_READ_ONLY_MEMORY };

/* Nothing shows the flag's use, and by the window's end it is as it was. */
static void vetted_kernel_waits_for_the_host(int setter)
{
    static uint32_t registered[1024];
    CUdeviceptr flag;
    struct ch_set *set =
        begin_impatient((setter == UNDER_A_CHECKPOINT ? LATE : EARLY) * COUNTINGS + REPLAYED);
    CUfunction consumer = vet("consume_hidden", set, &flag);
    if (setter == IN_READ_ONLY_MEMORY)
        OK(cuMemHostRegister(stop_flag = registered, sizeof registered,
                             CU_MEMHOSTREGISTER_READ_ONLY));
    increment(flag, 1);
    *stop_flag = setter != AFTER_THE_LAUNCH;
    launch(consumer, NULL, x, ~(uintptr_t)stop_flag);
    *stop_flag = 1;
    OK(cuCtxSynchronize());
    *stop_flag = 0;
    expect_each_exact_or_marked(set, 4);
    expect(setter != BEFORE_THE_LAUNCH || read_set(set).measured == 3);
    expect_words(x, 2);
}

static void *set_stop_flag_soon(void *unused)
{
    usleep(10000);
    __atomic_store_n(stop_flag, 1, __ATOMIC_SEQ_CST);
    return unused;
}

/* The kernel lowers the flag again, so memory is the same before and after it. */
static void vetted_kernel_shakes_hands(int with_thread)
{
    CUdeviceptr flag;
    pthread_t thread;
    struct ch_set *set = begin_impatient(REPLAYED);
    CUfunction consumer = vet("acknowledge_hidden", set, &flag);
    increment(flag, 1);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = set_stop_flag}, NULL);
    if (with_thread)
        expect_equal(pthread_create(&thread, NULL, set_stop_flag_soon, NULL), 0);
    else
        fake_machine.delay = signal_after_the_launch;
    launch(consumer, NULL, x, ~(uintptr_t)stop_flag);
    if (with_thread)
        pthread_join(thread, NULL);
    OK(cuCtxSynchronize());
    expect_each_exact_or_marked(set, 4);
    expect_words(x, 2);
}

static void do_nothing(void)
{
}

/* The host could lower a hidden flag in the middle of the replay. */
static void vetted_kernel_is_replayed_alone(int in_background)
{
    CUdeviceptr flag;
    pthread_t thread;
    struct ch_set *set = begin_impatient(REPLAYED);
    CUfunction consumer = vet("consume_hidden", set, &flag);
    uint64_t replayed = fake_usage().replayed_kernels;
    launch(consumer, NULL, x, ~flag);
    if (in_background) {
        fake_let_time_pass();
        (void)ch_engine_flush_in_background(ch_engine_activity(), do_nothing);
    } else {
        start_napping(&thread);
        expect_equal(read_set(set).unmeasured, 1);
        stop_napping(thread);
    }
    expect_equal(fake_usage().replayed_kernels, replayed);
}

static void a_full_window_does_not_hold_the_caller(int unused)
{
    (void)unused;
    set_setting("WINDOW", "1");
    struct ch_set *set = begin_impatient(REPLAYED);
    launch(kernels.spin, NULL, x, 0);
    gate = 1;
    expect_exact(set);
}

static void long_kernel(int variant)
{
    struct ch_set *set = begin_impatient(variant);
    CUfunction kernel = load_kernel(&image, "honest"), polling = load_kernel(&image, "polling");
    ends_at = ch_now_ns() + CH_NS_PER_SECOND / 2;
    launch(kernel, NULL, x, 0);
    launch(polling, NULL, x, 0); /* its time starts when the other has ended */
    expect_exact(set);
}

static void polling_kernel_ends_in_time(int counting)
{
    struct ch_set *set = begin_impatient(counting);
    CUfunction polling = load_kernel(&image, "polling");
    set_setting("WAIT_MS", "10000");
    ends_at = ch_now_ns() + CH_NS_PER_SECOND / 4;
    launch(polling, NULL, x, 0);
    expect_exact(set);
}

static void long_polling_kernel_before_a_copy(int counting)
{
    struct ch_set *set = begin_impatient(counting);
    CUfunction polling = load_kernel(&image, "polling");
    ends_at = ch_now_ns() + CH_NS_PER_SECOND / 4;
    launch(polling, NULL, x, 0);
    expect_words(x, 1);
    expect_exact(set);
}

static void *copy_back(void *context)
{
    OK(cuCtxSetCurrent(context));
    uint32_t word;
    OK(cuMemcpyDtoHAsync(&word, x, sizeof word, NULL));
    return NULL;
}

static void another_thread_is_behind_it(int unused)
{
    pthread_t thread;
    CUcontext context;
    (void)unused;
    set_setting("EXCLUDE", "^mix$");
    set_setting("SHARED", "plain");
    struct ch_set *set = begin_impatient(REPLAYED);
    CUdeviceptr y = allocate_zeroed(BYTES), shared = allocate_zeroed(BYTES);
    CUstream side = make_stream();
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, shared));
    OK(cuCtxGetCurrent(&context));
    launch(kernels.spin, NULL, shared, 0);
    expect_equal(pthread_create(&thread, NULL, copy_back, context), 0);
    usleep(100000);
    launch(kernels.increment, side, y, 0);
    gate = 1;
    pthread_join(thread, NULL);
    expect_counts(set, 0, 0, 2);
}

static void branches_of_a_graph(int unused)
{
    (void)unused;
    struct ch_set *set = begin_impatient(REPLAYED);
    struct arguments waiting = {x, WORDS, allocate_zeroed(BYTES)}, setting = {waiting.y, WORDS, 0};
    CUgraph graph;
    CUgraphExec exec;
    CUgraphNode node;
    OK(cuGraphCreate(&graph, 0));
    for (struct arguments *given = &setting; given; given = given == &setting ? &waiting : NULL) {
        CUDA_KERNEL_NODE_PARAMS params = {
            given == &setting ? kernels.increment : load_kernel(&image, "consume"),
            1,
            1,
            1,
            1,
            1,
            1,
            .kernelParams = (void *[]){&given->x, &given->count, &given->y}};
        OK(cuGraphAddKernelNode(&node, graph, NULL, 0, &params));
    }
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    OK(cuGraphLaunch(exec, NULL));
    expect_counts(set, 0, 0, 2);
    expect_message("has branches");
}

static void newer_host_function(int counting)
{
    struct ch_set *set = begin_impatient(counting);
    const struct {
        CUstream stream;
        CUhostFn function;
        void *data;
    } parameters = {make_stream(), fake_wait_for_gate, &gate};
    increment(x, 1);
    fake_report_call("cuLaunchHostFunc_v2", &parameters, fake_launch_host_function);
    increment(x, 1);
    expect_counts(set, 1, 500, 1);
    gate = 1;
    OK(cuCtxSynchronize());
}

static void newer_capture(int counting)
{
    struct ch_set *set = begin_impatient(counting);
    CUgraph graph;
    CUstream side = make_stream();
    const struct {
        CUstream stream;
        CUstreamCaptureMode mode;
    } parameters = {make_stream(), CU_STREAM_CAPTURE_MODE_RELAXED};
    fake_report_call("cuStreamBeginRecaptureToGraph", &parameters, fake_begin_capture);
    launch(kernels.increment, side, x, 0);
    OK(cuStreamEndCapture(parameters.stream, &graph));
    expect_counts(set, 0, 0, 1);
}

int main(int argc, char **argv)
{
    static const struct named_case everywhere[] = {
        {consumer_comes_first, "a kernel waits for a later one"},
        {producer_comes_first, "one that waits for an earlier one is measured"},
        {host_sets_the_flag, "a kernel waits for its caller"},
        {long_kernel, "a long honest kernel is measured"},
    };
    static const struct named_case each_counting[] = {
        {long_polling_kernel_before_a_copy, "so is any that the program itself waits for"},
        {polling_kernel_ends_in_time, "and one that could wait, but ends in time"},
        {newer_host_function, "cuLaunchHostFunc_v2 is not waited for"},
        {newer_capture, "cuStreamBeginRecaptureToGraph is a capture"},
    };
    cases_begin(argc, argv);
    run_each_way(everywhere, CH_COUNT_OF(everywhere));
    run_each_counting(each_counting, CH_COUNT_OF(each_counting));
    run_case(a_full_window_does_not_hold_the_caller, 0, "a full window does not hold the caller");
    run_case(another_thread_is_behind_it, 0, "a call that is stuck behind one is not waited for");
    run_case(stream_handle_is_reused, 0, "a later kernel's stream has the waiting one's handle");
    run_each_attach(&(struct named_case){handler_sets_the_flag, "a kernel waits for a signal"}, 1);
    run_case(vetted_kernel_needs_no_watch, 0, "one that has left the host alone needs no watch");
    for (int setter = 0; setter <= IN_READ_ONLY_MEMORY; setter++)
        run_case(vetted_kernel_waits_for_the_host, setter,
                 "and does not hang if it then waits for a hidden flag, set in way %d", setter);
    run_case(vetted_kernel_shakes_hands, false, "nor if it shakes hands with a signal handler");
    run_case(vetted_kernel_shakes_hands, true, "or with a thread");
    run_case(vetted_kernel_is_replayed_alone, false, "it is not replayed beside a thread");
    run_case(vetted_kernel_is_replayed_alone, true, "nor in the background");
    run_case(branches_of_a_graph, 0, "a graph whose branches may wait is not replayed");
    return cases_end();
}
