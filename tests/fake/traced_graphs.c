/* The copies and fills of a traced graph have their true sizes or none, and kill no context. */
#include "fake/traced.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* The driver runs the small ones as kernels. */
enum { SMALL = 16, LARGE = 400 };

static struct ch_set *set;
static struct mixed_graph mixed;
static CUgraphExec exec;

static void make_graph(size_t bytes)
{
    mixed = capture_mixed_graph(bytes);
    exec = instantiate(mixed.graph);
}

static void begin(int passes, size_t bytes)
{
    start_program(EARLY);
    set = start_tracing(passes);
    make_graph(bytes);
}

static void launch_graph(void)
{
    OK(cuGraphLaunch(exec, NULL));
}

#define expect_bytes(copied, filled)                                                               \
    do {                                                                                           \
        struct traced traced_ = read_traced(set);                                                  \
        expect_equal(traced_.copy_bytes, copied);                                                  \
        expect_equal(traced_.fill_bytes, filled);                                                  \
    } while (0)

static void known_values(int variant)
{
    int passes = variant / 2, bytes = variant % 2 ? LARGE : SMALL;
    begin(passes, (size_t)bytes);
    launch_graph();
    launch_graph();
    OK(cuGraphExecDestroy(exec)); /* before its records have come */
    OK(cuGraphExecDestroy(instantiate(mixed.graph)));
    struct traced traced = read_traced(set);
    expect_equal(traced.kernels, 2);
    expect_equal(traced.kernel_ns, 500 + 501);
    expect_equal(traced.work, passes ? 500 + 501 : 0);
    expect_equal(traced.copies, 2);
    expect_equal(traced.bytes_to_device, 0);
    expect_bytes(2 * bytes, 4 * bytes);
    OK(cuGraphExecDestroy(instantiate(mixed.graph)));
    expect_silence();
}

static void set_sizes(size_t bytes)
{
    CUDA_MEMCPY3D copy;
    CUDA_MEMSET_NODE_PARAMS fill;
    OK(cuGraphMemcpyNodeGetParams(mixed.copy, &copy));
    OK(cuGraphMemsetNodeGetParams(mixed.fill, &fill));
    copy.WidthInBytes = bytes;
    fill.width = 2 * bytes;
    OK(cuGraphExecMemcpyNodeSetParams(exec, mixed.copy, &copy, NULL));
    OK(cuGraphExecMemsetNodeSetParams(exec, mixed.fill, &fill, NULL));
}

static void update_sizes(size_t bytes)
{
    CUgraphExecUpdateResultInfo result;
    OK(cuGraphExecUpdate(exec, capture_mixed_graph(bytes).graph, &result));
}

static void changed_sizes(int is_update)
{
    begin(0, LARGE);
    launch_graph();
    OK(cuCtxSynchronize());
    (is_update ? update_sizes : set_sizes)(100);
    launch_graph();
    expect_bytes(LARGE + 100, 2 * (LARGE + 100));
}

static void change_overtakes_a_launch(int is_update)
{
    begin(0, LARGE);
    OK(cuLaunchHostFunc(NULL, fake_wait_for_gate, &gate));
    launch_graph();
    (is_update ? update_sizes : set_sizes)(100);
    gate = 1;
    expect_bytes(CH_NO_VALUE, CH_NO_VALUE);
    expect_message("the size of a copy or fill in a graph is not known");
    ENGINE_OK(ch_set_reset(set));
    launch_graph();
    expect_bytes(100, 200);
}

static void older_than_tracing(int bytes)
{
    start_program(EARLY);
    make_graph((size_t)bytes);
    set = start_tracing(0);
    launch_graph();
    expect_bytes(bytes == LARGE ? LARGE : CH_NO_VALUE, bytes == LARGE ? 2 * LARGE : CH_NO_VALUE);
    expect_equal(read_traced(set).kernels, 1);
    ENGINE_OK(ch_set_reset(set));
    set_sizes(100);
    launch_graph();
    expect_bytes(CH_NO_VALUE, CH_NO_VALUE);
}

