/* The engine's observer: writes each selected launch to the store, and later its values. */
#ifndef CH_RECORDER_H
#define CH_RECORDER_H

#include "base/status.h"

#include <stdbool.h>

/* Starts the driver and the counters, so it cannot be called from within cuInit. Returns false if
 * no launch needs to be looked at, as in a run that only traces them all. */
bool ch_recorder_start(void);

/* The same, but it always looks at launches, and fails where that would leave them unmeasured. It
 * is to be stopped after a failure too. */
ch_status ch_recorder_start_or_fail(void);

/* With the gate held. Writes the last values; it can then be started again, for another file. */
void ch_recorder_stop(void);

/* At the exit of each of the program's launching calls. */
void ch_recorder_end_call(bool succeeded);

#endif
