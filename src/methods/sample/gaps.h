/*
 * Keeps a stream's kernels apart by a time in which the GPU counts nothing. A kernel that slept
 * would be counted, and a wait on the host could hang. So a gap is a row of waits that are
 * satisfied already, each of which takes the GPU one read of host memory. Writes and barriers would
 * flood the L2. The context must be current.
 */
#ifndef CH_GAPS_H
#define CH_GAPS_H

#include "context/context.h"

struct ch_gaps {
    double step_ns; /* 0 until it has been measured */
    uint32_t *zero; /* pinned */
    CUevent earlier;
    CUstream clear; /* whose last work is a gap, behind all other work of the context; or NULL */
};

/* Measures a step. The context must be idle. */
ch_status ch_gaps_prepare(struct ch_gaps *gaps);

/* Before a launch: makes it wait for all earlier work, and then for `ns`. Does nothing if the gap
 * behind the last launch serves. Adds the time that it has queued to `added_ns`. */
ch_status ch_gaps_before(struct ch_gaps *gaps, const struct ch_context *context, CUstream stream,
                         uint64_t ns, uint64_t *added_ns);
ch_status ch_gaps_after(struct ch_gaps *gaps, CUstream stream, uint64_t ns, uint64_t *added_ns);

/* The context must be idle too. */
void ch_gaps_release(struct ch_gaps *gaps);

#endif
