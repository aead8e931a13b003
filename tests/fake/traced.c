#include "fake/traced.h"

#include <pthread.h>
#include <string.h>

static const char *const events[] = {"trace.kernel_count",
                                     "trace.kernel_ns",
                                     "trace.memcpy_count",
                                     "trace.memcpy_bytes",
                                     "trace.memcpy_ns",
                                     "trace.memcpy_bytes:kind=htod",
                                     "trace.memset_bytes",
                                     "launches_unmeasured",
                                     "overhead_ns",
                                     "smsp__inst_executed.sum",
                                     "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"};

struct ch_set *start_tracing(int passes)
{
    return start_events(events, CH_COUNT_OF(events) - 2 + (size_t)passes);
}

struct traced read_traced(struct ch_set *set)
{
    int64_t values[CH_COUNT_OF(events)] = {0};
    struct traced traced;
    ENGINE_OK(ch_set_read(set, values));
    memcpy(&traced, values, sizeof traced);
    return traced;
}

struct mixed_graph capture_mixed_graph(size_t bytes)
{
    struct mixed_graph mixed = {0};
    CUstream stream = make_stream();
    CUgraphNode nodes[3];
    size_t count = CH_COUNT_OF(nodes);
    OK(cuMemAlloc(&mixed.x, (size_t)2 * BYTES));
    OK(cuMemAlloc(&mixed.y, BYTES));
    memset(fake_pointer(mixed.x), 0, BYTES); /* a fill would be traced */
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(kernels.increment, stream, mixed.x, 0);
    OK(cuMemcpyAsync(mixed.x + BYTES, mixed.y, bytes, stream));
    OK(cuMemsetD8Async(mixed.y, 7, 2 * bytes, stream));
    OK(cuStreamEndCapture(stream, &mixed.graph));
    OK(cuGraphGetNodes(mixed.graph, nodes, &count));
    mixed.fill = nodes[0];
    mixed.copy = nodes[1];
    return mixed;
}

CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec exec;
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

static void *call_on_device(void *function)
{
    use_device(0);
    (*(void (**)(void))function)();
    return NULL;
}

void run_in_thread(void (*function)(void))
{
    pthread_t thread;
    expect_equal(pthread_create(&thread, NULL, call_on_device, (void *)&function), 0);
    pthread_join(thread, NULL);
}
