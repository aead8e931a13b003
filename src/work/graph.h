/*
 * The executable graphs that we saw instantiated, each flattened to its operations in an order that
 * respects its edges. A replay runs those singly, so each kernel can have its own range, and copies
 * and fills stay outside the ranges.
 */
#ifndef CH_GRAPH_H
#define CH_GRAPH_H

#include "work/graph_walk.h"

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
