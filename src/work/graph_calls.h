/* Keeps the flattened graphs in step with the calls of CH_ROLE_GRAPH. */
#ifndef CH_HOOK_GRAPHS_H
#define CH_HOOK_GRAPHS_H

#include "hook/calls.h"
#include "context/context.h"

/* Call it at both entry and exit. `context` is the current one, or NULL if there is none. */
void ch_graphs_follow(const struct ch_call *call, struct ch_context *context);

#endif
