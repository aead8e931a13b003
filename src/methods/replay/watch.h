/* Counts whether the program's own run of a window left the GPU's memory. The context must be
 * current and drained. */
#ifndef CH_WATCH_H
#define CH_WATCH_H

#include "events/layouts.h"
#include "methods/replay/state.h"

/* What a watch adds to a window, if it cannot share the session of the replay. */
#define CH_WATCH_US (2 * ch_session_cost_us(1))

struct ch_traffic {
    bool to_host, to_peer;
};

ch_status ch_watch_begin(struct ch_replay *self, const struct ch_request *request);
ch_status ch_watch_end(struct ch_replay *self, struct ch_traffic *traffic);

#endif
