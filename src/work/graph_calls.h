/* Keeps the flattened graphs in step with the calls of CH_ROLE_GRAPH. */
#ifndef CH_GRAPH_CALLS_H
#define CH_GRAPH_CALLS_H

#include "hook/calls.h"
#include "work/graph.h"

enum ch_graph_change { CH_GRAPH_MADE, CH_GRAPH_TRANSFERS_CHANGED, CH_GRAPH_DESTROYED };

/* `graph` is NULL if it is not known, or is gone. */
typedef void (*ch_graph_observer)(enum ch_graph_change change, CUgraphExec handle,
                                  const struct ch_graph *graph);

/* Call it at both entry and exit. `context` is the current one, or NULL if there is none. */
void ch_graphs_follow(const struct ch_call *call, struct ch_context *context,
                      ch_graph_observer observer);

#endif
