/* A run as slices in lanes, for the formats that show one. Times are on the run's clock, and those
 * of one lane never go back. */
#ifndef CH_WRITE_TIMELINE_H
#define CH_WRITE_TIMELINE_H

#include "read/rows.h"
#include "write/lanes.h"

#include <math.h>

struct ch_slice {
    const struct ch_process *process;
    const struct ch_lane *lane;
    const char *name;     /* lasts as long as the run */
    const char *category; /* a literal */
    uint64_t start_ns, end_ns;
    bool is_instant;

    /* The call that launched it, or a NULL lane. */
    const struct ch_lane *caller_lane;
    uint64_t caller_ns;

    /* At most one of these. */
    const struct ch_kernel_row *kernel;
    const struct ch_transfer_row *transfer;
    const struct ch_record_call *call;
    const struct ch_record *record; /* a range, control, overhead, paging or error */
};

struct ch_timeline_sink {
    ch_status (*begin_process)(void *context, const struct ch_process *process, const char *name);
    /* Before the lane's first slice or level. Lanes are numbered from 1, across all processes. */
    ch_status (*lane)(void *context, const struct ch_process *process, const struct ch_lane *lane,
                      const char *name);
    ch_status (*slice)(void *context, const struct ch_slice *slice);
    ch_status (*memory_level)(void *context, const struct ch_process *process,
                              const struct ch_lane *lane, uint64_t ns, uint64_t bytes);
    /* The value holds until the lane's next. */
    ch_status (*gauge_level)(void *context, const struct ch_process *process,
                             const struct ch_lane *lane, uint64_t ns, double value);
    ch_status (*end_process)(void *context); /* may be NULL */
};

ch_status ch_timeline_walk(const struct ch_run *run, const struct ch_timeline_sink *sink,
                           void *context);

/* A link that is never used gets no track. */
static inline bool ch_gauge_is_shown(const struct ch_record_gauges *point, unsigned gauge)
{
    float value = point->values[gauge];
    return point->start_ns && isfinite(value) &&
           (gauge < CH_GAUGE_PCIE_IN ? value >= 0 : value > 0);
}

enum { CH_MAX_TRACK_NAME = 512 };
void ch_timeline_name_lane(const struct ch_process *process, const struct ch_lane *lane,
                           char name[CH_MAX_TRACK_NAME]);

#endif
