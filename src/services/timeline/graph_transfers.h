/*
 * The driver runs some of a graph's copies as kernels of its own, and CUPTI reports them as such,
 * with no size. For the others it reports the size that they had before any update. This keeps what
 * a graph's copies and fills were asked to do. Safe from any thread.
 */
#ifndef CH_GRAPH_TRANSFERS_H
#define CH_GRAPH_TRANSFERS_H

#include "format/records.h"
#include "work/graph_calls.h"

/* A ch_graph_observer. */
void ch_graph_transfers_note(enum ch_graph_change what, CUgraphExec handle,
                             const struct ch_graph *graph);

/* Fills in the bytes, direction and kinds of the copy whose span is given, if it is known. */
bool ch_graph_transfers_describe(struct ch_record_copy *copy);

/* The true size of a copy or fill for which CUPTI reported this one, or 0 if it is not known. */
uint64_t ch_graph_transfers_size(const struct ch_gpu_span *span, uint64_t reported);

#endif
