/* The cells of CSV rows. Each is written with the comma after it, and ending the row takes back
 * the last. */
#ifndef CH_WRITE_CELLS_H
#define CH_WRITE_CELLS_H

#include "read/rows.h"
#include "write/text.h"

#include <math.h>

struct ch_csv {
    const struct ch_run *run;
    bool all, has_events;
    struct ch_output out;
};

struct ch_csv_table {
    const char *name;
    const char *header; /* after the columns that name the process */
    bool has_events;
    ch_status (*write)(struct ch_csv *csv);
};

extern const struct ch_csv_table ch_kernels_table;

static inline void ch_cells_empty(struct ch_csv *csv, int count)
{
    while (count--)
        ch_put_char(&csv->out, ',');
}

static inline void ch_cell_text(struct ch_csv *csv, const char *text)
{
    if (*text)
        ch_put_csv_text(&csv->out, text);
    ch_cells_empty(csv, 1);
}

static inline void ch_cell_string(struct ch_csv *csv, const struct ch_process *process,
                                  ch_string_id id)
{
    ch_cell_text(csv, ch_process_string(process, id));
}

static inline void ch_cell_if(struct ch_csv *csv, bool is_known, uint64_t value)
{
    if (is_known)
        ch_put_unsigned(&csv->out, value);
    ch_cells_empty(csv, 1);
}

static inline void ch_cell_number(struct ch_csv *csv, uint64_t value)
{
    ch_cell_if(csv, true, value);
}

/* For an id, where 0 means none. */
static inline void ch_cell_id(struct ch_csv *csv, uint64_t id)
{
    ch_cell_if(csv, id, id);
}

/* For a device or a rank, where a negative number means none. */
static inline void ch_cell_ordinal(struct ch_csv *csv, int ordinal)
{
    ch_cell_if(csv, ordinal >= 0, (uint64_t)ordinal);
}

static inline void ch_cell_real(struct ch_csv *csv, double value)
{
    if (isfinite(value))
        ch_put_real(&csv->out, value);
    ch_cells_empty(csv, 1);
}

static inline void ch_cell_time(struct ch_csv *csv, const struct ch_process *process, uint64_t ns)
{
    ch_cell_if(csv, ns, ch_process_time(process, ns));
}

#define CH_INTERVAL_COLUMNS "start_ns,end_ns,duration_ns"
static inline void ch_cells_interval(struct ch_csv *csv, const struct ch_process *process,
                                     uint64_t start_ns, uint64_t end_ns)
{
    ch_cell_time(csv, process, start_ns);
    ch_cell_time(csv, process, end_ns);
    ch_cell_if(csv, start_ns && end_ns >= start_ns, end_ns - start_ns);
}

static inline void ch_cell_scope(struct ch_csv *csv, const struct ch_process *process,
                                 ch_scope_id scope)
{
    char path[4096];
    ch_cell_text(csv, scope ? ch_process_scope_path(process, scope, path, sizeof path) : "");
}

#define CH_PLACE_COLUMNS "device,context,stream,correlation,graph,graph_node"
static inline void ch_cells_place(struct ch_csv *csv, const struct ch_gpu_span *span)
{
    ch_cell_ordinal(csv, span->device);
    ch_cell_id(csv, span->context);
    ch_cell_id(csv, span->stream);
    ch_cell_id(csv, span->correlation);
    ch_cell_id(csv, span->graph);
    ch_cell_id(csv, span->graph_node);
}

#define CH_PROCESS_COLUMNS "host,pid,rank"
static inline void ch_row_begin(struct ch_csv *csv, const struct ch_process *process)
{
    ch_cell_text(csv, process->info.host);
    ch_cell_number(csv, process->info.pid);
    ch_cell_ordinal(csv, process->info.rank);
}

static inline ch_status ch_row_end(struct ch_csv *csv)
{
    csv->out.buffer[csv->out.used - 1] = '\n';
    return ch_output_status(&csv->out);
}

#endif
