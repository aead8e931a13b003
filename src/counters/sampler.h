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

/* Between two decodings. More would take too much memory, and are lost. */
enum { CH_MOST_SAMPLES = 4096 };

struct ch_sampler {
    CUpti_PmSampling_Object *object;
    const struct ch_plan_part *part;
    uint64_t interval_ns;
    uint64_t decoded_ns, stopped_ns; /* the latter is 0 while it runs */
    uint8_t *image;
    size_t image_size;
    size_t capacity, count; /* of the image, in samples */
};

/* The part must last while the sampler is used. */
ch_status ch_sampler_open(struct ch_sampler *sampler, int device, const struct ch_plan_part *part,
                          uint64_t interval_ns);

/* May wait for the device. */
void ch_sampler_close(struct ch_sampler *sampler);

/* The first sample after a start is stale, and a stop loses the one that was not finished. */
ch_status ch_sampler_start(struct ch_sampler *sampler);
ch_status ch_sampler_stop(struct ch_sampler *sampler);

/* How many samples wait to be decoded. */
size_t ch_sampler_backlog(const struct ch_sampler *sampler);

/* Replaces the image's samples with all that wait. Fails with CH_ETIMEOUT if they were too many,
 * after which the sampler must be closed. */
ch_status ch_sampler_decode(struct ch_sampler *sampler);

ch_status ch_sampler_times(const struct ch_sampler *sampler, size_t index, uint64_t *start_ns,
                           uint64_t *end_ns);

#endif
