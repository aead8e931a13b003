/* What the cases on tracing share. */
#ifndef TRACED_H
#define TRACED_H

#include "fake/counting.h"
#include "fake/program.h"

struct traced {
    int64_t kernels, kernel_ns, copies, copy_bytes, copy_ns, bytes_to_device, fill_bytes;
    int64_t unmeasured, overhead_ns;
    int64_t work; /* as the counters see it */
};

/* A set of those events, with counters that take that many passes: 0, 1 or 2. */
struct ch_set *start_tracing(int passes);
struct traced read_traced(struct ch_set *set);

/* An increment of x, a copy of that size from y to x's end, and a fill of y that is twice it. */
struct mixed_graph {
    CUgraph graph;
    CUgraphNode copy, fill;
    CUdeviceptr x, y;
};

struct mixed_graph capture_mixed_graph(size_t bytes);
CUgraphExec instantiate(CUgraph graph);

/* Runs the function in a thread of its own, on device 0, and waits for it. */
void run_in_thread(void (*function)(void));

#endif
