/* What changed between two reports. Index 0 is the earlier one. */
#ifndef CH_ANALYSE_DIFF_H
#define CH_ANALYSE_DIFF_H

#include "analyse/report.h"

/* X(NAME, key, words) */
#define CH_VERDICTS(X)                                                                             \
    X(SAME, "same", "within spread")                                                               \
    X(SLOWER, "slower", "slower")                                                                  \
    X(FASTER, "faster", "faster")                                                                  \
    X(NEW, "new", "new")                                                                           \
    X(GONE, "gone", "gone")                                                                        \
    X(UNTIMED, "untimed", "not timed")

enum ch_verdict {
#define X(NAME, key, words) CH_VERDICT_##NAME,
    CH_VERDICTS(X)
#undef X
};

/* A count is that of one launch. */
struct ch_counter_change {
    const struct ch_run_event *event;
    double values[2];
};

/* A kernel, a range, or a total of the run. */
struct ch_change {
    const char *name, *domain;
    const struct ch_report_kernel *kernels[2]; /* NULL where it is absent, or no kernel */
    uint64_t counts[2], ns[2];
    double spread_ns; /* what chance could add to the time; a NaN if nothing ran twice */
    enum ch_verdict verdict;
    CH_VECTOR(struct ch_counter_change) counters; /* those that changed, the most first */
};

struct ch_finding_change {
    const struct ch_finding *findings[2]; /* NULL where it is absent */
};

enum { CH_TOTAL_KERNELS, CH_TOTAL_COPIES, CH_TOTAL_COUNT };

struct ch_diff {
    const struct ch_report *reports[2];
    struct ch_change totals[CH_TOTAL_COUNT];
    CH_VECTOR(struct ch_change) kernels, ranges;  /* the greatest change of time first */
    CH_VECTOR(struct ch_finding_change) findings; /* the greatest stake first */
    CH_VECTOR(char *) warnings;
};

/* The reports must outlast it. It is to be freed after a failure too. */
ch_status ch_diff_build(const struct ch_report *before, const struct ch_report *after,
                        struct ch_diff *diff);
void ch_diff_free(struct ch_diff *diff);

double ch_change_percent(const struct ch_change *change); /* not finite unless both have times */
const char *ch_verdict_key(enum ch_verdict verdict);
const char *ch_verdict_words(enum ch_verdict verdict);

/* The total of the kernels, or one kernel with 1% of that, if it got slower by more than this. */
const struct ch_change *ch_diff_find_regression(const struct ch_diff *diff, double percent);

#endif
