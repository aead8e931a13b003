/*
 * Kernels, copies and fills, each joined with all that the file says about it, in the order of
 * their calls. Memory stays flat whatever the order of the records: a large file's index is sorted
 * in a temporary file. A row is good only during the visit.
 */
#ifndef CH_ROWS_H
#define CH_ROWS_H

#include "read/reader.h"

#include <math.h>

enum ch_grid_verdict {
    CH_GRID_NOT_JUDGED, /* achieved occupancy was not measured, or is near the theoretical */
    CH_GRID_TOO_SMALL,  /* it falls well short, and so does the grid, of filling the device */
    CH_GRID_LARGE_ENOUGH,
};

struct ch_kernel_row {
    const struct ch_process *process;
    const struct ch_record_kernel *kernel; /* NULL if it was not traced */
    const struct ch_record_launch *launch; /* NULL if it was not selected */
    const struct ch_record_call *call;     /* NULL if it was not traced */

    /* From whichever of those has them. With no `kernel`, the span is the instant of the launch. */
    const char *name;
    struct ch_kernel_shape shape;
    struct ch_gpu_span span;
    uint32_t thread;
    ch_scope_id scope;

    const struct ch_stored_occupancy *occupancy; /* NULL if it is not known */
    const double *values; /* NULL if not measured; else one for each of the run's events, or NaN */
    /* In place of `values`, which are then no kernel's own: see CH_MEASURED_IN_RANGE. */
    const double *range_values;
    const char *cause;    /* why a selected launch was not measured, or "" */
    const char *method;   /* how the values were counted, or "" */
    bool is_rotated;      /* by that method */
    double coverage;      /* the share of their work that was counted, or NaN */
    const double *stored; /* the measurement's tail, for ch_row_term() */
    size_t stored_count;
    bool is_in_whole_graph;    /* it has no launch, but its graph has one for all its kernels */
    double achieved_occupancy; /* in percent, or NaN */
    enum ch_grid_verdict grid_verdict;
};

/* Takes a term's index. Gives a NaN if the row lacks it. */
static inline double ch_row_term(const struct ch_kernel_row *row, uint32_t index)
{
    return index < row->stored_count ? row->stored[index] : NAN;
}

/* Which of the run's events is the achieved occupancy, or SIZE_MAX. */
size_t ch_run_occupancy_event(const struct ch_run *run);

struct ch_transfer_row {
    const struct ch_process *process;
    const struct ch_record_copy *copy; /* one of these two */
    const struct ch_record_fill *fill;
    const struct ch_record_call *call; /* NULL if it was not traced */
    struct ch_gpu_span span;
    uint64_t bytes;
};

/* Any of them may be NULL. A status other than CH_OK ends the visit. */
struct ch_row_visitor {
    ch_status (*kernel)(void *context, const struct ch_kernel_row *row);
    ch_status (*transfer)(void *context, const struct ch_transfer_row *row);
    /* Every call, before its rows. */
    ch_status (*call)(void *context, const struct ch_process *process,
                      const struct ch_record_call *call, bool has_gpu_work);
};

ch_status ch_process_rows(const struct ch_run *run, const struct ch_process *process,
                          const struct ch_row_visitor *visitor, void *context);

/* One process after another. */
ch_status ch_run_rows(const struct ch_run *run, const struct ch_row_visitor *visitor,
                      void *context);

#endif
