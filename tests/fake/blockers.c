/* The notes of work that may never end. If one is lost, the engine waits for that work. */
#include "fake/graph_parts.h"
#include "fake/rules.h"

#include "base/clock.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static CUcontext context;
static CUdeviceptr y;
static struct ch_set *set;

/* Measures one launch, since nothing is waited for long until the context has been seen idle. A
 * case that then waits for the long timeout is killed. */
static void set_up(enum counting counting, const char *wait_ms)
{
    set_setting("TIMEOUT_MS", "1000000");
    set_setting("WAIT_MS", wait_ms);
    alarm(30);
    context = start_program(EARLY);
    x = allocate_zeroed(BYTES);
    y = allocate_zeroed(BYTES);
    set = start_counting(counting);
    increment(x, 1);
    expect_exact(set);
}

static void *run_in_context(void *action)
{
    OK(cuCtxSetCurrent(context));
    (*(void (**)(void))action)();
    return NULL;
}

static pthread_t start_thread(void (*action)(void))
{
    static void (*kept)(void);
    pthread_t thread;
    kept = action;
    expect_equal(pthread_create(&thread, NULL, run_in_context, (void *)&kept), 0);
    return thread;
}

static void queue_host_function_that_ends(void)
{
    static atomic_int open_gate = 1;
    OK(cuLaunchHostFunc(CU_STREAM_PER_THREAD, fake_wait_for_gate, &open_gate));
}

static void expect_blocked_until_the_gate_opens(void)
{
    CUstream stream = make_stream();
    launch(kernels.increment, stream, x, 0);
    expect_counts(set, 1, 500, 1);
    expect_message("never waited for");
    gate = 1;
    OK(cuCtxSynchronize());
    launch(kernels.increment, stream, x, 0);
    expect_counts(set, 2, 500 + 502, 1);
    expect_words(x, 3);
}

static void too_many_to_note(int counting)
{
    enum { QUEUED = 600 };
    set_up(counting, "1000000");
    size_t objects = fake_usage().objects;
    for (int i = 0; i < QUEUED; i++)
        queue_host_function_that_ends();
    OK(cuLaunchHostFunc(make_stream(), fake_wait_for_gate, &gate));
    expect(fake_usage().objects < objects + QUEUED / 2);
    expect_blocked_until_the_gate_opens();
}

static void two_threads_streams(int counting)
{
    set_up(counting, "1000000");
    OK(cuLaunchHostFunc(CU_STREAM_PER_THREAD, fake_wait_for_gate, &gate));
    pthread_join(start_thread(queue_host_function_that_ends), NULL);
    expect_blocked_until_the_gate_opens();
}

static void graph_waits_for_a_semaphore(int unused)
{
    static uint32_t count;
    (void)unused;
    set_up(REPLAYED, "1000000");
    CUgraph graph = create_graph();
    CUgraphNode wait;
    CUDA_EXT_SEM_WAIT_NODE_PARAMS semaphores = {
        &(CUexternalSemaphore){(CUexternalSemaphore)&count},
        &(CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS){.params.fence.value = 1}, 1};
    OK(cuGraphAddExternalSemaphoresWaitNode(&wait, graph, NULL, 0, &semaphores));
    add_kernel(graph, &wait, 1, describe_node(kernels.increment, y, 0));
    OK(cuGraphLaunch(instantiate(graph), make_stream()));
    increment(x, 1);
    expect_counts(set, 1, 500, 2);
    expect_message("never waited for");
    count = 1;
    OK(cuCtxSynchronize());
    expect_words(y, 1);
}

/* Kernels that can wait, launched by a call that does not keep the gate. */

static atomic_bool is_held, has_been_polled;
static bool holds_after_acting;
static CUfunction polling;
static CUstream side;

static void note_poll(enum fake_call_kind kind, const char *function)
{
    if (kind == FAKE_DRIVER_CALL && is_held && !strcmp(function, "cuEventQuery"))
        has_been_polled = true;
}

/* The first launch stays in flight until the engine is waiting for the GPU. */
static void hold_launch(const char *function, bool has_acted)
{
    if (strcmp(function, "cuLaunchKernel") != 0 || has_acted != holds_after_acting ||
        atomic_exchange(&is_held, true))
        return;
    while (!has_been_polled)
        usleep(100);
}

static void launch_polling(void)
{
    launch(polling, side, y, 0);
}

/* Its memory is shared, so it is not replayed. */
static void count_beside_launch_in_flight(CUfunction kernel, bool has_acted)
{
    set_setting("SHARED", "plain");
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, y));
    polling = kernel;
    side = make_stream();
    holds_after_acting = has_acted;
    fake_machine.delay = hold_launch;
    fake_machine.on_engine_call = note_poll;
    pthread_t thread = start_thread(launch_polling);
    while (!is_held)
        usleep(100);
    increment(x, 1);
    pthread_join(thread, NULL);
}

/* The event for its end has not been recorded yet, and so reads as if it had happened. */
static void stalls_before_its_call_returns(int unused)
{
    (void)unused;
    set_up(REPLAYED, "30");
    count_beside_launch_in_flight(kernels.spin, true);
    expect_counts(set, 1, 500, 2);
    expect_message("PAPI_CUDAHOOK_WAIT_MS");
    gate = 1;
    OK(cuCtxSynchronize());
    expect_words(y, 1);
}

static int64_t take_a_while(const void *arguments)
{
    static uint64_t ends_at;
    ends_at = ends_at ? ends_at : ch_now_ns() + CH_NS_PER_SECOND / 4;
    return ch_now_ns() < ends_at ? FAKE_BLOCKED : increment_body(arguments);
}

/* The GPU is idle before the driver has taken the launch, which says nothing of that kernel. */
static void is_queued_after_a_drain(int unused)
{
    static const struct fake_image image = {
        .kernels = {KERNEL_WITH("slow", take_a_while, FAKE_POLLS)}};
    (void)unused;
    set_up(REPLAYED, "1000000");
    count_beside_launch_in_flight(load_kernel(&image, "slow"), false);
    expect_counts(set, 2, 500 + 501, 1);
    expect_words(y, 1);
}

int main(int argc, char **argv)
{
    static const struct named_case each_counting[] = {
        {too_many_to_note, "a host function behind very many others is not waited for"},
        {two_threads_streams, "nor is one on a thread's own stream, after another thread's"},
    };
    static const struct named_case cases[] = {
        {graph_waits_for_a_semaphore, "nor is a graph that waits for a semaphore"},
        {stalls_before_its_call_returns, "nor a kernel that waits, while its call is in flight"},
        {is_queued_after_a_drain, "one that ends is waited for, though its call was in flight"},
    };
    cases_begin(argc, argv);
    run_each_counting(each_counting, CH_COUNT_OF(each_counting));
    run_each(cases, CH_COUNT_OF(cases));
    return cases_end();
}
