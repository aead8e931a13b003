/*
 * CUPTI's PM sampler on one device, for one thread at a time. It needs no current context.
 *
 *   open, (start, decode..., stop, decode...)..., close
 *
 * From opening to closing it holds the device's counters. Its interval and metrics are fixed.
 */
#ifndef CH_SAMPLER_H
#define CH_SAMPLER_H

#include "events/plan.h"
#include "vendor/cupti.h"

struct ch_sampler_shape {
    uint64_t interval_ns;
    size_t buffer_bytes; /* that the GPU writes into */
    uint32_t capacity;   /* of the image, in samples */
};

struct ch_sampler {
    CUpti_PmSampling_Object *object;
    struct ch_sampler_shape shape;
    uint8_t *image;
    size_t image_size;
    size_t count;  /* of the samples in the image */
    bool has_more; /* that did not fit */
};

ch_status ch_sampler_open(struct ch_sampler *sampler, int device, const struct ch_plan_part *part,
                          struct ch_sampler_shape shape);

/* May wait for the device. */
void ch_sampler_close(struct ch_sampler *sampler);

/* The first sample after a start is stale, and a stop loses the one that was not finished. */
ch_status ch_sampler_start(struct ch_sampler *sampler);
ch_status ch_sampler_stop(struct ch_sampler *sampler);

/* Replaces the image's samples with the next ones. Fails with CH_ETIMEOUT if the buffer has
 * overflowed, after which the sampler must be closed. */
ch_status ch_sampler_decode(struct ch_sampler *sampler);

ch_status ch_sampler_times(const struct ch_sampler *sampler, size_t index, uint64_t *start_ns,
                           uint64_t *end_ns);

#endif
