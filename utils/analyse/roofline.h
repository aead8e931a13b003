/* A kernel's place under the roofs of its device, from its sums over launches. */
#ifndef CH_ANALYSE_ROOFLINE_H
#define CH_ANALYSE_ROOFLINE_H

#include "analyse/peaks.h"

#include <stdbool.h>

/* The compiler loads constants with HFMA2. So many in each thread are taken for that. */
enum { CH_STRAY_HFMA2 = 4 };

/* Over only those launches that have operations, bytes and a time. A NaN was not measured. */
struct ch_roofline_sum {
    uint64_t launches;
    double threads, ns;
    double flops[CH_PRECISION_COUNT];
    double uncounted_flops; /* at least; of tensor cores of which only instructions were measured */
    double dram_bytes, l2_bytes;
    double l2_peak_bytes; /* that it could have moved in the time */
};

enum ch_roof { CH_ROOF_COMPUTE, CH_ROOF_MEMORY, CH_ROOF_L2, CH_ROOF_COUNT };

/* What is not known is a NaN. */
struct ch_roofline_place {
    bool lacks_flops; /* most were on tensor cores, and not measured */
    bool has_point;   /* if not, only the rates of bytes and their shares are filled in */
    enum ch_precision precision;
    double flops, flops_per_second;
    double dram_intensity, l2_intensity; /* flops a byte; infinite with no traffic */
    double roof;                         /* the least of the rates that the roofs allow */
    double dram_bytes_per_second, l2_bytes_per_second;
    double shares[CH_ROOF_COUNT]; /* of each roof, from 0 to 1 */
    double share;                 /* of the nearest */
    const char *bound;            /* its word, or NULL if the kernel is far below them all */
};

/* `device` may be NULL. */
struct ch_roofline_place ch_roofline_place(const struct ch_roofline_sum *sum,
                                           const struct ch_record_device *device);

const char *ch_roof_word(enum ch_roof roof); /* "compute", "memory" or "l2" */

#endif
