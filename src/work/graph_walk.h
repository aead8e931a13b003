/* Reads a graph's nodes from the driver. */
#ifndef CH_GRAPH_WALK_H
#define CH_GRAPH_WALK_H

#include "context/context.h"
#include "memory/registry.h"
#include "work/op.h"

struct ch_graph_step {
    CUgraphNode node;   /* as the program names it in updates; NULL if that is not known */
    CUgraphNode parent; /* the outermost child graph node that holds it, if any */
    bool is_enabled;
    struct ch_op op; /* a clone, whose kernel pointer may be stale */
};

/* A copy or fill as the program has described it, whether or not it can be replayed. */
struct ch_graph_transfer {
    CUgraphNode node;
    size_t bytes;
    bool is_copy;
    CUmemorytype from_type, to_type;
    CUdeviceptr from, to;
};

struct ch_graph {
    CUcontext context;
    CH_VECTOR(struct ch_graph_step) steps;
    /* Those that the latest call has made or changed, or none if they are not all known. */
    CH_VECTOR(struct ch_graph_transfer) new_transfers;
    CH_VECTOR(struct ch_allocation) allocations; /* only while it is read */
    bool has_child, allocates;
    const char *obstacle;      /* why it cannot be replayed, or NULL */
    bool may_block;            /* has a node that may wait for the outside world */
    CUcontext kernels_context; /* where its kernels run, if the driver says */
    bool spans_contexts, waits_for_events;
    bool is_chain; /* no two nodes can run at once, so their order is the only one */
};

/* Appends the steps of `source`, and notes any node that is an obstacle or may block. */
ch_status ch_graph_walk(struct ch_context *context, CUgraph source, CUgraphNode parent,
                        struct ch_graph *graph);

/* Describes a kernel node, good until the next call. */
ch_status ch_graph_read_kernel(struct ch_context *context, const CUDA_KERNEL_NODE_PARAMS *params,
                               CUlaunchAttribute *attributes, unsigned attribute_count,
                               struct ch_op *op);

struct ch_op ch_graph_read_fill(const CUDA_MEMSET_NODE_PARAMS *params);

/* These add to the graph's new transfers. */
ch_status ch_graph_note_copy(struct ch_graph *graph, CUgraphNode node, const CUDA_MEMCPY3D *copy);
ch_status ch_graph_note_fill(struct ch_graph *graph, CUgraphNode node,
                             const CUDA_MEMSET_NODE_PARAMS *fill);

#endif
