/* Where the program stands, for choosing launches. Safe from any thread, and inside a listener. */
#ifndef CH_SCOPE_H
#define CH_SCOPE_H

#include <stdbool.h>
#include <stdint.h>

#if CH_WITH_TRACE

/* Whether this thread is inside an NVTX range: one that it has pushed, or one that any thread has
 * started and not yet ended. The name is a range's message in any domain, or "DOMAIN@MESSAGE". */
bool ch_scope_is_in_range(const char *name);

/* Grows whenever the ranges that this thread is inside may have changed. */
uint64_t ch_scope_changes(void);

/* False after cudaProfilerStop and, under PAPI_CUDAHOOK_PROFILE_FROM_START=off, until the first
 * cudaProfilerStart. Those calls are followed while a timeline is being written. */
bool ch_scope_is_collecting(void);

#else

static inline bool ch_scope_is_in_range(const char *name)
{
    (void)name;
    return false;
}

static inline uint64_t ch_scope_changes(void)
{
    return 0;
}

static inline bool ch_scope_is_collecting(void)
{
    return true;
}

#endif
#endif
