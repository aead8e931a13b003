/* Writes what the whole device did, as points of the timeline. They grow longer as the run does. */
#ifndef CH_GAUGES_H
#define CH_GAUGES_H

#include "methods/sample/pieces.h"

struct ch_gauges {
    const struct ch_sampling *sampling;
    int device;
    uint64_t start_ns, end_ns; /* of the point that is not yet written */
    double *sums;              /* and its sums; the caller's */
    uint64_t written_ns;
};

/* Returns how much time the point still has room for. */
uint64_t ch_gauges_add(struct ch_gauges *gauges, const struct ch_piece *piece);
void ch_gauges_end_point(struct ch_gauges *gauges);

#endif
