/* The memory-use track. Safe from any thread. */
#ifndef CH_ALLOCATIONS_H
#define CH_ALLOCATIONS_H

#include "hook/calls.h"

bool ch_allocations_concern(enum ch_api api);

/* At the entry and the exit of such a call. */
void ch_allocations_follow(const struct ch_call *call);

/* A context takes its memory with it. */
void ch_allocations_end_context(CUcontext context);

#endif
