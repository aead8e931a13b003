#include "analyse/estimates.h"

#include "analyse/roofline_events.h"

#include <string.h>

bool ch_row_is_model(const struct ch_kernel_row *row)
{
    const char *filter = row->process->filter;
    return row->values && (row->is_rotated || !strcmp(row->method, "sample") ||
                           (filter && strstr(filter, "--per-class ")));
}

ch_status ch_estimates_note(struct ch_report *report, struct ch_tally *tally,
                            const struct ch_report_class *class, const struct ch_kernel_row *row)
{
    if (!report->run->events.count || row->range_values || row->is_in_whole_graph ||
        (row->values && !row->is_rotated))
        return CH_OK;
    struct ch_lack_key key = {tally, class};
    struct ch_lack *lack = CH_KEYED_FIND(&report->lacks, key, struct ch_lack);
    if (!lack)
        return ch_fail_memory();
    lack->uncounted += !row->values;
    if (row->values && row->coverage > 0) {
        lack->rotated++;
        lack->early_coverage += row->coverage;
    }
    return CH_OK;
}

static ch_status add_missing(struct ch_tally *tally, size_t event, const struct ch_stat *model,
                             uint64_t launches)
{
    if (!tally->estimates &&
        !(tally->estimates = calloc(tally->stat_count, sizeof *tally->estimates)))
        return ch_fail_memory();
    struct ch_estimate *estimate = &tally->estimates[event];
    const struct ch_stat *counted = ch_tally_stat(tally, event);
    if (!estimate->stat.count && counted->count) {
        CH_TRY(ch_stat_add_like(&estimate->stat, counted, counted->count));
        estimate->stat.uncounted = counted->uncounted;
        estimate->low = estimate->high = (double)counted->sum;
    }
    estimate->low += ch_stat_has_spread(model) ? (double)launches * model->min : NAN;
    estimate->high += ch_stat_has_spread(model) ? (double)launches * model->max : NAN;
    return ch_stat_add_like(&estimate->stat, model, launches);
}

static ch_status fill_in(const struct ch_lack *lack, size_t event_count)
{
    lack->key.tally->stat_count = event_count;
    for (size_t i = 0; i < event_count; i++) {
        const struct ch_stat *model = ch_tally_stat(&lack->key.class->tally, i);
        if (model->count)
            CH_TRY(add_missing(lack->key.tally, i, model, lack->uncounted));
    }
    return CH_OK;
}

/* Rotation counts ever fewer of a class's launches, so its early rows claim too much. */
static void correct_coverage(const struct ch_lack *lack)
{
    struct ch_tally *tally = lack->key.tally;
    double excess =
        lack->early_coverage - (double)lack->rotated * lack->key.class->rotated_coverage;
    for (size_t i = 0; i < tally->stat_count; i++)
        if (tally->stats[i].is_rotated)
            tally->stats[i].uncounted =
                fmin(tally->stats[i].uncounted + excess, (double)tally->stats[i].count);
}

/* Each class weighs as much as all its launches do. */
static void weigh_rates(struct ch_report *report)
{
    for (size_t i = 0; i < report->kernels.list.count; i++) {
        struct ch_report_kernel *kernel = report->kernels.list.items[i];
        if (kernel->tally.estimates)
            kernel->rates = (struct ch_roofline_sum){0};
    }
    for (size_t i = 0; i < report->classes.list.count; i++) {
        struct ch_report_class *class = report->classes.list.items[i];
        if (class->tally.estimates)
            ch_roofline_scale(&class->rates,
                              (double)class->tally.launches / (double)class->tally.measured);
        if (class->key.kernel->tally.estimates)
            ch_roofline_add(&class->key.kernel->rates, &class->rates);
    }
}

ch_status ch_estimates_make(struct ch_report *report)
{
    for (size_t i = 0; i < report->lacks.list.count; i++) {
        const struct ch_lack *lack = report->lacks.list.items[i];
        if (lack->rotated)
            correct_coverage(lack);
    }
    for (size_t i = 0; i < report->lacks.list.count; i++) {
        const struct ch_lack *lack = report->lacks.list.items[i];
        if (lack->uncounted && lack->key.class->has_model)
            CH_TRY(fill_in(lack, report->run->events.count));
    }
    report->has_estimates = ch_tally_is_estimated(&report->total);
    weigh_rates(report);
    return CH_OK;
}
