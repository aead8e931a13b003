/*
 * A driver call that begins while nobody counts takes no lock. If counting starts before it has
 * returned, it is a straggler: it could act at any time, even inside a replay, which would undo it.
 * The same holds while the gate is barred.
 */
#ifndef CH_STRAGGLERS_H
#define CH_STRAGGLERS_H

#include <stdbool.h>
#include <stdint.h>

/* At a call's entry, with or without the gate. False if the call must take the gate. */
bool ch_stragglers_enter(void);

/* At the exit of a call for which that was true. */
void ch_stragglers_leave(void);

/* These two need the gate, and pass over the calling thread's own call. The second returns whether
 * all have gone. */
bool ch_stragglers_exist(void);
bool ch_stragglers_wait(uint64_t patience_ns);

/* For calls whose exits came while the engine was detached. */
void ch_stragglers_forget(void);

#endif
