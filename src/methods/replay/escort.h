/*
 * A kernel that may wait could be waiting for a flag in pinned memory, through a hidden pointer,
 * and its replay would then never end. A watch would show that, but sets CUPTI up twice. So a
 * kernel that has left that memory alone before is escorted instead: it must end while no thread or
 * signal handler of the program's can run, with that memory as it was saved. It then gets the same
 * input in a replay, provided that the process is alone for that too.
 */
#ifndef CH_ESCORT_H
#define CH_ESCORT_H

#include "methods/replay/state.h"

#define CH_ESCORT_FAILED "a kernel of its window may have waited for the host: launch it again"

bool ch_escort_is_possible(const struct ch_replay *self, const struct ch_request *request);

/* At the entry of a call whose work the window takes. False if it needs an escort, and cannot have
 * one in this window. */
bool ch_escort_begin(struct ch_replay *self, const struct ch_request *request);

/* At the exit. It may give the window an obstacle. */
void ch_escort_end(struct ch_replay *self);

/* For a window that has had an escort, and so closes at a synchronisation. Many short ones cost
 * more than a watch. */
void ch_escort_note_early_close(struct ch_replay *self);

#endif
