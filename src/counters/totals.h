/* Raw counters summed over ranges, so that ratios are worked out from sums, never averaged. */
#ifndef CH_TOTALS_H
#define CH_TOTALS_H

#include "events/plan.h"

struct ch_totals;

/* The plan must outlive the totals. */
ch_status ch_totals_create(const struct ch_plan *plan, struct ch_totals **totals);
void ch_totals_destroy(struct ch_totals *totals);

/* Adds the listed ranges of a counter data image: all of them, or on failure none. */
ch_status ch_totals_add(struct ch_totals *totals, const uint8_t *image, size_t image_size,
                        const size_t *ranges, size_t range_count);

/* Adds the totals of another device that was counted with the same plan. */
ch_status ch_totals_merge(struct ch_totals *totals, const struct ch_totals *other);

/* Calls nothing of CUPTI. */
void ch_totals_clear(struct ch_totals *totals);

/* As ch_plan_evaluate(). Totals with nothing added give zeros, and call nothing of CUPTI. */
ch_status ch_totals_evaluate(struct ch_totals *totals, double *metric_values);

#endif
