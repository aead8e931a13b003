/* Reads a graph's nodes from the driver. */
#ifndef CH_GRAPH_WALK_H
#define CH_GRAPH_WALK_H

#include "work/graph.h"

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
