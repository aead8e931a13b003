/*
 * CUPTI's PM sampler on one device, for one thread at a time but where noted. It needs no current
 * context.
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
 * a quarter of these more than were waiting when it began, up to all of them. */
enum { CH_IMAGE_SAMPLES = 1024 };

struct ch_samples {
    uint8_t *image;
    size_t image_size;
    size_t first, end; /* those of the last decoding into it */
    /* After them comes the beginning of a sample, whose rest will be the next decoding's first.
     * That is the rule on a busy GPU, and CUPTI calls the rest a complete sample. */
    bool is_torn;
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
    unsigned decodings;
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

/* Fails with CH_ETIMEOUT if the GPU's buffer has overflowed. The sampler must then be closed.
 * Another thread may have the samples until the next decoding but one. */
ch_status ch_sampler_decode(struct ch_sampler *sampler, struct ch_samples **samples);

/* For whoever has the samples and is done with them. It saves a later decoding some time. */
void ch_sampler_make_room(const struct ch_sampler *sampler, struct ch_samples *samples);

/* Takes a few samples. None is complete if a unit that they count is off, as an unused link is. */
ch_status ch_sampler_try(struct ch_sampler *sampler, bool *completes);

#endif
