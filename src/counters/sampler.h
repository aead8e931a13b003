/*
 * CUPTI's PM sampler on one device, for one thread at a time but where noted. It needs no current
 * context.
 *
 *   open, (start, (decode, turn)..., stop, decode, turn)..., close
 *
 * From opening to closing it holds the device's counters. Its interval and metrics are fixed.
 */
#ifndef CH_SAMPLER_H
#define CH_SAMPLER_H

#include "events/plan.h"
#include "vendor/cupti.h"

/* A decoding takes all the samples that wait, and loses those that do not fit. */
enum { CH_IMAGE_SAMPLES = 1024 };

struct ch_samples {
    uint8_t *image;
    size_t image_size;
    size_t count;
    /* So many after them have only begun, which is the rule on a busy GPU. A decoding adds the rest
     * to what its image holds, and calls that complete whether or not the beginning is there. */
    size_t unfinished;
    uint64_t interval_ns;
    struct {
        uint64_t start_ns, end_ns; /* in the time of ch_now_ns() */
    } times[CH_IMAGE_SAMPLES];
};

struct ch_sampler {
    CUpti_PmSampling_Object *object;
    uint64_t interval_ns;
    uint64_t decoded_ns;
    struct ch_samples *samples; /* two, which take turns */
    uint8_t *empty_image;
    unsigned turns;
    enum { CH_ORDER_UNKNOWN, CH_IN_ORDER, CH_OUT_OF_ORDER } order; /* of the samples in an image */
    /* CUPTI's clock is the date unless somebody has given it another. */
    uint64_t clock_shift_ns, last_end, last_end_ns;
};

/* Needs the gate. */
ch_status ch_sampler_open(struct ch_sampler *sampler, int device, const struct ch_plan_part *part,
                          uint64_t interval_ns);

/* May wait for the device. */
void ch_sampler_close(struct ch_sampler *sampler);

/* The first sample after a start is stale, and a stop loses the one that was not finished. A start
 * needs both images. */
ch_status ch_sampler_start(struct ch_sampler *sampler);
ch_status ch_sampler_stop(struct ch_sampler *sampler);

/* Fails with CH_ETIMEOUT if the GPU's buffer has overflowed. The sampler must then be closed. */
ch_status ch_sampler_decode(struct ch_sampler *sampler, struct ch_samples **samples);

/* Has later decodings go into the other image, which must have been cleared. Any one thread may
 * then read the last samples, and must clear them. */
ch_status ch_sampler_turn(struct ch_sampler *sampler);
void ch_sampler_clear(struct ch_sampler *sampler, struct ch_samples *samples);

/* Takes a few samples. None is complete if a unit that they count is off, as an unused link is. */
ch_status ch_sampler_try(struct ch_sampler *sampler, bool *completes);

#endif
