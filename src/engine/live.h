/* Counting a plan of one pass on the program's own launches, with no backup and no replay. */
#ifndef CH_LIVE_H
#define CH_LIVE_H

#include "engine/request.h"

/* Whether CUPTI would run the kernel with no other beside it, and hold up the call meanwhile. */
bool ch_live_runs_alone(const struct ch_request *request, const struct ch_plan *plan);

/* At a launch's entry: makes sure that a range is open for it. */
ch_status ch_live_admit(const struct ch_request *request, const struct ch_plan *plan);

/* At its exit. */
void ch_live_commit(const struct ch_request *request, bool succeeded);

/* Ends the range, which costs a fraction of ending the pass. The next launch starts another. */
void ch_live_pause(struct ch_site *site);
void ch_live_close(struct ch_site *site);

/* For a context that is gone. */
void ch_live_forget(struct ch_site *site);

#endif
