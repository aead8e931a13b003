/*
 * The hardware's counters come in domains. A range costs 14 times as much in a pass that uses SM_B
 * or SM_C, where CUPTI puts most counters of an SM, so this finds such passes and schedules without
 * them.
 */
#ifndef CH_DOMAINS_H
#define CH_DOMAINS_H

#include "events/part.h"
#include "vendor/nvpw.h"

#include <stdbool.h>

struct ch_domains {
    struct ch_nvpw_evaluator evaluator;
    void *lookup; /* a schedule that is only asked about counters */
};

/* It must be closed, after a failure too. */
ch_status ch_domains_open(const char *chip, struct ch_domains *domains);
void ch_domains_close(struct ch_domains *domains);

/* What counts in a pass, from the cheapest to the dearest. */
enum ch_pass_kind { CH_PASS_TIMES, CH_PASS_PATCHED, CH_PASS_QUICK, CH_PASS_SLOW };

/* Gives an enum ch_pass_kind for each of the part's passes. */
ch_status ch_domains_classify(struct ch_domains *domains, const struct ch_plan_part *part,
                              uint8_t *kinds);

/* Fails unless one pass counts all of the metric. */
ch_status ch_domains_find_pass(const struct ch_domains *domains, const struct ch_plan_part *part,
                               const char *metric, unsigned *pass);

/* Fails if `other` counts in more passes what `usual` counts in some, which makes a count inexact.
 */
ch_status ch_domains_check_exact(const struct ch_domains *domains, const struct ch_plan_part *usual,
                                 const struct ch_plan_part *other);

/* Makes a configuration of the same metrics that has no slow pass, and is the caller's to free.
 * Fails if that is not exact. */
ch_status ch_domains_avoid_slow(struct ch_domains *domains, const struct ch_plan_part *usual,
                                struct ch_plan_part *quick);

#endif
