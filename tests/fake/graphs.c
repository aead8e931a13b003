/* Graphs and stream capture. */
#include "fake/counting.h"
#include "fake/graph_parts.h"

#include <pthread.h>

static CUdeviceptr x, y;
static CUstream stream;
static CUcontext context;

static void set_up(enum attach attach)
{
    context = start_program(attach);
    x = allocate_zeroed(BYTES);
    y = allocate_zeroed(BYTES);
    stream = make_stream();
}

static struct ch_set *begin(int variant)
{
    set_up(ATTACH(variant));
    return start_counting(COUNTING(variant));
}

static CUgraph end_capture(void)
{
    CUgraph graph;
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

static CUgraph capture_increments(CUdeviceptr address, int launches)
{
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < launches; i++)
        launch(kernels.increment, stream, address, 0);
    return end_capture();
}

static void launch_graph(CUgraphExec exec)
{
    OK(cuGraphLaunch(exec, stream));
}

/* A live graph is one range, so a metric of elapsed time is that of the whole graph. */
static void expect_all_work(struct ch_set *set)
{
    struct reading reading = read_set(set);
    OK(cuCtxSynchronize());
    expect_equal(reading.unmeasured, 0);
    expect_equal(reading.kernels, ran.kernels);
    expect_equal(reading.work, ran.work);
    expect(reading.time == ran.work || count_messages("graph") == 1);
}

static void captured_graph(int variant)
{
    struct ch_set *set = begin(variant);
    launch(kernels.increment, stream, x, 0);
    CUgraph graph = capture_increments(x, 3);
    expect_counts(set, 1, 500, 0);
    CUgraphExec exec = instantiate(graph);
    OK(cuGraphDestroy(graph));
    launch_graph(exec);
    launch(kernels.increment, stream, x, 0);
    launch_graph(exec);
    OK(cuGraphExecDestroy(exec));
    expect_all_work(set);
    expect_words(x, 8);
}

static void copies_and_fills(int variant)
{
    struct ch_set *set = begin(variant);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, stream, x, 0);
    OK(cuMemcpyDtoDAsync(y, x, BYTES, stream));
    OK(cuMemsetD32Async(x, 20, WORDS, stream));
    launch(kernels.increment, stream, y, 0);
    CUgraphExec exec = instantiate(end_capture());
    launch_graph(exec);
    launch_graph(exec);
    expect_counts(set, 4, 500 + 501 + 520 + 521, 0);
    expect_words(y, 22);
}

static void diamond_with_a_child(int variant)
{
    struct ch_set *set = begin(variant);
    CUgraph graph = create_graph(), child = capture_increments(y, 2);
    CUgraphNode top = add_kernel(graph, NULL, 0, describe_node(kernels.increment, y, 0)), sides[2],
                join;
    sides[0] = add_kernel(graph, &top, 1, describe_node(kernels.increment, x, 0));
    OK(cuGraphAddChildGraphNode(&sides[1], graph, &top, 1, child));
    OK(cuGraphAddEmptyNode(&join, graph, sides, 2));
    add_kernel(graph, &join, 1, describe_node(kernels.mix, x, y));
    launch_graph(instantiate(graph));
    expect_all_work(set);
    expect_words(x, 3 * 1 + 3);
}

