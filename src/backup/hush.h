/*
 * Keeps a replayed kernel's printf from appearing again. The driver prints through `stdout` on the
 * thread that synchronises, so meanwhile `stdout` is a stream that drops what the replaying thread
 * writes, and passes on what any other does.
 */
#ifndef CH_HUSH_H
#define CH_HUSH_H

#include "base/status.h"

#include <stdbool.h>

/* The second must follow even if the first fails. */
ch_status ch_hush_begin(void);
void ch_hush_end(void);

/* Around each synchronisation of the program's, with no lock. If entering fails, wait for the
 * replay to end and try again. */
bool ch_hush_enter_sync(void);
void ch_hush_leave_sync(void);

/* For those whose exits came while the engine was detached. */
void ch_hush_forget_syncs(void);

#endif
