/*
 * Waiting for the program's work without ever hanging on it. A kernel may be waiting for the very
 * thread that we are holding up, so nothing here blocks in the driver: it polls, and gives up.
 * None of this may be called during a stream capture, ch_drain_add_blocker() aside.
 */
#ifndef CH_DRAIN_H
#define CH_DRAIN_H

#include "context/context.h"

/* Waits for all the work that the context has been given. It need not be current. Work that
 * outlasts the timeout becomes a blocker; the timeout is the short one if `may_be_stuck`. */
ch_status ch_drain(struct ch_context *context, bool may_be_stuck);

/* Whether it may have work that waits, and is not known as a waiter or blocker. */
bool ch_drain_may_wait_unseen(const struct ch_context *context);

#define CH_STALL_TEXT                                                                              \
    "a kernel whose code can wait for the host or another kernel did not end in time, so it was "  \
    "left to run: if it is just long, raise PAPI_CUDAHOOK_WAIT_MS"

/* Before work is recorded on the stream, or with NULL on any: waits for the launches that might be
 * waiting for it, so that the recording's order is one in which they end. */
ch_status ch_drain_waiters(struct ch_context *context, CUstream stream);

/* Notes that what was last queued on the stream must not be waited for. With NULL, that this holds
 * for something on any stream. */
void ch_drain_add_blocker(struct ch_context *context, CUstream stream);
void ch_drain_forget_stream(struct ch_context *context, CUstream stream);

bool ch_drain_is_blocked(struct ch_context *context);

/* The same after waiting up to PAPI_CUDAHOOK_GRACE_MS, unless that has been in vain before. */
bool ch_drain_stays_blocked(struct ch_context *context);

/* Whether a call that waits for the device would return at once. */
bool ch_drain_is_idle(struct ch_context *context);

#endif
