/* The memory-use track. Safe from any thread. */
#ifndef CH_ALLOCATIONS_H
#define CH_ALLOCATIONS_H

#include "hook/calls.h"

bool ch_allocations_concern(enum ch_api api);

/* At the entry and the exit of such a call. */
void ch_allocations_follow(const struct ch_call *call);

/* A context takes its memory with it. */
void ch_allocations_end_context(CUcontext context);

/* Where a copy of one stretch of bytes goes, if that may be the device; or 0. */
uint64_t ch_allocations_destination(const struct ch_call *call);

#endif