static void updates(int variant)
{
    struct ch_set *set = begin(variant);
    CUgraph graph = create_graph();
    CUgraphNode first = add_kernel(graph, NULL, 0, describe_node(kernels.increment, x, 0));
    CUgraphNode second = add_kernel(graph, &first, 1, describe_node(kernels.increment, x, 0));
    CUgraphExec exec = instantiate(graph);
    launch_graph(exec);
    CUDA_KERNEL_NODE_PARAMS changed = describe_node(kernels.mix, y, x);
    OK(cuGraphExecKernelNodeSetParams(exec, second, &changed));
    launch_graph(exec);
    OK(cuGraphNodeSetEnabled(exec, first, 0));
    launch_graph(exec);
    OK(cuGraphNodeSetEnabled(exec, first, 1));
    CUgraphExecUpdateResultInfo info;
    expect_equal(CU(cuGraphExecUpdate(exec, capture_increments(x, 3), &info)),
                 CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    launch_graph(exec);
    expect_all_work(set);
    OK(cuGraphExecUpdate(exec, capture_increments(y, 2), &info));
    launch_graph(exec);
    changed = describe_node(kernels.increment, x, 0);
    OK(cuGraphExecKernelNodeSetParams(exec, second, &changed));
    launch_graph(exec);
    expect_all_work(set);
    expect_words(x, 5);
    expect_words(y, 40 + 3);
}

static void update_while_stopped(int variant)
{
    struct ch_set *set = begin(variant);
    CUgraphExec exec = instantiate(capture_increments(x, 2));
    ENGINE_OK(ch_set_stop(set));
    OK(cuGraphExecUpdate(exec, capture_increments(y, 2), &(CUgraphExecUpdateResultInfo){0}));
    OK(cuMemsetD32Async(y, 7, WORDS, stream));
    ENGINE_OK(ch_set_start(set));
    launch_graph(exec);
    expect_all_work(set);
}

static void expect_live_only(struct ch_set *set, enum counting counting)
{
    if (counting < REPLAYED) {
        expect_all_work(set);
        return;
    }
    struct reading reading = read_set(set);
    expect(reading.unmeasured > 0);
    expect_equal(reading.work, 0);
    expect_message("graph");
}

static void built_before_attach(int counting)
{
    set_up(LATE);
    CUgraphExec exec = instantiate(capture_increments(x, 3));
    struct ch_set *set = start_counting(counting);
    OK(cuCtxSynchronize()); /* which rules out an older capture */
    launch_graph(exec);
    expect_live_only(set, counting);
    OK(cuCtxSynchronize());
    expect_words(x, 3);
}

static void node_is_updated_by_a_kernel(int counting)
{
    struct ch_set *set = begin(counting);
    struct arguments given = {x, WORDS, 0};
    CUlaunchAttribute updatable = {.id = CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE,
                                   .value.deviceUpdatableKernelNode.deviceUpdatable = 1};
    OK(cuMemsetD32Async(y, 7, WORDS, stream));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 32, 1, 1, 0, stream, &updatable, 1},
                        kernels.increment, (void *[]){&given.x, &given.count, &given.y}, NULL));
    CUgraphExec exec = instantiate(end_capture());
    given.x = y;
    fake_update_from_device(exec, 0, &given, sizeof given);
    launch_graph(exec);
    expect_live_only(set, counting);
    expect_equal(fake_usage().replayed_kernels, 0);
    OK(cuCtxSynchronize());
    expect_words(x, 0);
    expect_words(y, 8);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void host_node(int counting)
{
    struct ch_set *set = begin(counting);
    int calls = 0;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, stream, x, 0);
    OK(cuLaunchHostFunc(stream, count_call, &calls));
    launch_graph(instantiate(end_capture()));
    OK(cuCtxSynchronize());
    expect_live_only(set, counting);
    expect_equal(calls, 1);
    expect_words(x, 1);
}

static void download_node(int counting)
{
    struct ch_set *set = begin(counting);
    uint32_t *result = allocate_pinned(BYTES);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, stream, x, 0);
    OK(cuMemcpyDtoHAsync(result, x, BYTES, stream));
    launch_graph(instantiate(end_capture()));
    OK(cuCtxSynchronize());
    expect_equal(result[0], 1);
    result[0] = 9;
    expect_all_work(set);
    expect_equal(result[0], 9);
}

static void allocation_node(int counting)
{
    struct ch_set *set = begin(counting);
    CUgraph graph = create_graph();
    CUgraphNode node;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.bytesize = BYTES};
    OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &allocation));
    add_kernel(graph, &node, 1, describe_node(kernels.increment, allocation.dptr, 0));
    launch_graph(instantiate(graph));
    expect_live_only(set, counting);
    launch(kernels.increment, stream, allocation.dptr, 0);
    read_set(set);
    OK(cuCtxSynchronize());
    expect_words(allocation.dptr, 0xa5a5a5a5 + 2);
}

static int64_t set_to_eight(const void *arguments)
{
    uint32_t *words = fake_reach(((const struct arguments *)arguments)->x, BYTES);
    for (size_t i = 0; i < WORDS; i++)
        words[i] = 8;
    return book(WORDS);
}

