#include "counters/totals.h"

#include "counters/combiner.h"

#include <stdlib.h>
#include <string.h>

struct ch_totals {
    const struct ch_plan *plan;
    struct ch_sum sum;
    bool has_data; /* if not, `sum` may still hold what was cleared */
    bool is_evaluated;
    double values[];
};

static void drop(struct ch_sum *sum)
{
    if (sum->image)
        ch_combiner.destroy(sum);
    *sum = (struct ch_sum){0};
}

ch_status ch_totals_create(const struct ch_plan *plan, struct ch_totals **totals)
{
    *totals = calloc(1, sizeof **totals + plan->metric_count * sizeof(double));
    if (!*totals)
        return ch_fail_memory();
    (*totals)->plan = plan;
    return CH_OK;
}

void ch_totals_destroy(struct ch_totals *totals)
{
    if (totals)
        drop(&totals->sum);
    free(totals);
}

static ch_status sum_ranges(const uint8_t *image, size_t image_size, const size_t *ranges,
                            size_t range_count, struct ch_sum *sum)
{
    CH_TRY(ch_combiner.create(image, image_size, sum));
    for (size_t i = 0; i < range_count; i++)
        CH_TRY(ch_combiner.add(sum, image, image_size, ranges[i]));
    return CH_OK;
}

/* The totals change in one last step, so that a failure leaves no part of the ranges in them. */
static ch_status add_all_or_none(struct ch_totals *totals, const uint8_t *image, size_t image_size,
                                 const size_t *ranges, size_t range_count)
{
    struct ch_sum part = {0};
    ch_status status = sum_ranges(image, image_size, ranges, range_count, &part);
    if (status == CH_OK && !totals->has_data) {
        drop(&totals->sum);
        totals->sum = part;
        return CH_OK;
    }
    if (status == CH_OK)
        status = ch_combiner.add(&totals->sum, part.image, part.size, 0);
    drop(&part);
    return status;
}

ch_status ch_totals_add(struct ch_totals *totals, const uint8_t *image, size_t image_size,
                        const size_t *ranges, size_t range_count)
{
    if (!range_count)
        return CH_OK;
    if (totals->has_data && range_count == 1)
        CH_TRY(ch_combiner.add(&totals->sum, image, image_size, ranges[0]));
    else
        CH_TRY(add_all_or_none(totals, image, image_size, ranges, range_count));
    totals->has_data = true;
    totals->is_evaluated = false;
    return CH_OK;
}

ch_status ch_totals_merge(struct ch_totals *totals, const struct ch_totals *other)
{
    const size_t range = 0;
    return ch_totals_add(totals, other->sum.image, other->sum.size, &range, other->has_data);
}

void ch_totals_clear(struct ch_totals *totals)
{
    totals->has_data = false;
}

ch_status ch_totals_evaluate(struct ch_totals *totals, double *metric_values)
{
    size_t size = totals->plan->metric_count * sizeof(double);
    if (!totals->has_data) {
        memset(metric_values, 0, size);
        return CH_OK;
    }
    if (!totals->is_evaluated)
        CH_TRY(
            ch_plan_evaluate(totals->plan, totals->sum.image, totals->sum.size, 0, totals->values));
    totals->is_evaluated = true;
    memcpy(metric_values, totals->values, size);
    return CH_OK;
}
