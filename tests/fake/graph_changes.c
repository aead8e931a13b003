/* A graph is replayed as it is now. If that is not known for sure, it is not replayed at all. */
#include "fake/graph_parts.h"
#include "fake/rules.h"

#include <cupti.h>
#include <string.h>
#include <sys/mman.h>

#define LOST_TRACK "could not be followed"

static CUdeviceptr y;
static CUcontext context;
static CUgraphNode nodes[2];
static struct ch_set *set;

/* The work of an increment tells x from y. */
static void set_up(void)
{
    set = begin(EARLY);
    y = allocate_zeroed(BYTES);
    OK(cuMemsetD32Async(y, 7, WORDS, NULL));
    OK(cuCtxGetCurrent(&context));
}

static void expect_replayed(CUgraphExec exec)
{
    OK(cuGraphLaunch(exec, NULL));
    expect_exact(set);
}

static void expect_refused(CUgraphExec exec, const char *cause)
{
    struct reading before = read_set(set);
    uint64_t replayed = fake_usage().replayed_kernels;
    OK(cuGraphLaunch(exec, NULL));
    struct reading after = read_set(set);
    expect(after.unmeasured > before.unmeasured && after.measured == before.measured);
    expect_message(cause);
    expect_equal(fake_usage().replayed_kernels, replayed);
}

static void update(CUgraphExec exec, CUgraph graph)
{
    OK(cuGraphExecUpdate(exec, graph, &(CUgraphExecUpdateResultInfo){0}));
}

enum shape { CHAIN, SIDE_BY_SIDE };

/* The kernel on x, and an increment of y. */
static CUgraph make_pair(enum shape shape, CUfunction kernel)
{
    CUgraph graph = create_graph();
    nodes[0] = add_kernel(graph, NULL, 0, describe_node(kernel, x, 0));
    nodes[1] = add_kernel(graph, nodes, shape == CHAIN, describe_node(kernels.increment, y, 0));
    return graph;
}

static void disabled_node_and_an_update(int shape)
{
    set_up();
    CUgraphExec exec = instantiate(make_pair(shape, kernels.increment));
    OK(cuGraphNodeSetEnabled(exec, nodes[0], 0));
    update(exec, make_pair(shape, kernels.increment));
    if (shape == CHAIN)
        expect_replayed(exec);
    else
        expect_refused(exec, LOST_TRACK);
    expect_words(x, 0);
    expect_words(y, 8);
}

/* The driver may have paired the disabled node with either new one. */
static void excluded_kernel_may_be_enabled(int unused)
{
    (void)unused;
    set_up();
    CUgraphExec exec = instantiate(make_pair(SIDE_BY_SIDE, kernels.increment));
    OK(cuGraphNodeSetEnabled(exec, nodes[0], 0));
    update(exec, make_pair(SIDE_BY_SIDE, kernels.nccl));
    expect_refused(exec, "it is excluded");
}

static void node_is_named_after_an_update(int is_named)
{
    set_up();
    CUgraphExec exec = instantiate(make_pair(SIDE_BY_SIDE, kernels.increment));
    CUgraphNode first = nodes[0];
    update(exec, make_pair(SIDE_BY_SIDE, kernels.increment));
    if (!is_named) {
        expect_replayed(exec);
        return;
    }
    OK(cuGraphNodeSetEnabled(exec, first, 0));
    expect_refused(exec, LOST_TRACK);
}

static void changed_from_another_context(int unused)
{
    (void)unused;
    set_up();
    CUgraphExec exec = instantiate(make_pair(CHAIN, kernels.increment));
    CUDA_KERNEL_NODE_PARAMS changed = describe_node(kernels.increment, y, 0);
    create_context(0);
    OK(cuGraphExecKernelNodeSetParams(exec, nodes[0], &changed));
    OK(cuCtxSetCurrent(context));
    expect_refused(exec, LOST_TRACK);
    expect_words(y, 9);
}

static void second_kernel_is_another_contexts(int unused)
{
    (void)unused;
    set_up();
    CUgraph graph = make_pair(CHAIN, kernels.increment);
    create_context(0);
    add_kernel(graph, &nodes[1], 1, describe_node(kernels.increment, allocate_zeroed(BYTES), 0));
    OK(cuCtxSetCurrent(context));
    expect_refused(instantiate(graph), "another context or GPU");
}

static CUgraph increment_of(CUdeviceptr address)
{
    CUgraph graph = create_graph();
    add_kernel(graph, NULL, 0, describe_node(kernels.increment, address, 0));
    return graph;
}

enum node { FILL, COPY, LAUNCH, CHILD, CHILD_BY_ITS_OWN_CALL, NODES };

