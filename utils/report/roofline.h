/* Finds arithmetic, DRAM traffic and time among a run's events, and sums them over launches. */
#ifndef CH_REPORT_ROOFLINE_H
#define CH_REPORT_ROOFLINE_H

#include "store/rows.h"

enum ch_precision { CH_FP16, CH_FP32, CH_FP64, CH_PRECISION_COUNT };

/* Indexes of the run's events, or -1. */
struct ch_roofline_events {
    ptrdiff_t flops[CH_PRECISION_COUNT];
    ptrdiff_t bytes, read_bytes, written_bytes, duration;
};

/* Over only those launches that have all three. */
struct ch_roofline_sum {
    uint64_t launches;
    double flops[CH_PRECISION_COUNT], bytes, ns;
};

struct ch_roofline_events ch_roofline_find_events(const struct ch_run *run);

/* The duration under the counters, which their values belong to; or else the traced one; or 0. */
double ch_counted_duration(const struct ch_roofline_events *events,
                           const struct ch_kernel_row *row);

void ch_roofline_add(struct ch_roofline_sum *sum, const struct ch_roofline_events *events,
                     const struct ch_kernel_row *row);

struct ch_roofline_point {
    double intensity; /* operations a byte; infinite with no DRAM traffic */
    double rate;      /* operations a second */
    double roof;      /* the most that the device allows at that intensity, or NaN */
    bool is_under_memory_roof;
};

/* False for a precision with next to none of the arithmetic. */
bool ch_roofline_has_point(const struct ch_roofline_sum *sum, enum ch_precision precision);

/* Returns false if that precision has no point. `device` may be NULL. */
bool ch_roofline_place(const struct ch_roofline_sum *sum, enum ch_precision precision,
                       const struct ch_record_device *device, struct ch_roofline_point *point);

const char *ch_roof_word(const struct ch_roofline_point *point); /* "memory", "compute" or NULL */
const char *ch_precision_word(enum ch_precision precision);      /* "fp32" */
double ch_device_peak(const struct ch_record_device *device, enum ch_precision precision);

#endif
