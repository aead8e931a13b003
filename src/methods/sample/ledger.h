/*
 * Ties samples to launches. A kernel's times say which pieces are its own, and the counters in
 * those must then agree: one launch, exactly its blocks, no other context and no copy. So a wrong
 * time gives a marked row, and not a wrong one.
 *
 * It makes no call of CUDA, and has no lock of its own. Pieces, times and launches may come in any
 * order, as long as a launch is added before it runs.
 */
#ifndef CH_LEDGER_H
#define CH_LEDGER_H

#include "engine/consumer.h"
#include "methods/sample/pieces.h"

/* How far the kernels' clock and the samples' may disagree. A gap is longer than an interval by
 * more than twice this. */
enum { CH_CLOCK_SLACK_NS = 3000 };

struct ch_awaited {
    struct ch_range range;
    uint32_t correlation;
    uint64_t blocks;
    uint64_t queued_ns;
    uint64_t gap_before_ns, gap_after_ns; /* that were made for it */
    /* One that is not traced is queued on an idle device, so it is the first to run from then on.
     */
    bool is_untraced;
    uint64_t start_ns, end_ns; /* 0 until they are known */
};

struct ch_kept_piece {
    uint64_t start_ns, end_ns;
    bool is_idle;
};

struct ch_ledger {
    const struct ch_sampling *sampling;
    CH_VECTOR(struct ch_awaited) awaited;
    size_t first_awaited, last_timed;
    CH_VECTOR(struct ch_kept_piece) pieces;
    CH_VECTOR(double) sums; /* of each piece in turn */
    size_t first_piece;
};

struct ch_outcome {
    struct ch_awaited launch;
    const char *cause; /* a literal; NULL if it has sums */
    double *sums;      /* the caller's */
};

ch_status ch_ledger_await(struct ch_ledger *ledger, const struct ch_awaited *launch);
void ch_ledger_cancel_last(struct ch_ledger *ledger);
void ch_ledger_add_piece(struct ch_ledger *ledger, const struct ch_piece *piece);
void ch_ledger_add_times(struct ch_ledger *ledger, uint32_t correlation, uint64_t start_ns,
                         uint64_t end_ns);

/* Pieces and times do not change this, so whoever adds launches needs no lock for it. */
size_t ch_ledger_count(const struct ch_ledger *ledger);
bool ch_ledger_lacks_times(const struct ch_ledger *ledger);

/* Takes out the oldest launch if all about it is known, or with `is_final` in any case. */
bool ch_ledger_settle(struct ch_ledger *ledger, bool is_final, struct ch_outcome *outcome);

void ch_ledger_free(struct ch_ledger *ledger);

#endif
