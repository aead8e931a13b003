/*
 * A window that was not watched may have used host memory after all, and the host may have changed
 * that between its launches. Up to the first such use a replay does what the program's run did, so
 * counters on a replay show it too. One that goes beside the plan's metrics costs next to nothing.
 */
#ifndef CH_PROBE_H
#define CH_PROBE_H

#include "methods/replay/round.h"

/* Whether the round's own passes can clear all kernels up to its end that need it. */
bool ch_probe_covers(const struct ch_round *round);

/* After those passes: fails if one of them used host memory. */
ch_status ch_probe_check(const struct ch_round *round);

#endif