/* As it is built, the graph leaves 7 + 3 in x. Each of the changes alters that. */
static CUgraph make_one_of_each(CUgraphNode *each, CUgraphNodeParams *changes)
{
    CUgraph graph = create_graph();
    CUDA_MEMCPY3D copy = fake_flat_copy(x, y, BYTES);
    OK(cuGraphAddMemsetNode(&each[FILL], graph, NULL, 0,
                            &(CUDA_MEMSET_NODE_PARAMS){y, 0, 7, 4, WORDS, 1}, context));
    OK(cuGraphAddMemcpyNode(&each[COPY], graph, &each[FILL], 1, &copy, context));
    each[LAUNCH] = add_kernel(graph, &each[COPY], 1, describe_node(kernels.increment, x, 0));
    OK(cuGraphAddChildGraphNode(&each[CHILD], graph, &each[LAUNCH], 1, increment_of(x)));
    add_kernel(graph, &each[CHILD], 1, describe_node(kernels.increment, x, 0));

    changes[FILL].type = CU_GRAPH_NODE_TYPE_MEMSET;
    changes[FILL].memset = (CUDA_MEMSET_NODE_PARAMS_v2){y, 0, 20, 4, WORDS, 1, context};
    changes[COPY].type = CU_GRAPH_NODE_TYPE_MEMCPY;
    changes[COPY].memcpy.copyParams = fake_flat_copy(y, x, BYTES);
    changes[CHILD].type = CU_GRAPH_NODE_TYPE_GRAPH;
    changes[CHILD].graph.graph = increment_of(y);
    CUDA_KERNEL_NODE_PARAMS kernel = describe_node(kernels.increment, y, 0);
    changes[LAUNCH].type = CU_GRAPH_NODE_TYPE_KERNEL;
    memcpy(&changes[LAUNCH].kernel, &kernel, sizeof kernel);
    return graph;
}

static void node_is_changed(int node)
{
    static const uint32_t results[NODES] = {20 + 3, 0 + 3, 7 + 2, 7 + 2, 7 + 2};
    static CUgraphNodeParams changes[NODES];
    CUgraphNode each[NODES];
    set_up();
    CUgraphExec exec = instantiate(make_one_of_each(each, changes));
    if (node == CHILD_BY_ITS_OWN_CALL)
        OK(cuGraphExecChildGraphNodeSetParams(exec, each[CHILD], changes[CHILD].graph.graph));
    else
        OK(cuGraphExecNodeSetParams(exec, each[node], &changes[node]));
    expect_replayed(exec);
    expect_words(x, results[node]);
}

