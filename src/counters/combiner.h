/*
 * Sums of raw counter data. Only this table and cuptiProfilerHostEvaluateToGpuValues know the
 * format of a counter data image, so replacing the two replaces the format.
 */
#ifndef CH_COMBINER_H
#define CH_COMBINER_H

#include "base/status.h"

#include <stddef.h>
#include <stdint.h>

/* A counter data image whose range 0 is the sum. A zeroed one has not been created. */
struct ch_sum {
    uint8_t *image;
    size_t size;
    void *state;
};

/* Starts out with the functions that use NVIDIA's NVPW library. */
extern struct ch_combiner {
    /* Makes a sum of nothing, with the counters of `model`. Leaves `sum` zeroed on failure. */
    ch_status (*create)(const uint8_t *model, size_t model_size, struct ch_sum *sum);

    /* Adds one range of an image, which may be another sum's. Changes nothing on failure. */
    ch_status (*add)(struct ch_sum *sum, const uint8_t *image, size_t image_size, size_t range);

    /* As `add`, but each counter becomes its mean over those ranges that have it. */
    ch_status (*average)(struct ch_sum *mean, const uint8_t *image, size_t range);

    /* Takes only a sum that was created. */
    void (*destroy)(struct ch_sum *sum);

    /* Copies ranges, which may be unfinished, to the start of an image with the same counters. */
    ch_status (*copy)(uint8_t *to, const uint8_t *image, size_t first, size_t count);
} ch_combiner;

#endif
