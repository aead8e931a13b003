/*
 * A driver call that begins while nobody counts takes no lock. If counting starts before it has
 * returned, it is a straggler: it could act at any time, even inside a replay, which would undo it.
 *
 * Calls that may queue work that waits are also counted for each context, whenever they began.
 * Beside one, the context cannot be known to stay idle.
 */
#ifndef CH_STRAGGLERS_H
#define CH_STRAGGLERS_H

#include "hook/calls.h"

#include <stdbool.h>

/* At a call's entry, with or without the gate. False if the call must take the gate. */
bool ch_stragglers_enter(const struct ch_call *call);

/* At the entry of a call that has taken the gate, before it lets go. */
void ch_stragglers_note_flight(const struct ch_call *call);

/* At any call's exit, before it takes the gate. */
void ch_stragglers_leave(void);

/* These need the gate, and pass over the calling thread's own call. A wait returns whether all
 * have gone. It gives up after PAPI_CUDAHOOK_WAIT_MS, and then at once until they have. */
bool ch_stragglers_exist(void);
bool ch_stragglers_wait(void);
bool ch_stragglers_may_queue(CUcontext context);
bool ch_stragglers_wait_for_queueing(CUcontext context);

/* For calls whose exits came while the engine was detached. */
void ch_stragglers_forget(void);

#endif
