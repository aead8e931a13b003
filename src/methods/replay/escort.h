/*
 * A kernel could be reading pinned memory through a hidden pointer. If its replay found other input
 * there, it would count other work, and might fault or never end. A watch would show that, but may
 * set CUPTI up twice. So a kernel that has left that memory alone before is escorted instead, which
 * shows that a replay gives it the same input:
 *
 * - Pinned memory was as the window found it at each launch up to its own, and no copy went there.
 * - If it may wait, it ended while no thread or signal handler of the program's could run, and left
 *   that so. Any other kernel that read a later change would be in a race.
 * - In a rehearsal, no earlier kernel changes it. The host may have undone that in the own run.
 */
#ifndef CH_ESCORT_H
#define CH_ESCORT_H

#include "methods/replay/state.h"

#define CH_ESCORT_FAILED                                                                           \
    "a kernel of its window may have waited for the host, or wrote pinned memory with no visible " \
    "pointer to it: launch it again"

bool ch_escort_is_possible(const struct ch_replay *self, const struct ch_request *request);

/* At the entry of each call whose work the window takes. False if it needs an escort, and cannot
 * have one in this window. */
bool ch_escort_begin(struct ch_replay *self, const struct ch_request *request);

/* At the exit. It may give the window an obstacle. */
void ch_escort_end(struct ch_replay *self);

/* Runs the recording once, from rewound memory. Fails before work that might find other input. */
ch_status ch_escort_rehearse(struct ch_replay *self);

#endif
