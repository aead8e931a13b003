/* The engine's observer: writes each selected launch to the store, and later its values. */
#ifndef CH_RECORDER_H
#define CH_RECORDER_H

#include <stdbool.h>

/* Starts the driver and the counters, so it cannot be called from within cuInit. Returns false if
 * no launch needs to be looked at, as in a run that only traces them all. */
bool ch_recorder_start(void);

/* At the exit of each of the program's launching calls. */
void ch_recorder_end_call(bool succeeded);

#endif