static void scratch_memory(int counting)
{
    set_setting("GRAPH_MEMORY", "plain");
    struct ch_set *set = begin(counting);
    CUgraph graph = create_graph();
    CUgraphNode node;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.bytesize = BYTES};
    OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &allocation));
    node = add_kernel(graph, &node, 1,
                      describe_node(make_kernel("set", set_to_eight), allocation.dptr, 0));
    node = add_kernel(graph, &node, 1, describe_node(kernels.mix, x, allocation.dptr));
    OK(cuGraphAddMemFreeNode(&node, graph, (CUgraphNode[]){node}, 1, allocation.dptr));
    CUgraphExec exec = instantiate(graph);
    launch_graph(exec);
    launch_graph(exec);
    OK(cuCtxSynchronize());
    uint32_t *freed = fake_pointer(allocation.dptr);
    *freed = 99;
    expect_exact(set);
    expect_equal(*freed, 99);
    expect_words(x, 3 * 8 + 8);
}

static void excluded_node(int counting)
{
    struct ch_set *set = begin(counting);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.nccl, stream, y, 0);
    launch_graph(instantiate(end_capture()));
    increment(x, 1);
    expect_counts(set, 0, 0, 2);
    gate = 1;
    OK(cuCtxSynchronize());
    expect_words(y, 1);
}

static void *launch_beside_capture(void *own_stream)
{
    OK(cuCtxSetCurrent(context));
    launch(kernels.increment, own_stream, y, 0);
    launch(kernels.increment, own_stream, y, 0);
    return NULL;
}

enum { CAPTURE_MODES = 3 };

/* The fake ends the case at any call of the engine that would invalidate the capture. */
static void capture_survives(int variant)
{
    struct ch_set *set = begin(variant / CAPTURE_MODES);
    CUstream other = make_stream();
    launch(kernels.increment, other, y, 0);
    OK(cuStreamBeginCapture(stream, (CUstreamCaptureMode)(variant % CAPTURE_MODES)));
    launch(kernels.increment, stream, x, 0);
    pthread_t thread;
    expect_equal(pthread_create(&thread, NULL, launch_beside_capture, other), 0);
    pthread_join(thread, NULL);
    expect_counts(set, 1, 500, 2);
    expect_message("capture");
    OK(cuMemsetD32Async(x, 7, WORDS, stream));
    launch(kernels.increment, stream, x, 0);
    CUgraphExec exec = instantiate(end_capture());
    launch(kernels.increment, other, y, 0);
    expect_counts(set, 2, 500 + 503, 2);
    launch_graph(exec);
    OK(cuCtxSynchronize());
    expect_words(x, 8);
    expect_words(y, 4);
}

static void overlapping_captures(int counting)
{
    struct ch_set *set = begin(counting);
    CUstream second = make_stream(), third = make_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuStreamBeginCapture(second, CU_STREAM_CAPTURE_MODE_RELAXED));
    end_capture();
    launch(kernels.increment, third, x, 0);
    CUgraph graph;
    OK(cuStreamEndCapture(second, &graph));
    expect_equal(CU(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL)),
                 CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    launch(kernels.increment, third, x, 0);
    expect_counts(set, 1, 501, 1);
}

static void start_and_stop_in_a_capture(int counting)
{
    struct ch_set *set = begin(counting);
    launch(kernels.increment, stream, x, 0);
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, stream, x, 0);
    ENGINE_OK(ch_set_stop(set));
    launch(kernels.increment, stream, x, 0);
    ENGINE_OK(ch_set_start(set));
    launch(kernels.increment, stream, x, 0);
    expect_counts(set, 0, 0, 0);
    launch_graph(instantiate(end_capture()));
    expect_equal(read_set(set).work, 501 + 502 + 503);
}

static void update_brings_an_excluded_kernel(int counting)
{
    static atomic_int open_gate = 1;
    CUgraph sources[2];
    CUgraphExec exec;
    set_up(EARLY);
    for (int i = 0; i < 2; i++) {
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        OK(cuLaunchHostFunc(stream, fake_wait_for_gate, &open_gate));
        launch(i ? kernels.nccl : kernels.increment, stream, x, 0);
        OK(cuStreamEndCapture(stream, &sources[i]));
    }
    OK(cuGraphInstantiateWithFlags(&exec, sources[0], 0));
    OK(cuGraphExecUpdate(exec, sources[1], &(CUgraphExecUpdateResultInfo){0}));
    struct ch_set *set = start_counting(counting);
    OK(cuGraphLaunch(exec, stream));
    expect_counts(set, 0, 0, 1);
    expect_message("it is excluded");
    gate = 1;
    OK(cuCtxSynchronize());
}

