#include "analyse/tally.h"

#include "read/recipe.h"

#include <math.h>
#include <string.h>

uint64_t ch_elapsed(uint64_t start_ns, uint64_t end_ns)
{
    return end_ns > start_ns ? end_ns - start_ns : 0;
}

void ch_durations_add(struct ch_durations *durations, uint64_t ns)
{
    durations->min_ns = durations->count ? CH_MIN(durations->min_ns, ns) : ns;
    durations->max_ns = CH_MAX(durations->max_ns, ns);
    durations->total_ns += ns;
    durations->squares += (double)ns * (double)ns;
    durations->count++;
}

double ch_durations_variance(const struct ch_durations *durations)
{
    double total = (double)durations->total_ns, count = (double)durations->count;
    return count > 1 ? fmax(0, durations->squares - total * total / count) * count / (count - 1)
                     : NAN;
}

static bool is_same_recipe(const struct ch_recipe *a, const struct ch_recipe *b)
{
    return a && b && (a == b || (a->places.count == b->places.count && !strcmp(a->text, b->text)));
}

/* Leaves the stat with no recipe unless it has just this one. */
static ch_status take_recipe(struct ch_stat *stat, const struct ch_recipe *recipe)
{
    stat->recipe = !stat->count || is_same_recipe(stat->recipe, recipe) ? recipe : NULL;
    if (stat->recipe && !stat->terms &&
        !(stat->terms = calloc(stat->recipe->places.count, sizeof *stat->terms)))
        return ch_fail_memory();
    return CH_OK;
}

static void widen(struct ch_stat *stat, double min, double max)
{
    stat->min = stat->count ? CH_MIN(stat->min, min) : min;
    stat->max = stat->count ? CH_MAX(stat->max, max) : max;
}

ch_status ch_stat_add(struct ch_stat *stat, const struct ch_kernel_row *row, size_t event,
                      uint64_t graph_kernels)
{
    double value = row->values ? row->values[event] : NAN;
    if (!isfinite(value)) {
        /* The ratio of its stretch, which came with the first launch, covers it. */
        stat->count += row->values && row->range_values && stat->is_of_ranges && stat->recipe;
        return CH_OK;
    }
    if (stat->process != row->process)
        CH_TRY(take_recipe(stat, ch_process_recipe(row->process, event)));
    stat->process = row->process;
    for (size_t i = 0; stat->recipe && i < stat->recipe->places.count; i++)
        stat->terms[i] += ch_row_term(row, stat->recipe->places.items[i]);
    widen(stat, value, value);
    stat->is_of_ranges |= row->range_values != NULL;
    stat->is_rotated |= row->is_rotated;
    stat->uncounted += row->coverage < 1 ? 1 - row->coverage : 0;
    stat->count += ch_covered_launches(graph_kernels);
    stat->whole_graphs += graph_kernels > 0;
    stat->sum += value;
    return CH_OK;
}

ch_status ch_stat_add_like(struct ch_stat *stat, const struct ch_stat *model, uint64_t launches)
{
    double scale = (double)launches / (double)model->count;
    CH_TRY(take_recipe(stat, model->recipe));
    for (size_t i = 0; stat->recipe && i < stat->recipe->places.count; i++)
        stat->terms[i] += scale * model->terms[i];
    widen(stat, model->min, model->max);
    stat->uncounted += (double)launches;
    stat->count += launches;
    stat->sum += model->sum * launches / model->count;
    return CH_OK;
}

void ch_stat_free(struct ch_stat *stat)
{
    free(stat->terms);
}

static double ratio_of_sums(const struct ch_stat *stat)
{
    return stat->recipe ? ch_recipe_evaluate(stat->recipe, stat->terms) : NAN;
}

/* Launches can agree on a throughput for different reasons, and then their total is less. */
static bool all_agree(const struct ch_stat *stat)
{
    const double rounding = 1e-9;
    return stat->min == stat->max &&
           !(fabs(ratio_of_sums(stat) - stat->min) > rounding * fabs(stat->min));
}

enum ch_stat_kind ch_stat_kind(const struct ch_stat *stat, bool is_ratio)
{
    if (!stat->count)
        return CH_STAT_NONE;
    if (!is_ratio)
        return CH_STAT_SUM;
    if (stat->count == 1 || all_agree(stat))
        return CH_STAT_SAME;
    return isfinite(ratio_of_sums(stat)) ? CH_STAT_RATIO_OF_SUMS : CH_STAT_RANGE;
}

double ch_stat_value(const struct ch_stat *stat, bool is_ratio)
{
    switch (ch_stat_kind(stat, is_ratio)) {
    case CH_STAT_SUM:
        return (double)stat->sum;
    case CH_STAT_SAME:
        return stat->min;
    case CH_STAT_RATIO_OF_SUMS:
        return ratio_of_sums(stat);
    default:
        return NAN;
    }
}

static void add_method(struct ch_tally *tally, const struct ch_kernel_row *row)
{
    bool is_first = !tally->measured;
    tally->method = is_first || !strcmp(tally->method, row->method) ? row->method : "mixed";
    if (is_first || isnan(row->coverage) || row->coverage < tally->coverage)
        tally->coverage = row->coverage;
}

ch_status ch_tally_add(struct ch_tally *tally, const struct ch_kernel_row *row, size_t event_count,
                       uint64_t graph_kernels)
{
    tally->launches += !graph_kernels;
    if (row->kernel)
        ch_durations_add(&tally->time, ch_elapsed(row->span.start_ns, row->span.end_ns));
    if (!row->values || !event_count)
        return CH_OK;
    if (!tally->stats && !(tally->stats = calloc(event_count, sizeof *tally->stats)))
        return ch_fail_memory();
    tally->stat_count = event_count;
    add_method(tally, row);
    tally->measured += ch_covered_launches(graph_kernels);
    for (size_t i = 0; i < event_count; i++)
        CH_TRY(ch_stat_add(&tally->stats[i], row, i, graph_kernels));
    return CH_OK;
}

ch_status ch_tally_add_in_range(struct ch_tally *tally, const struct ch_kernel_row *row,
                                size_t event_count, uint64_t graph_kernels)
{
    if (!row->range_values)
        return ch_tally_add(tally, row, event_count, graph_kernels);
    struct ch_kernel_row share = *row;
    share.values = row->range_values;
    return ch_tally_add(tally, &share, event_count, graph_kernels);
}

void ch_tally_free(struct ch_tally *tally)
{
    for (size_t i = 0; tally->stats && i < tally->stat_count; i++)
        ch_stat_free(&tally->stats[i]);
    for (size_t i = 0; tally->estimates && i < tally->stat_count; i++)
        ch_stat_free(&tally->estimates[i].stat);
    free(tally->stats);
    free(tally->estimates);
}

const struct ch_stat *ch_tally_stat(const struct ch_tally *tally, size_t event)
{
    static const struct ch_stat none;
    return tally->stats ? &tally->stats[event] : &none;
}

const struct ch_estimate *ch_tally_estimate(const struct ch_tally *tally, size_t event)
{
    return tally->estimates && tally->estimates[event].stat.count ? &tally->estimates[event] : NULL;
}

const struct ch_stat *ch_tally_whole(const struct ch_tally *tally, size_t event)
{
    const struct ch_estimate *estimate = ch_tally_estimate(tally, event);
    return estimate ? &estimate->stat : ch_tally_stat(tally, event);
}

bool ch_tally_is_estimated(const struct ch_tally *tally)
{
    for (size_t i = 0; i < tally->stat_count; i++)
        if (ch_stat_is_estimate(ch_tally_whole(tally, i)))
            return true;
    return false;
}
