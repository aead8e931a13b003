/*
 * Sums over launches. Counts add up. A ratio cannot be rebuilt from each launch's ratio, so it has
 * a mean weighted by time, which is never called exact unless all launches agree, and its range.
 */
#ifndef CH_REPORT_TALLY_H
#define CH_REPORT_TALLY_H

#include "store/rows.h"

struct ch_durations {
    uint64_t count, total_ns, min_ns, max_ns;
};

/* 0 if it ends before it starts. */
uint64_t ch_elapsed(uint64_t start_ns, uint64_t end_ns);
void ch_durations_add(struct ch_durations *durations, uint64_t ns);

/* What one row's values are of. */
struct ch_coverage {
    double ns; /* 0 if the duration is not known */
    /* For a graph counted as a whole, its kernels, which rows of their own add as launches. */
    uint64_t graph_kernels;
};

static inline uint64_t ch_covered_launches(struct ch_coverage coverage)
{
    return coverage.graph_kernels ? coverage.graph_kernels : 1;
}

/* One event over some launches. */
struct ch_stat {
    long double sum, weighted_sum, weight;
    double min, max;
    uint64_t count, unweighted;
    uint64_t whole_graphs; /* values that are each of all the kernels of a graph */
};

/* Passes over a value that is not finite. */
void ch_stat_add(struct ch_stat *stat, double value, struct ch_coverage coverage);

enum ch_method {
    CH_METHOD_NONE,     /* no launch has a value */
    CH_METHOD_SUM,      /* a count */
    CH_METHOD_SAME,     /* a ratio on which the launches agree */
    CH_METHOD_WEIGHTED, /* a ratio's mean, weighted by time */
    CH_METHOD_RANGE,    /* a ratio with no times to weight it by: it has no value */
};

enum ch_method ch_stat_method(const struct ch_stat *stat, bool is_ratio);
double ch_stat_value(const struct ch_stat *stat, bool is_ratio); /* or NaN */

struct ch_tally {
    uint64_t launches, measured;
    struct ch_durations time; /* of the launches that were traced */
    struct ch_stat *stats;    /* one for each of the run's events; NULL until one is measured */
};

ch_status ch_tally_add(struct ch_tally *tally, const struct ch_kernel_row *row, size_t event_count,
                       struct ch_coverage coverage);

/* Never NULL. */
const struct ch_stat *ch_tally_stat(const struct ch_tally *tally, size_t event);

#endif
