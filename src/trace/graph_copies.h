/*
 * The driver runs some of a graph's copies as kernels of its own, and CUPTI reports them as such,
 * with no size. This keeps what those nodes were asked to do. Safe from any thread.
 */
#ifndef CH_GRAPH_COPIES_H
#define CH_GRAPH_COPIES_H

#include "hook/calls.h"
#include "store/records.h"

/* For every call of CH_ROLE_GRAPH. */
void ch_graph_copies_follow(const struct ch_call *call);

/* Fills in the bytes, direction and kinds of the copy whose span is given, if it is known. */
bool ch_graph_copies_describe(struct ch_record_copy *copy);

/* Whether the graph has been updated, and the node was asked for another size than this. */
bool ch_graph_copies_contradict(const struct ch_record_copy *copy);

#endif
