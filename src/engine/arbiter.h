/* A device's counting hardware serves one context, and one method or service, at a time. This hands
 * it out. Methods come first: a service has it in between. */
#ifndef CH_ARBITER_H
#define CH_ARBITER_H

#include "engine/site.h"

/* Ends every other batch on the site's device. For a method that counts live, services yield too.
 */
void ch_arbiter_give(struct ch_site *site, const struct ch_method *user);

/* Before each launch of the program's: tells the services whether it falls between two bursts of a
 * method that keeps the hardware meanwhile. */
void ch_arbiter_note_launch(const struct ch_site *site, bool is_counted);

/* Has the services stop using the hardware. To settle, that is in the contexts of the site's
 * device, or with NULL of every device. Otherwise it is everywhere, since the tracing of kernels is
 * set for the whole process, and for either counters or a service. They take it back at a later
 * launch. */
ch_status ch_arbiter_reclaim(const struct ch_site *site, enum ch_yield why);

/* Whether a service may have it. */
bool ch_arbiter_is_lent(void);

/* For a service. Fails while a batch that does not count live has counters running. */
ch_status ch_arbiter_check_free(void);

/* For a service that has found it free, at a launch that is not counted live: has the methods, and
 * the device's other contexts, give up what they hold of it. The device must be drained. */
ch_status ch_arbiter_lend(struct ch_site *site);

/* For a method that uses the hardware by itself, and keeps it until it is asked to yield: frees it
 * of services and of ranges. The device must be drained. */
ch_status ch_arbiter_take(struct ch_site *site);

/* Asks such methods to yield. */
void ch_arbiter_release_methods(struct ch_site *site);

/* Prepares the site's session for a round, and releases that of any other context of the device. */
ch_status ch_arbiter_prepare_round(struct ch_site *site, const struct ch_plan *plan,
                                   bool per_kernel, size_t ranges);

/* The same for one pass of a plan of one part. */
ch_status ch_arbiter_prepare_pass(struct ch_site *site, const struct ch_plan *plan, bool per_kernel,
                                  size_t ranges, unsigned pass);
ch_status ch_arbiter_start_pass(struct ch_site *site);

/* Fails if the counters were refused a moment ago, since asking costs as much as a pass. */
ch_status ch_arbiter_check(const struct ch_site *site);

/* Before a batch whose first pass might be left to a thread of ours. CUPTI adds an exit handler
 * during its very first pass, and ours can go before that only once the pass has started. An exit
 * in between would shut CUPTI down under the pass. The device must be drained. */
void ch_arbiter_warm_up(struct ch_site *site, const struct ch_plan *plan);

/* Fails if the current context is known to be refused them. Only starting a pass shows that, which
 * needs an idle device; otherwise it shows at the first launch. */
ch_status ch_arbiter_try(const struct ch_plan *(*plan_for)(const void *user, int device),
                         const void *user);

#endif
