/* A device's counting hardware serves one context and one method at a time. This hands it out. */
#ifndef CH_ARBITER_H
#define CH_ARBITER_H

#include "engine/site.h"

/* Ends every other batch on the site's device. */
void ch_arbiter_give(struct ch_site *site, const struct ch_method *user);

/* Prepares the site's session for a round, and releases that of any other context of the device. */
ch_status ch_arbiter_prepare_round(struct ch_site *site, const struct ch_plan *plan,
                                   bool per_kernel, size_t ranges);
ch_status ch_arbiter_start_pass(struct ch_site *site);

/* Fails if the counters were refused a moment ago, since asking costs as much as a pass. */
ch_status ch_arbiter_check(const struct ch_site *site);

/* Fails if the current context is known to be refused them. Only starting a pass shows that, which
 * needs an idle device; otherwise it shows at the first launch. */
ch_status ch_arbiter_try(const struct ch_plan *(*plan_for)(const void *user, int device),
                         const void *user);

#endif
