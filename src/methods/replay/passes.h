/* Runs a window's recording again for each pass of each plan that has a claim in it. */
#ifndef CH_PASSES_H
#define CH_PASSES_H

#include "methods/replay/state.h"

/* The context must be current and drained. Clears each claim that it settles; if it fails, the
 * error is the cause for the others. It returns with the program's own end state in memory, or it
 * stops the process. */
ch_status ch_passes_run(struct ch_replay *self);

#endif
