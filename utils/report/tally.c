#include "report/tally.h"

#include <math.h>

uint64_t ch_elapsed(uint64_t start_ns, uint64_t end_ns)
{
    return end_ns > start_ns ? end_ns - start_ns : 0;
}

void ch_durations_add(struct ch_durations *durations, uint64_t ns)
{
    durations->min_ns = durations->count ? CH_MIN(durations->min_ns, ns) : ns;
    durations->max_ns = CH_MAX(durations->max_ns, ns);
    durations->total_ns += ns;
    durations->count++;
}

void ch_stat_add(struct ch_stat *stat, double value, struct ch_coverage coverage)
{
    if (!isfinite(value))
        return;
    stat->min = stat->count ? fmin(stat->min, value) : value;
    stat->max = stat->count ? fmax(stat->max, value) : value;
    stat->count += ch_covered_launches(coverage);
    stat->whole_graphs += coverage.graph_kernels > 0;
    stat->sum += value;
    stat->weighted_sum += (long double)value * coverage.ns;
    stat->weight += coverage.ns;
    stat->unweighted += !(coverage.ns > 0);
}

enum ch_method ch_stat_method(const struct ch_stat *stat, bool is_ratio)
{
    if (!stat->count)
        return CH_METHOD_NONE;
    if (!is_ratio)
        return CH_METHOD_SUM;
    if (stat->min == stat->max)
        return CH_METHOD_SAME;
    return stat->unweighted ? CH_METHOD_RANGE : CH_METHOD_WEIGHTED;
}

double ch_stat_value(const struct ch_stat *stat, bool is_ratio)
{
    switch (ch_stat_method(stat, is_ratio)) {
    case CH_METHOD_SUM:
        return (double)stat->sum;
    case CH_METHOD_SAME:
        return stat->min;
    case CH_METHOD_WEIGHTED:
        return (double)(stat->weighted_sum / stat->weight);
    default:
        return NAN;
    }
}

ch_status ch_tally_add(struct ch_tally *tally, const struct ch_kernel_row *row, size_t event_count,
                       struct ch_coverage coverage)
{
    tally->launches += !coverage.graph_kernels;
    if (row->kernel)
        ch_durations_add(&tally->time, ch_elapsed(row->span.start_ns, row->span.end_ns));
    if (!row->values || !event_count)
        return CH_OK;
    if (!tally->stats && !(tally->stats = calloc(event_count, sizeof *tally->stats)))
        return ch_fail_memory();
    tally->measured += ch_covered_launches(coverage);
    for (size_t i = 0; i < event_count; i++)
        ch_stat_add(&tally->stats[i], row->values[i], coverage);
    return CH_OK;
}

const struct ch_stat *ch_tally_stat(const struct ch_tally *tally, size_t event)
{
    static const struct ch_stat none;
    return tally->stats ? &tally->stats[event] : &none;
}