static void child_graph(int unused)
{
    CUgraph parent;
    CUgraphNode node;
    (void)unused;
    begin(0, SMALL);
    OK(cuGraphCreate(&parent, 0));
    OK(cuGraphAddChildGraphNode(&node, parent, NULL, 0, mixed.graph));
    OK(cuGraphLaunch(instantiate(parent), NULL));
    expect_bytes(CH_NO_VALUE, CH_NO_VALUE);
    expect_equal(read_traced(set).copies, 1);
}

/* A graph that is older than the engine cannot be replayed. */
static void counted_as_a_whole(int unused)
{
    (void)unused;
    start_program(LATE);
    make_graph(LARGE);
    set = start_tracing(1);
    OK(cuCtxSynchronize()); /* which rules out an older capture */
    launch_graph();
    struct traced traced = read_traced(set);
    expect_equal(traced.kernels, 1);
    expect_equal(traced.kernel_ns, CH_NO_VALUE);
    expect_equal(traced.work, 500 + 2 * FAKE_COPY_WORK);
    expect_message("has no times for its nodes");
}

static void count_graph_with_no_trace_events(void)
{
    struct ch_set *own = start_counting(REPLAYED);
    launch_graph();
    expect_counts(own, 1, 500, 0);
    ch_set_destroy(own);
}

static void beside_another_threads_tracing(int unused)
{
    (void)unused;
    begin(0, LARGE);
    run_in_thread(count_graph_with_no_trace_events);
    expect_words(mixed.x, 1);
}

static atomic_int stage;
enum { BEGUN = 1, MAY_ACT, HAS_ACTED };

static void await_stage(int wanted)
{
    while (stage < wanted)
        usleep(100);
}

static void wait_in_the_launch(const char *function, bool has_acted)
{
    if (strcmp(function, "cuGraphLaunch") != 0)
        return;
    stage = has_acted ? HAS_ACTED : BEGUN;
    await_stage(MAY_ACT);
}

static void *launch_in_thread(void *unused)
{
    use_device(0);
    launch_graph();
    return unused;
}

static pthread_t launcher;

static void begin_launch(void)
{
    fake_machine.delay = wait_in_the_launch;
    expect_equal(pthread_create(&launcher, NULL, launch_in_thread, NULL), 0);
    await_stage(BEGUN);
}

static void end_launch(void)
{
    stage = MAY_ACT;
    pthread_join(launcher, NULL);
}

static void counting_starts_during_a_launch(int unused)
{
    (void)unused;
    begin(0, LARGE);
    begin_launch();
    start_counting(LIVE);
    end_launch();
    expect_words(mixed.x, 1);
}

static int switches_left;

/* The launch then goes ahead while the engine holds its locks, so it cannot be joined here. */
static void launch_between_switches(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (strcmp(function, "cuptiActivityDisable") != 0 || switches_left--)
        return;
    stage = MAY_ACT;
    await_stage(HAS_ACTED);
}

static void tracing_stops_during_a_launch(int switches)
{
    begin(0, LARGE);
    switches_left = switches;
    fake_machine.on_engine_call = launch_between_switches;
    begin_launch();
    ENGINE_OK(ch_set_stop(set));
    end_launch();
    expect_words(mixed.x, 1);
}

int main(int argc, char **argv)
{
    cases_begin(argc, argv);
    for (int variant = 0; variant < 6; variant++)
        run_case(known_values, variant, "a graph with a %s copy and fill, with %d passes",
                 variant % 2 ? "large" : "small", variant / 2);
    run_case(changed_sizes, false, "sizes follow a change of a node");
    run_case(changed_sizes, true, "sizes follow an update");
    run_case(change_overtakes_a_launch, false, "a change that overtakes a launch leaves no size");
    run_case(change_overtakes_a_launch, true, "nor does such an update");
    run_case(older_than_tracing, LARGE, "an older graph has sizes until it is changed");
    run_case(older_than_tracing, SMALL, "but not for what is run as a kernel");
    run_case(child_graph, 0, "nor has a child graph");
    run_case(counted_as_a_whole, 0, "a graph that is counted live has no times");
    run_case(beside_another_threads_tracing, 0, "a graph of a set with no trace events survives");
    run_case(counting_starts_during_a_launch, 0, "a graph survives the start of counting");
    for (int switches = 0; switches < 4; switches++)
        run_case(tracing_stops_during_a_launch, switches,
                 "a graph survives the end of tracing, after %d of its switches", switches);
    return cases_end();
}
