/* When cudahook was at work in one process. Work that overlaps counts once. */
#ifndef CH_ANALYSE_OWN_TIME_H
#define CH_ANALYSE_OWN_TIME_H

#include "read/reader.h"

struct ch_own_stretch {
    uint64_t start_ns, end_ns;
    uint64_t earlier_ns; /* the length of all those before it */
};

struct ch_own_time {
    CH_VECTOR(struct ch_own_stretch) stretches; /* in order, and apart */
};

enum ch_own_kinds { CH_ALL_OWN_WORK, CH_BACKUPS_AND_REPLAYS };

/* It is to be freed after a failure too. */
ch_status ch_own_time_read(const struct ch_process *process, enum ch_own_kinds kinds,
                           struct ch_own_time *own);
void ch_own_time_free(struct ch_own_time *own);

uint64_t ch_own_time_between(const struct ch_own_time *own, uint64_t start_ns, uint64_t end_ns);

#endif