/* Its one kernel is device 1's. Leaves device 0 current. */
static CUgraphExec graph_of_another_device(CUstream *its_stream)
{
    CUgraph source;
    CUgraphExec exec;
    fake_machine.devices = 2;
    set_up(EARLY);
    use_device(1);
    CUdeviceptr theirs = allocate_zeroed(BYTES);
    *its_stream = make_stream();
    OK(cuStreamBeginCapture(*its_stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, *its_stream, theirs, 0);
    OK(cuStreamEndCapture(*its_stream, &source));
    use_device(0);
    OK(cuGraphInstantiateWithFlags(&exec, source, 0));
    return exec;
}

static void kernel_of_another_device(int counting)
{
    CUstream its_stream;
    CUgraphExec exec = graph_of_another_device(&its_stream);
    struct ch_set *set = start_counting(counting);
    OK(cuGraphLaunch(exec, stream));
    expect_counts(set, 0, 0, 1);
    expect_message("another context or GPU");
}

static void set_for_the_kernels_device(int is_launched_there)
{
    static const char *const names[] = {"sm__ctas_launched.sum:device=1", "launches_unmeasured"};
    int64_t values[CH_COUNT_OF(names)];
    CUstream its_stream;
    CUgraphExec exec = graph_of_another_device(&its_stream);
    struct ch_set *set = start_events(names, CH_COUNT_OF(names));
    use_device(is_launched_there);
    OK(cuGraphLaunch(exec, is_launched_there ? its_stream : stream));
    ENGINE_OK(ch_set_read(set, values));
    expect_equal(values[0], is_launched_there);
    expect_equal(values[1], !is_launched_there);
    OK(cuCtxSynchronize());
}

int main(int argc, char **argv)
{
    static const struct named_case everywhere[] = {
        {captured_graph, "a captured graph"},
        {diamond_with_a_child, "a diamond with a child graph"},
        {updates, "a graph updated between launches"},
        {update_while_stopped, "a graph updated while nothing counts"},
    };
    static const struct named_case each_counting[] = {
        {built_before_attach, "a graph built before attaching"},
        {host_node, "a graph with a host node"},
        {node_is_updated_by_a_kernel, "a graph with a node that kernels can update"},
        {download_node, "a graph that copies to the host"},
        {allocation_node, "a graph that allocates"},
        {excluded_node, "a graph with an excluded kernel"},
        {update_brings_an_excluded_kernel, "an update brings one into a graph with a host node"},
        {kernel_of_another_device, "a graph with another GPU's kernel is unmeasured"},
        {overlapping_captures, "nothing opens until every capture has ended"},
        {start_and_stop_in_a_capture, "a stop and a start during a capture"},
    };
    static const char *const modes[CAPTURE_MODES] = {"global", "thread-local", "relaxed"};
    cases_begin(argc, argv);
    run_each_way(everywhere, CH_COUNT_OF(everywhere));
    run_each_counting(each_counting, CH_COUNT_OF(each_counting));
    run_case(set_for_the_kernels_device, false, "a set for that GPU alone marks it too");
    run_case(set_for_the_kernels_device, true, "and counts it if it is launched there");
    for (int i = 0; i < COUNTINGS; i++)
        run_case(copies_and_fills, i, "a graph's copies and fills are left out: %s",
                 counting_names[i]);
    for (int i = REPLAYED; i < COUNTINGS; i++)
        run_case(scratch_memory, i, "a graph that frees what it allocates: %s", counting_names[i]);
    for (int i = 0; i < CAPTURE_MODES * COUNTINGS; i++)
        run_case(capture_survives, i, "a %s capture survives other launches: %s",
                 modes[i % CAPTURE_MODES], counting_names[i / CAPTURE_MODES]);
    return cases_end();
}
