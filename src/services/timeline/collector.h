/* Brings records in while the program runs, and for the last time before CUDA shuts down. */
#ifndef CH_COLLECTOR_H
#define CH_COLLECTOR_H

#include "base/status.h"

#include <stdbool.h>

/* These two need the gate, and may be repeated. */
ch_status ch_collector_start(void);
void ch_collector_stop(void);

bool ch_collector_is_exiting(void);

/* Takes back every buffer, and counts the launches that never got a record. */
void ch_collector_finish(void);

/* The timeline is owed a record of a kernel. */
void ch_collector_expect_kernel(void);

#endif
