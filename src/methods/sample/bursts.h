/*
 * Chooses the launches that get gaps around them, and so rows. Gaps take time, so they are paid
 * from an allowance, which is spent in bursts and grows with the time. The first few launches of
 * each class are chosen whatever is left of it.
 */
#ifndef CH_BURSTS_H
#define CH_BURSTS_H

#include "base/map.h"
#include "engine/request.h"

struct ch_bursts {
    struct ch_map classes;
    double allowance_ns;
    uint64_t updated_ns;
    bool is_resting;
};

/* Requests of one class have the same kernels and geometry. */
uint64_t ch_bursts_class(const struct ch_request *request);

/* How many earlier launches of the class it has been asked about. `number` tells launches apart. */
unsigned ch_bursts_count(struct ch_bursts *bursts, uint64_t class, uint64_t number);

/* Whether to spend `cost_ns` on a launch. A region that the program chose begins with more. */
bool ch_bursts_choose(struct ch_bursts *bursts, unsigned earlier_of_class, uint64_t cost_ns,
                      bool is_in_region, uint64_t now_ns);

/* Frees all, and so begins anew. */
void ch_bursts_reset(struct ch_bursts *bursts);

#endif
