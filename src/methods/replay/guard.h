/*
 * Keeps a replay from being seen in memory that the host, another process or a device can see.
 * Either nobody else can look, and that memory is rolled back like any other; or it is never
 * written, and a window is replayed only if its own run is shown not to have used it.
 */
#ifndef CH_GUARD_H
#define CH_GUARD_H

#include "methods/replay/state.h"

/* These three follow a scan of the request. The first refuses what need not cost a backup. */
ch_status ch_guard_check(struct ch_replay *self, const struct ch_request *request);
ch_status ch_guard_begin(struct ch_replay *self, const struct ch_request *request);
bool ch_guard_lets_join(struct ch_replay *self, const struct ch_request *request);

/* After a drain of all contexts: fails if it may have missed one. */
ch_status ch_guard_check_contexts(void);

/* After the program's run, with signals deferred: fails unless the window may be replayed. */
ch_status ch_guard_end(struct ch_replay *self);

/* Whether only a thread of the program's may replay the window, as none then runs beside it. */
bool ch_guard_needs_foreground(const struct ch_replay *self);

/* For a window that closes at a synchronisation for that reason. Many short ones cost more than a
 * watch. */
void ch_guard_note_early_close(struct ch_replay *self);

void ch_guard_forget(struct ch_replay *self);

#endif
