/* CUPTI's PC sampler in one context. The gate guards it. */
#ifndef CH_LINES_SAMPLER_H
#define CH_LINES_SAMPLER_H

#include "vendor/pc_sampling.h"

/* CUPTI has a second counter for each reason, so this leaves room for three times today's. */
enum { CH_MOST_STALLS = 64 };

/* The samples of one instruction, since they were last collected. */
struct ch_pc_samples {
    uint64_t code, offset, not_issued;
    const char *symbol;
    uint64_t stalls[CH_MOST_STALLS]; /* by the id of a ch_record_stall */
};

struct ch_pc_sampler;

/* Writes a ch_record_pc_sampler. */
void ch_pc_sampler_record(int device, uint64_t dropped, bool is_loss);

/* These four need the context to be current and idle. The first writes the stalls' names. */
ch_status ch_pc_sampler_open(CUcontext context, int device, struct ch_pc_sampler **opened);
ch_status ch_pc_sampler_start(struct ch_pc_sampler *sampler);
ch_status ch_pc_sampler_stop(struct ch_pc_sampler *sampler);
void ch_pc_sampler_close(struct ch_pc_sampler *sampler);

/* Passes on what CUPTI has ready, which after a stop is everything, and records what was lost. It
 * does not wait for the device. */
typedef void ch_pc_taker(void *context, const struct ch_pc_samples *samples);
ch_status ch_pc_sampler_collect(struct ch_pc_sampler *sampler, bool has_stopped, ch_pc_taker *take,
                                void *context);

/* For one whose context is gone. */
void ch_pc_sampler_free(struct ch_pc_sampler *sampler);

#endif
