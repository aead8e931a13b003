/* Building a graph node by node. */
#ifndef GRAPH_PARTS_H
#define GRAPH_PARTS_H

#include "fake/program.h"

static inline CUDA_KERNEL_NODE_PARAMS describe_node(CUfunction kernel, CUdeviceptr first,
                                                    CUdeviceptr second)
{
    static struct arguments given;
    static void *parameters[] = {&given.x, &given.count, &given.y};
    given = (struct arguments){first, WORDS, second};
    CUfunction function;
    OK(cuKernelGetFunction(&function, (CUkernel)kernel));
    return (CUDA_KERNEL_NODE_PARAMS){function, 1, 1, 1, 32, 1, 1, 0, parameters, NULL, NULL, NULL};
}

static inline CUgraphNode add_kernel(CUgraph graph, const CUgraphNode *after, size_t count,
                                     CUDA_KERNEL_NODE_PARAMS parameters)
{
    CUgraphNode node;
    OK(cuGraphAddKernelNode(&node, graph, after, count, &parameters));
    return node;
}

static inline CUgraph create_graph(void)
{
    CUgraph graph;
    OK(cuGraphCreate(&graph, 0));
    return graph;
}

static inline CUgraphExec instantiate(CUgraph graph)
{
    CUgraphExec exec;
    OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return exec;
}

#endif
