/* Waiting for the records of the program's work, without ever hanging on it. */
#ifndef CH_SETTLE_H
#define CH_SETTLE_H

#include "events/event.h"

struct ch_set; /* only a key here */

/* Until the set's values are whole, or it seems that they will not be. Needs the gate. */
void ch_settle_set(const struct ch_set *set);

/* Gives what is still running a moment, and then takes back every buffer. */
void ch_settle_all(bool is_idle);

/* The program has queued something that may wait for the outside world. */
void ch_settle_note_blocker(void);

#endif
