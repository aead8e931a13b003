/*
 * The executable graphs that we saw instantiated, each flattened to its operations in an order that
 * respects its edges. A replay runs those singly, so each kernel can have its own range, and copies
 * and fills stay outside the ranges.
 */
#ifndef CH_GRAPH_H
#define CH_GRAPH_H

#include "context/context.h"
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
    bool has_child;
    const char *obstacle;      /* why it cannot be replayed, or NULL */
    bool may_block;            /* has a node that may wait for the outside world */
    CUcontext kernels_context; /* where its kernels run, if the driver says */
    bool spans_contexts;
    bool is_chain; /* no two nodes can run at once, so their order is the only one */
};

/* These follow the driver's calls. What they cannot follow makes an obstacle. */
void ch_graph_instantiate(struct ch_context *context, CUgraphExec handle, CUgraph source,
                          bool is_device_launched);
void ch_graph_update(struct ch_context *context, CUgraphExec handle, CUgraph source);
void ch_graph_set_kernel(struct ch_context *context, CUgraphExec handle, CUgraphNode node,
                         const CUDA_KERNEL_NODE_PARAMS *params);
void ch_graph_set_copy(CUgraphExec handle, CUgraphNode node, const CUDA_MEMCPY3D *params);
void ch_graph_set_fill(CUgraphExec handle, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *params);
void ch_graph_set_child(struct ch_context *context, CUgraphExec handle, CUgraphNode node,
                        CUgraph source);
void ch_graph_set_enabled(CUgraphExec handle, CUgraphNode node, bool is_enabled);
void ch_graph_clear_new_transfers(CUgraphExec handle);
void ch_graph_obstruct(CUgraphExec handle);
void ch_graph_destroy(CUgraphExec handle);

/* NULL for a graph that was built before we attached. */
const struct ch_graph *ch_graph_find(CUgraphExec handle);

/* With NULL, of every context. */
void ch_graph_forget(CUcontext context);

#endif