/* Its struct is shorter, and here nothing can be read after it. */
static void kernel_is_changed_by_the_older_call(int unused)
{
    (void)unused;
    set_up();
    CUgraphExec exec = instantiate(make_pair(CHAIN, kernels.increment));
    char *pages = mmap(NULL, 2 * GRANULE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(pages != MAP_FAILED && !mprotect(pages, GRANULE, PROT_READ | PROT_WRITE));
    CUDA_KERNEL_NODE_PARAMS changed = describe_node(kernels.increment, y, 0);
    size_t size = sizeof(CUDA_KERNEL_NODE_PARAMS_v1);
    cuGraphExecKernelNodeSetParams_v2_params call = {
        exec, nodes[0], memcpy(pages + GRANULE - size, &changed, size)};
    fake_report_call("cuGraphExecKernelNodeSetParams", &call, fake_set_kernel_node_v1);
    expect_replayed(exec);
    expect_words(x, 0);
    expect_words(y, 9);
}

enum source { ARRAY, ARRAY_BY_A_CHANGE, MANAGED, REGISTERS, ROWS_ON_THE_HOST, SOURCES };

static CUDA_MEMCPY3D copy_from(enum source source)
{
    static uint32_t registers[WORDS];
    CUDA_MEMCPY3D copy = fake_flat_copy(x, y, BYTES);
    if (source == MANAGED) {
        copy.srcDevice = (uintptr_t)allocate_managed(BYTES);
    } else if (source == REGISTERS) {
        OK(cuMemHostRegister(registers, BYTES, CU_MEMHOSTREGISTER_IOMEMORY));
        copy.srcDevice = (uintptr_t)registers;
    } else if (source == ROWS_ON_THE_HOST) {
        copy.srcDevice = (uintptr_t)allocate_pinned(BYTES);
        copy.WidthInBytes = copy.srcPitch = copy.dstPitch = BYTES / 2;
        copy.Height = 2;
    } else {
        /* The driver ignores the address, which a replay would use. */
        copy.srcMemoryType = CU_MEMORYTYPE_ARRAY;
        OK(cuArray3DCreate(&copy.srcArray,
                           &(CUDA_ARRAY3D_DESCRIPTOR){.Width = WORDS,
                                                      .Format = CU_AD_FORMAT_UNSIGNED_INT32,
                                                      .NumChannels = 1}));
    }
    return copy;
}

static void copy_cannot_be_recorded(int source)
{
    static const char *const causes[SOURCES] = {"copy of an array", LOST_TRACK, "managed memory",
                                                "managed memory", "rows on the host"};
    set_up();
    CUgraph graph = create_graph();
    CUDA_MEMCPY3D odd = copy_from(source), plain = fake_flat_copy(x, y, BYTES);
    OK(cuGraphAddMemcpyNode(nodes, graph, NULL, 0, source == ARRAY_BY_A_CHANGE ? &plain : &odd,
                            context));
    add_kernel(graph, nodes, 1, describe_node(kernels.increment, x, 0));
    CUgraphExec exec = instantiate(graph);
    if (source == ARRAY_BY_A_CHANGE)
        OK(cuGraphExecMemcpyNodeSetParams(exec, nodes[0], &odd, context));
    expect_refused(exec, causes[source]);
}

static void another_graph_is_for_kernels_to_launch(int unused)
{
    CUgraphExec inner;
    (void)unused;
    set_up();
    CUgraphExec outer = instantiate(increment_of(x));
    OK(cuGraphInstantiateWithFlags(&inner, increment_of(y),
                                   CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH));
    expect_refused(outer, "launch other graphs");
}

/* Its kernel waits for the host, so the next launch must not wait for it until the time is up. */
static void graph_cannot_be_read(int is_an_update)
{
    set_setting("WAIT_MS", "30");
    set_setting("TIMEOUT_MS", "10000");
    set_up();
    increment(y, 1); /* nothing is waited for long until the context has once been seen idle */
    expect_exact(set);
    CUgraphExec exec = is_an_update ? instantiate(make_pair(CHAIN, kernels.hidden)) : NULL;
    CUgraph waiting = make_pair(CHAIN, kernels.spin);
    fake_fail_function("cuGraphGetNodes");
    if (is_an_update)
        update(exec, waiting);
    else
        exec = instantiate(waiting);
    fake_fail_function(NULL);
    expect_refused(exec, "could not be read");
    increment(x, 1);
    expect_equal(read_set(set).measured, 1);
    expect_equal(count_messages("PAPI_CUDAHOOK_TIMEOUT_MS"), 0);
    gate = 1;
    expect_words(x, 2);
}

/* The graph maps the same address again, at each launch. */
static void allocation_outlives_its_free(int unused)
{
    (void)unused;
    set_up();
    CUgraph graph = create_graph();
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.bytesize = BYTES};
    OK(cuGraphAddMemAllocNode(nodes, graph, NULL, 0, &allocation));
    add_kernel(graph, nodes, 1, describe_node(kernels.hidden, ~allocation.dptr, 0));
    CUgraphExec exec = instantiate(graph);
    expect_refused(exec, "allocates memory that it does not free");
    fake_report_call("cuMemFreeAsync", &(cuMemFreeAsync_params){.dptr = allocation.dptr}, NULL);
    OK(cuGraphLaunch(exec, NULL));
    increment(allocation.dptr, 1);
    expect_counts(set, 0, 0, 3);
    expect_message("memory that a graph allocates");
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {excluded_kernel_may_be_enabled, "an excluded kernel may have been enabled by an update"},
        {changed_from_another_context, "a change from another context is not followed"},
        {kernel_is_changed_by_the_older_call, "a change by the call of CUDA 11 is followed"},
        {second_kernel_is_another_contexts, "a graph with kernels of two contexts is unmeasured"},
        {another_graph_is_for_kernels_to_launch, "none is replayed once kernels can launch one"},
        {allocation_outlives_its_free, "a graph's allocation stays the graph's after a free"},
    };
    static const struct paired_case pairs[] = {
        {disabled_node_and_an_update,
         {"a chain's disabled node stays so after an update",
          "with branches, it is not known which that is"}},
        {node_is_named_after_an_update,
         {"branches are replayed after an update", "but not once an old node is named"}},
        {graph_cannot_be_read,
         {"a graph that cannot be read may wait", "so may an update that cannot be read"}},
    };
    static const char *const kinds[NODES] = {"fill", "copy", "kernel", "child",
                                             "child, by its own call"};
    static const char *const sources[SOURCES] = {"an array", "an array, after a change",
                                                 "managed memory", "a device's registers",
                                                 "rows on the host"};
    cases_begin(argc, argv);
    run_each(cases, CH_COUNT_OF(cases));
    run_each_pair(pairs, CH_COUNT_OF(pairs));
    for (int i = 0; i < NODES; i++)
        run_case(node_is_changed, i, "a replay follows the change of a %s", kinds[i]);
    for (int i = 0; i < SOURCES; i++)
        run_case(copy_cannot_be_recorded, i, "no replay of a copy from %s", sources[i]);
    return cases_end();
}
