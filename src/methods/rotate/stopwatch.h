/* Times one launch of the program's with a pair of events. */
#ifndef CH_STOPWATCH_H
#define CH_STOPWATCH_H

#include "engine/request.h"

struct ch_stopwatch {
    CUevent start, end; /* only while it runs */
};

/* At the call's entry. After a failure it does not run. */
ch_status ch_stopwatch_start(struct ch_stopwatch *watch, const struct ch_request *request);

/* At the exit. Waits for the kernel, and gives 0 if that fails. */
uint64_t ch_stopwatch_stop(struct ch_stopwatch *watch, const struct ch_request *request);

#endif
