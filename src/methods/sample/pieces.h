/*
 * Evaluating a sample costs several times as much as adding its raw counters to another's. So
 * samples are joined into pieces, and cut only where a gap between two kernels could lie.
 */
#ifndef CH_PIECES_H
#define CH_PIECES_H

#include "counters/sampler.h"
#include "events/sampling.h"

struct ch_piece {
    uint64_t start_ns, end_ns;
    bool continues; /* the piece before it, with no gap between kernels in their way */
    bool is_idle;   /* no kernel ran in it */
    bool follows_loss;
    const double *sums;
};

struct ch_cutter {
    struct ch_sampling *sampling;
    enum ch_sampling_use use; /* totals need no cuts */
    /* Returns how long the next piece may be. */
    uint64_t (*take)(void *user, const struct ch_piece *piece);
    void *user;
    double *sums; /* room for one piece's */

    uint64_t longest_ns;
    bool is_stale;          /* the next sample, as after a start */
    uint64_t end_ns;        /* of the last sample that was handed over since a start, or 0 */
    double busy_percent;    /* of that sample */
    uint64_t busy_until_ns; /* the end of the last in which a kernel ran */
};

/* Hands over the samples of the last decoding. */
ch_status ch_pieces_cut(struct ch_cutter *cutter, const struct ch_samples *samples);

/* Readies it for a start of the sampler. */
void ch_pieces_restart(struct ch_cutter *cutter);

#endif
