/*
 * The launches in a context whose code can wait for someone else. Most are honest, so they are
 * waited for like any other, but only for a short time once they have started.
 */
#ifndef CH_WAITERS_H
#define CH_WAITERS_H

#include "context/context.h"

/* Just before and after such a launch, on its thread. The first gives the number for the second. */
uint64_t ch_waiters_begin(struct ch_context *context, CUstream stream, CUfunction kernel);
void ch_waiters_end(struct ch_context *context, uint64_t number);

/* Up to the oldest that has not. Asking the driver would invalidate a capture. */
void ch_waiters_drop_ended(struct ch_context *context);

/* Whether one has run for too long. Its kernel is then marked. */
bool ch_waiters_find_stall(struct ch_context *context);

/* The end of one that work on the stream must not overtake or pile up behind, or NULL. */
CUevent ch_waiters_next_ahead_of(struct ch_context *context, CUstream stream);

bool ch_waiters_are_pending(struct ch_context *context);

/* Whether so much has been launched since one of them that the next launch call might block. */
bool ch_waiters_hold_up_a_queue(struct ch_context *context);

/* When they have all ended, or become blockers. */
void ch_waiters_clear(struct ch_context *context);

#endif
