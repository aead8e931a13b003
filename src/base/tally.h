/*
 * Counts the threads that are inside something, with no lock. Those whose leaving may have gone
 * unseen can be forgotten: if one leaves after all, it takes no other off the count.
 */
#ifndef CH_TALLY_H
#define CH_TALLY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The count, and above it how often it was forgotten. A zeroed one is empty. */
typedef _Atomic uint64_t ch_tally;

/* Each thread keeps its own. It is 0 while the thread is outside. */
typedef uint64_t ch_tally_stamp;

#define CH_TALLY_ERA (UINT64_C(1) << 32)

static inline bool ch_tally_includes(uint64_t seen, ch_tally_stamp stamp)
{
    return stamp == seen / CH_TALLY_ERA + 1;
}

static inline void ch_tally_enter(ch_tally *tally, ch_tally_stamp *stamp)
{
    if (!ch_tally_includes(*tally, *stamp))
        *stamp = (*tally)++ / CH_TALLY_ERA + 1;
}

static inline void ch_tally_leave(ch_tally *tally, ch_tally_stamp *stamp)
{
    uint64_t seen = *tally;
    while (ch_tally_includes(seen, *stamp) && !atomic_compare_exchange_weak(tally, &seen, seen - 1))
        continue;
    *stamp = 0;
}

static inline bool ch_tally_has_others(const ch_tally *tally, ch_tally_stamp stamp)
{
    uint64_t seen = *tally;
    return seen % CH_TALLY_ERA > ch_tally_includes(seen, stamp);
}

/* One thread at a time. */
static inline void ch_tally_forget(ch_tally *tally)
{
    *tally = (*tally / CH_TALLY_ERA + 1) * CH_TALLY_ERA;
}

#endif
