#include "counters/totals.h"

#include "counters/combiner.h"

#include <stdlib.h>
#include <string.h>

struct ch_totals {
    const struct ch_plan *plan;
    struct ch_sum sums[CH_MAX_PLAN_PARTS];
    bool has_data; /* if not, `sums` may still hold what was cleared */
    bool is_evaluated;
    double values[];
};

static void drop(struct ch_sum sums[CH_MAX_PLAN_PARTS])
{
    for (size_t i = 0; i < CH_MAX_PLAN_PARTS; i++) {
        if (sums[i].image)
            ch_combiner.destroy(&sums[i]);
        sums[i] = (struct ch_sum){0};
    }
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
        drop(totals->sums);
    free(totals);
}

/* Makes a new sum of the ranges and of `earlier`, which may be NULL. */
static ch_status sum_ranges(struct ch_image image, const size_t *ranges, size_t range_count,
                            const struct ch_sum *earlier, struct ch_sum *sum)
{
    CH_TRY(ch_combiner.create(image.bytes, image.size, sum));
    for (size_t i = 0; i < range_count; i++)
        CH_TRY(ch_combiner.add(sum, image.bytes, image.size, ranges[i]));
    return earlier ? ch_combiner.add(sum, earlier->image, earlier->size, 0) : CH_OK;
}

/* The totals change in one last step, so that a failure leaves no part of the ranges in them. */
static ch_status add_all_or_none(struct ch_totals *totals, const struct ch_image *images,
                                 const size_t *ranges, size_t range_count)
{
    struct ch_sum sums[CH_MAX_PLAN_PARTS] = {0};
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < totals->plan->part_count; i++)
        status = sum_ranges(images[i], ranges, range_count,
                            totals->has_data ? &totals->sums[i] : NULL, &sums[i]);
    drop(status == CH_OK ? totals->sums : sums);
    if (status == CH_OK)
        memcpy(totals->sums, sums, sizeof sums);
    return status;
}

static ch_status add(struct ch_totals *totals, const struct ch_image *images, const size_t *ranges,
                     size_t range_count)
{
    if (totals->has_data && range_count == 1 && totals->plan->part_count == 1)
        CH_TRY(ch_combiner.add(&totals->sums[0], images[0].bytes, images[0].size, ranges[0]));
    else
        CH_TRY(add_all_or_none(totals, images, ranges, range_count));
    totals->has_data = true;
    totals->is_evaluated = false;
    return CH_OK;
}

ch_status ch_totals_add(struct ch_totals *totals, const uint8_t *image, size_t image_size,
                        const size_t *ranges, size_t range_count)
{
    if (!range_count)
        return CH_OK;
    struct ch_image images[CH_MAX_PLAN_PARTS] = {0};
    for (size_t i = 0; i < totals->plan->part_count; i++)
        images[i] = ch_plan_part_image(totals->plan, i, image, image_size);
    return add(totals, images, ranges, range_count);
}

static struct ch_image image_of(const struct ch_sum *sum)
{
    return (struct ch_image){sum->image, sum->size};
}

ch_status ch_totals_merge(struct ch_totals *totals, const struct ch_totals *other)
{
    const size_t range = 0;
    struct ch_image images[CH_MAX_PLAN_PARTS] = {0};
    for (size_t i = 0; i < CH_MAX_PLAN_PARTS; i++)
        images[i] = image_of(&other->sums[i]);
    return other->has_data ? add(totals, images, &range, 1) : CH_OK;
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
    for (size_t i = 0; !totals->is_evaluated && i < totals->plan->part_count; i++)
        CH_TRY(
            ch_plan_evaluate_part(totals->plan, i, image_of(&totals->sums[i]), 0, totals->values));
    totals->is_evaluated = true;
    memcpy(metric_values, totals->values, size);
    return CH_OK;
}
