#include "analyse/estimates.h"

#include "analyse/roofline_events.h"

#include <string.h>

static bool is_rotated(const struct ch_kernel_row *row)
{
    return !strcmp(row->method, "rotate");
}

bool ch_row_is_model(const struct ch_kernel_row *row)
{
    const char *filter = row->process->filter;
    return row->values && (is_rotated(row) || (filter && strstr(filter, "--per-class ")));
}

ch_status ch_estimates_note(struct ch_report *report, struct ch_tally *tally,
                            const struct ch_report_class *class, const struct ch_kernel_row *row)
{
    size_t event_count = report->run->events.count;
    if (!event_count || row->is_in_whole_graph || (row->values && !is_rotated(row)))
        return CH_OK;
    struct ch_lack_key key = {tally, class};
    struct ch_lack *lack = CH_KEYED_FIND(&report->lacks, key, struct ch_lack);
    if (!lack)
        return ch_fail_memory();
    if (!row->values) {
        lack->uncounted++;
        return CH_OK;
    }
    if (!lack->rotated && !(lack->rotated = calloc(event_count, sizeof *lack->rotated)))
        return ch_fail_memory();
    for (size_t i = 0; i < event_count; i++)
        lack->rotated[i] += !isfinite(row->values[i]);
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
    estimate->low += model->count > 1 ? (double)launches * model->min : NAN;
    estimate->high += model->count > 1 ? (double)launches * model->max : NAN;
    return ch_stat_add_like(&estimate->stat, model, launches);
}

static ch_status fill_in(const struct ch_lack *lack, size_t event_count)
{
    lack->key.tally->stat_count = event_count;
    for (size_t i = 0; i < event_count; i++) {
        const struct ch_stat *model = ch_tally_stat(&lack->key.class->tally, i);
        uint64_t launches = lack->uncounted + (lack->rotated ? lack->rotated[i] : 0);
        if (launches && model->count)
            CH_TRY(add_missing(lack->key.tally, i, model, launches));
    }
    return CH_OK;
}

/* Those of one launch with all the class's work, and with the time that its counted launches take.
 */
static ch_status estimate_rates(const struct ch_run *run, const struct ch_report_class *class,
                                struct ch_roofline_sum *rates)
{
    double *values = calloc(run->events.count, sizeof *values);
    if (!values)
        return ch_fail_memory();
    for (size_t i = 0; i < run->events.count; i++) {
        const struct ch_stat *stat = ch_tally_stat(&class->tally, i);
        values[i] = stat->count ? (double)(stat->sum / stat->count) : NAN;
    }
    struct ch_record_kernel traced = {0};
    struct ch_kernel_row mean = {
        .kernel = &traced,
        .values = values,
        .span.end_ns = (uint64_t)llround(class->rates.ns / (double)class->tally.measured)};
    memcpy(mean.shape.grid, class->key.grid, sizeof mean.shape.grid);
    memcpy(mean.shape.block, class->key.block, sizeof mean.shape.block);
    struct ch_roofline_events events = ch_roofline_find_events(run, class->model_process);
    *rates = ch_roofline_of_row(&events, &mean);
    rates->l2_peak_bytes = rates->ns * ch_report_l2_peak(class->key.device);
    ch_roofline_scale(rates, (double)class->tally.launches);
    rates->launches *= class->tally.measured;
    free(values);
    return CH_OK;
}

/* The roofline keeps to counted launches, unless none of a class has all that it needs. */
static ch_status replace_rates(struct ch_report *report, struct ch_report_class *class)
{
    bool is_on_roofline = class->rates.launches > 0;
    CH_TRY(estimate_rates(report->run, class, &class->rates));
    if (is_on_roofline || !class->rates.launches)
        return CH_OK;
    struct ch_roofline_key key = {class->key.kernel, class->key.device};
    struct ch_report_roofline *roofline =
        CH_KEYED_FIND(&report->rooflines, key, struct ch_report_roofline);
    if (!roofline)
        return ch_fail_memory();
    roofline->is_estimate = true;
    ch_roofline_add(&roofline->sum, &class->rates);
    return CH_OK;
}

/* Each class weighs as much as all its launches do. */
static ch_status weigh_rates(struct ch_report *report)
{
    for (size_t i = 0; i < report->kernels.list.count; i++) {
        struct ch_report_kernel *kernel = report->kernels.list.items[i];
        if (kernel->tally.estimates)
            kernel->rates = (struct ch_roofline_sum){0};
    }
    for (size_t i = 0; i < report->classes.list.count; i++) {
        struct ch_report_class *class = report->classes.list.items[i];
        if (class->tally.estimates)
            CH_TRY(replace_rates(report, class));
        if (class->key.kernel->tally.estimates)
            ch_roofline_add(&class->key.kernel->rates, &class->rates);
    }
    return CH_OK;
}

ch_status ch_estimates_make(struct ch_report *report)
{
    for (size_t i = 0; i < report->lacks.list.count; i++) {
        const struct ch_lack *lack = report->lacks.list.items[i];
        if (lack->key.class->model_process)
            CH_TRY(fill_in(lack, report->run->events.count));
    }
    report->has_estimates = ch_tally_is_estimated(&report->total);
    return weigh_rates(report);
}
