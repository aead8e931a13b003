/* Sums over launches. Counts add up, and a ratio is that of its summed terms. */
#ifndef CH_ANALYSE_TALLY_H
#define CH_ANALYSE_TALLY_H

#include "read/rows.h"

struct ch_durations {
    uint64_t count, total_ns, min_ns, max_ns;
    double squares; /* the sum of those of the durations */
};

/* 0 if it ends before it starts. */
uint64_t ch_elapsed(uint64_t start_ns, uint64_t end_ns);
void ch_durations_add(struct ch_durations *durations, uint64_t ns);

/* That of the total, as the durations' own spread suggests it. A NaN for fewer than two. */
double ch_durations_variance(const struct ch_durations *durations);

/* A NaN only if both are. */
static inline double ch_add_known(double a, double b)
{
    return isnan(a) ? b : isnan(b) ? a : a + b;
}

/* A graph that was counted as a whole has a row with the values of `graph_kernels` kernels, which
 * rows of their own add as launches. For any other row that is 0. */
static inline uint64_t ch_covered_launches(uint64_t graph_kernels)
{
    return graph_kernels ? graph_kernels : 1;
}

/* One event over some launches. */
struct ch_stat {
    long double sum;
    double min, max;
    uint64_t count;
    uint64_t whole_graphs;            /* values that are each of all the kernels of a graph */
    const struct ch_process *process; /* of the last launch */
    const struct ch_recipe *recipe;   /* NULL unless all the launches have one, and the same */
    double *terms;                    /* the sums that it takes */
    double uncounted;                 /* how many of the launches are only estimated */
    bool is_rotated;                  /* so it is an estimate, whatever was counted */
    bool is_of_ranges;                /* so `min` and `max` are not those of launches */
};

static inline bool ch_stat_is_estimate(const struct ch_stat *stat)
{
    return stat->is_rotated || stat->uncounted > 0;
}

/* The share of its launches that was counted. */
static inline double ch_stat_coverage(const struct ch_stat *stat)
{
    return ((double)stat->count - stat->uncounted) / (double)stat->count;
}

/* Whether `min` and `max` tell how launches differ. */
static inline bool ch_stat_has_spread(const struct ch_stat *stat)
{
    return !stat->is_of_ranges &&
           (stat->min != stat->max || (double)stat->count - stat->uncounted > 1.5);
}

/* Passes over a row that has no finite value for that event of the run. */
ch_status ch_stat_add(struct ch_stat *stat, const struct ch_kernel_row *row, size_t event,
                      uint64_t graph_kernels);

/* Adds so many launches, each like the average of `model`, which must have some. */
ch_status ch_stat_add_like(struct ch_stat *stat, const struct ch_stat *model, uint64_t launches);
void ch_stat_free(struct ch_stat *stat);

enum ch_stat_kind {
    CH_STAT_NONE,          /* no launch has a value */
    CH_STAT_SUM,           /* a count */
    CH_STAT_SAME,          /* a ratio on which the launches agree */
    CH_STAT_RATIO_OF_SUMS, /* from its recipe */
    CH_STAT_RANGE,         /* a ratio of which only the least and the greatest are known */
};

enum ch_stat_kind ch_stat_kind(const struct ch_stat *stat, bool is_ratio);
double ch_stat_value(const struct ch_stat *stat, bool is_ratio); /* or NaN */

/* An event over the counted launches, and the others of their classes. */
struct ch_estimate {
    struct ch_stat stat;
    /* The sum if those others were all like the least, or the greatest, of their class. A NaN if a
     * class was counted only once. */
    double low, high;
};

struct ch_tally {
    uint64_t launches, measured;
    struct ch_durations time; /* of the launches that were traced */
    const char *method;       /* of the measured ones: "" if not known, or "mixed" */
    double coverage;          /* the least of theirs, or NaN */
    struct ch_stat *stats;    /* one for each of the run's events; NULL until one is measured */
    size_t stat_count;
    struct ch_estimate *estimates; /* as many, or NULL */
};

ch_status ch_tally_add(struct ch_tally *tally, const struct ch_kernel_row *row, size_t event_count,
                       uint64_t graph_kernels);

/* The same, with the row's `range_values` too. It is right only for a tally of whole NVTX ranges.
 */
ch_status ch_tally_add_in_range(struct ch_tally *tally, const struct ch_kernel_row *row,
                                size_t event_count, uint64_t graph_kernels);
void ch_tally_free(struct ch_tally *tally);

/* Never NULL. */
const struct ch_stat *ch_tally_stat(const struct ch_tally *tally, size_t event);

/* NULL if it would cover no more launches than were counted. */
const struct ch_estimate *ch_tally_estimate(const struct ch_tally *tally, size_t event);

/* The estimate if there is one, else what was counted. */
const struct ch_stat *ch_tally_whole(const struct ch_tally *tally, size_t event);

/* Whether any of those is an estimate. */
bool ch_tally_is_estimated(const struct ch_tally *tally);

#endif
