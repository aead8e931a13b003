/*
 * CUPTI's PM sampler on one device, for one thread at a time. It needs no current context.
 *
 *   open, (start, decode..., stop, decode)..., close
 *
 * From opening to closing it holds the device's counters. Its interval and metrics are fixed.
 */
#ifndef CH_SAMPLER_H
#define CH_SAMPLER_H

#include "events/plan.h"
#include "vendor/cupti.h"

/* A decoding takes all the samples that wait, and loses those that do not fit. There is room for
 * 3/8 of these more than were waiting when it began, up to all of them. */
enum { CH_IMAGE_SAMPLES = 1024 };

struct ch_sampler {
    CUpti_PmSampling_Object *object;
    uint64_t interval_ns;
    uint64_t decoded_ns;
    uint8_t *image;
    size_t image_size;
    size_t first, end; /* the samples of the last decoding, in the image */
    /* CUPTI's clock is the date unless somebody has given it another. */
    uint64_t clock_shift_ns, last_end, last_end_ns;
};

/* Needs the gate. */
ch_status ch_sampler_open(struct ch_sampler *sampler, int device, const struct ch_plan_part *part,
                          uint64_t interval_ns);

/* May wait for the device. */
void ch_sampler_close(struct ch_sampler *sampler);

/* The first sample after a start is stale, and a stop loses the one that was not finished. */
ch_status ch_sampler_start(struct ch_sampler *sampler);
ch_status ch_sampler_stop(struct ch_sampler *sampler);

/* Fails with CH_ETIMEOUT if the GPU's buffer has overflowed. The sampler must then be closed. */
ch_status ch_sampler_decode(struct ch_sampler *sampler);

/* In the time of ch_now_ns(). Ask for each sample once, in order. */
ch_status ch_sampler_times(struct ch_sampler *sampler, size_t index, uint64_t *start_ns,
                           uint64_t *end_ns);

#endif
