/* Keeps the allocation registry in step with the calls of CH_ROLE_MEMORY. */
#ifndef CH_MEMORY_CALLS_H
#define CH_MEMORY_CALLS_H

#include "hook/calls.h"
#include "memory/registry.h"

#include <stddef.h>

/* How much of each the call is about to take. SIZE_MAX where it cannot be told, and where the
 * program is asking how much is free. */
struct ch_memory_need {
    size_t device, host;
};

struct ch_memory_need ch_memory_need_of(const struct ch_call *call);

/* Whether the call is one of the program's own allocations or frees. */
bool ch_memory_allocates_or_frees(enum ch_api api);

/* Hears of each of those once it has succeeded. The correlation is 0 at a context's end. */
typedef void (*ch_memory_observer)(const struct ch_allocation *allocation, bool is_freed,
                                   uint32_t correlation);

/* Call it at both entry and exit. */
void ch_memory_follow(const struct ch_call *call, ch_memory_observer observer);

/* A context takes its memory with it. */
void ch_memory_end_context(CUcontext context, ch_memory_observer observer);

void ch_memory_forget(void);

#endif
