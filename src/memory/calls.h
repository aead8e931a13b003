/* Keeps the allocation registry in step with the calls of CH_ROLE_MEMORY. */
#ifndef CH_MEMORY_CALLS_H
#define CH_MEMORY_CALLS_H

#include "hook/calls.h"

#include <stddef.h>

/* How much of each the call is about to take. SIZE_MAX where it cannot be told, and where the
 * program is asking how much is free. */
struct ch_memory_need {
    size_t device, host;
};

struct ch_memory_need ch_memory_need_of(const struct ch_call *call);

/* Call it at both entry and exit. */
void ch_memory_follow(const struct ch_call *call);

void ch_memory_forget(void);

#endif
