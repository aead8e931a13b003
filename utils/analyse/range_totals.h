/* The launches of each single NVTX range of a process, where a report joins those of one name. */
#ifndef CH_ANALYSE_RANGE_TOTALS_H
#define CH_ANALYSE_RANGE_TOTALS_H

#include "analyse/tally.h"

struct ch_range_total {
    uint64_t start_ns, end_ns;
    uint64_t offset;              /* of its record */
    uint32_t thread;              /* 0 if it takes the launches of all */
    struct ch_range_total *outer; /* the last earlier one that was open at its start */
    struct ch_tally tally;
};

struct ch_range_totals {
    CH_VECTOR(struct ch_range_total) ranges; /* by their starts */
    struct ch_map by_offset;
    size_t event_count;
};

/* It is to be freed after a failure too. */
ch_status ch_range_totals_read(const struct ch_run *run, const struct ch_process *process,
                               struct ch_range_totals *totals);
void ch_range_totals_free(struct ch_range_totals *totals);

/* NULL unless the record is one of its ranges. */
const struct ch_tally *ch_range_totals_of(const struct ch_range_totals *totals,
                                          const struct ch_record *record);

#endif
