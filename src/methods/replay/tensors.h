/*
 * The operations of tensor cores take five passes of their own, and most kernels have none. So a
 * round leaves them out where it can. If a probe then finds tensor work, the round is counted again
 * in full. Or, where each launch has its own row, only those launches are held back, and get the
 * missing passes after all the others.
 */
#ifndef CH_TENSORS_H
#define CH_TENSORS_H

#include "methods/replay/round.h"

/* Whether holding launches back is possible, and cheaper than the full layout for all. */
bool ch_tensors_pay_to_hold(const struct ch_round *round);

/* Whether a launch of the round is known to use tensor cores. */
bool ch_tensors_are_expected(const struct ch_round *round);

/* After the round's passes. It takes the claims of launches that it holds out of the round's
 * ranges. */
ch_status ch_tensors_probe(struct ch_round *round, bool *count_again);

/* Delivers the launches of a round for those that were held. */
ch_status ch_tensors_deliver(const struct ch_round *round);

#endif
