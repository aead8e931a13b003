/* Shares one plan among the sets that have the same events, so that they also share passes. */
#ifndef CH_PLANS_H
#define CH_PLANS_H

#include "events/layouts.h"

ch_status ch_plans_acquire(const char *chip, const struct ch_event *const *events, size_t count,
                           const struct ch_plan **plan);
void ch_plans_release(const struct ch_plan *plan);

/* Of a plan that is held, and good as long as it is. They are worked out when first asked for. */
const struct ch_layouts *ch_plans_layouts(const struct ch_plan *plan);

/* Likewise those that also probe for the use of host memory, or NULL. */
const struct ch_layouts *ch_plans_probing_layouts(const struct ch_plan *plan);

/* Its probing layout, if that has this id and no more passes; else the plan. A session that has the
 * layout need then not be set up anew. */
const struct ch_plan *ch_plans_keep_schedule(const struct ch_plan *plan, uint64_t id);

/* Destroys the plans that nobody holds. */
void ch_plans_trim(void);

#endif
