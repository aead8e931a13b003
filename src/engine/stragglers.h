/*
 * A driver call that begins while nobody counts takes no lock. If counting starts before it has
 * returned, it is a straggler: it could act at any time, even inside a replay, which would undo it.
 */
#ifndef CH_STRAGGLERS_H
#define CH_STRAGGLERS_H

#include "base/status.h"

#include <stdbool.h>

/* At a call's entry, with or without the gate. False if someone counts, so that it needs the gate.
 */
bool ch_stragglers_enter(void);

/* At the exit of a call for which that was true. */
void ch_stragglers_leave(void);

/* The rest need the gate, under which no call becomes one. They pass over the calling thread's. */
bool ch_stragglers_exist(void);
ch_status ch_stragglers_wait(void);

/* For calls whose exits came while the engine was detached. */
void ch_stragglers_forget(void);

#endif
