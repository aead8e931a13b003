#ifndef CH_TRIAL_H
#define CH_TRIAL_H

#include "events/plan.h"

/* Starts and stops one pass of the plan on the device, in a context that lasts only for that. */
ch_status ch_trial_run(int ordinal, const struct ch_plan *plan);

#endif
