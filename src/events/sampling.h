/*
 * How the GPU's sampler counts a list of metrics. Needs no GPU.
 *
 * A sample covers a fixed stretch of time, so a kernel lies in several, with idle time at both
 * ends. Each sample is therefore turned into sums that add up, and values are worked out from those
 * and from the kernel's true duration.
 */
#ifndef CH_SAMPLING_H
#define CH_SAMPLING_H

#include "events/plan.h"

/* What is counted beside the metrics that were asked for. */
enum ch_extra {
    CH_EXTRA_TIME, /* is all that totals have */
    /* These show whether a stretch of samples holds one kernel and nothing else. */
    CH_EXTRA_BUSY, /* the percentage of the time in which any kernel ran */
    CH_EXTRA_BLOCKS,
    CH_EXTRA_LAUNCHES,
    CH_EXTRA_SWITCHING, /* cycles spent changing to another context */
    CH_EXTRA_L2_SECTORS,
    CH_EXTRA_COPIED, /* the percentage of those that came from no SM */
    /* These make the tracks, and are left out where there is no room for them. */
    CH_EXTRA_DRAM,
    CH_EXTRA_SM,
    CH_EXTRA_TENSOR,
    CH_EXTRA_PCIE_IN,
    CH_EXTRA_PCIE_OUT,
    CH_EXTRA_NVLINK_IN,
    CH_EXTRA_NVLINK_OUT,
    CH_EXTRA_COUNT
};

enum ch_sampling_use { CH_SAMPLE_LAUNCHES, CH_SAMPLE_TOTALS };

struct ch_sampling {
    struct ch_plan_part part; /* all that is evaluated */
    size_t metric_count;      /* that were asked for */
    size_t sum_count;
};

/* Fails with CH_ENOSUPPORT, and says why, unless the sampler can count them all at once. */
ch_status ch_sampling_create(const char *chip, const char *const *metrics, size_t count,
                             enum ch_sampling_use use, struct ch_sampling **sampling);
void ch_sampling_destroy(struct ch_sampling *sampling);

/* Leaves NVLink's tracks out from now on, which makes the sums fewer. A failure spoils it. */
bool ch_sampling_has_links(const struct ch_sampling *sampling);
ch_status ch_sampling_drop_links(struct ch_sampling *sampling);

/* As ch_sampling_create() for events, with no sampling made. Those that need no counters are
 * ignored. */
ch_status ch_sampling_check(const char *chip, const struct ch_event *const *events, size_t count,
                            enum ch_sampling_use use);

/* These two serve one thread at a time. The first gives the sums of a range that lasted `ns`, and
 * the second only one extra that it has, which is far quicker. */
ch_status ch_sampling_sum(struct ch_sampling *sampling, struct ch_image image, size_t range,
                          double ns, double *sums);
ch_status ch_sampling_peek(struct ch_sampling *sampling, struct ch_image image, size_t range,
                           enum ch_extra extra, double *value);

void ch_sampling_add(const struct ch_sampling *sampling, double *total, const double *sums);

/* Whether all but the tracks have values. */
bool ch_sampling_is_whole(const struct ch_sampling *sampling, const double *sums);

/* The time that the sums cover. */
double ch_sampling_ns(const struct ch_sampling *sampling, const double *sums);

/* Gives the metrics that were asked for, for work that took `work_ns` of that time. */
void ch_sampling_values(const struct ch_sampling *sampling, const double *sums, double work_ns,
                        double *values);

/* Over all of that time. A NaN if it was left out. */
double ch_sampling_extra(const struct ch_sampling *sampling, const double *sums,
                         enum ch_extra extra);

#endif
