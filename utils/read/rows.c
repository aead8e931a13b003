/*
 * The join. One scan notes where each record with a correlation lies; those notes are sorted, and
 * the records are read again in that order, one call's group at a time.
 */
#include "read/rows.h"

#include "read/occupancy.h"
#include "read/pairing.h"
#include "read/sorter.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* The low bits of a key, which order the records within a group. */
enum stage { STAGE_CALL, STAGE_LAUNCH, STAGE_MEASUREMENT, STAGE_WORK, STAGE_COUNT };

/* A graph with a loop can run kernels without end. */
enum { MAX_HELD_WORK = 1 << 16 };

/* Below this share of the theoretical occupancy, the achieved one falls well short. */
static const double well_short = 0.8;

struct join {
    const struct ch_run *run;
    const struct ch_process *process;
    const struct ch_row_visitor *visitor;
    void *context;
    struct ch_sorter sorter;
    struct ch_cursor *cursor;
    double *values;
    size_t occupancy_column;

    /* The group. */
    struct ch_record_call call;
    bool has_call, call_is_visited;
    struct ch_pairing pairing;
    bool launches_are_sorted;
    CH_VECTOR(struct ch_record) transfers;
};

static ch_status note_place(void *context, const struct ch_process *process,
                            const struct ch_record *record)
{
    struct join *join = context;
    bool wants_kernels = join->visitor->kernel;
    uint64_t key = 0;
    (void)process;
    switch (record->header.type) {
    case CH_RECORD_CALL:
        key = record->call.correlation * STAGE_COUNT + STAGE_CALL;
        break;
    case CH_RECORD_LAUNCH:
        key = record->launch.correlation * STAGE_COUNT + STAGE_LAUNCH;
        return wants_kernels ? ch_sorter_add(&join->sorter, key, record->offset) : CH_OK;
    case CH_RECORD_MEASUREMENT:
        key = record->measurement.correlation * STAGE_COUNT + STAGE_MEASUREMENT;
        return wants_kernels ? ch_sorter_add(&join->sorter, key, record->offset) : CH_OK;
    case CH_RECORD_KERNEL:
    case CH_RECORD_COPY:
    case CH_RECORD_FILL:
        key = record->span.correlation * STAGE_COUNT + STAGE_WORK;
        break;
    default:
        return CH_OK;
    }
    return ch_sorter_add(&join->sorter, key, record->offset);
}

static ch_status visit_call(struct join *join, const struct ch_record_call *call, bool has_work)
{
    return join->visitor->call ? join->visitor->call(join->context, join->process, call, has_work)
                               : CH_OK;
}

static ch_status visit_caller(struct join *join, bool has_work)
{
    if (!join->has_call || join->call_is_visited)
        return CH_OK;
    join->call_is_visited = true;
    return visit_call(join, &join->call, has_work);
}

static ch_status add_call(struct join *join, const struct ch_record_call *call)
{
    bool is_inner = join->has_call && join->call.start_ns <= call->start_ns;
    if (join->has_call)
        CH_TRY(visit_call(join, is_inner ? call : &join->call, false));
    if (!is_inner)
        join->call = *call;
    join->has_call = true;
    return CH_OK;
}

static int compare_launches(const void *left, const void *right)
{
    const struct ch_paired_launch *a = left, *b = right;
    if (a->record.index_in_graph != b->record.index_in_graph)
        return a->record.index_in_graph < b->record.index_in_graph ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void sort_launches(struct join *join)
{
    if (!join->launches_are_sorted && join->pairing.launches.count > 1)
        qsort(join->pairing.launches.items, join->pairing.launches.count,
              sizeof *join->pairing.launches.items, compare_launches);
    join->launches_are_sorted = true;
}

/* Gives it to the first launch with its index that has none yet. */
static void add_measurement(struct join *join, uint32_t index, uint64_t offset)
{
    struct ch_paired_launch *launches = join->pairing.launches.items;
    size_t low = 0, high = join->pairing.launches.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        uint32_t found = launches[middle].record.index_in_graph;
        if (found < index || (found == index && launches[middle].measurement_offset))
            low = middle + 1;
        else
            high = middle;
    }
    if (low < join->pairing.launches.count && launches[low].record.index_in_graph == index)
        launches[low].measurement_offset = offset;
}

static void spread_values(struct join *join, const struct ch_record *measurement)
{
    const double *values = measurement->tail;
    size_t count =
        CH_MIN(measurement->tail_size / sizeof *values, join->process->event_columns.count);
    for (size_t column = 0; column < join->run->events.count; column++)
        join->values[column] = NAN;
    for (size_t i = 0; i < count; i++)
        if (join->process->event_columns.items[i] != SIZE_MAX)
            join->values[join->process->event_columns.items[i]] = values[i];
}

static bool has_known_event(const struct ch_process *process)
{
    for (size_t i = 0; i < process->event_columns.count; i++)
        if (process->event_columns.items[i] != SIZE_MAX)
            return true;
    return false;
}

static ch_status fill_values(struct join *join, uint64_t offset, struct ch_kernel_row *row)
{
    struct ch_record record;
    if (!offset) {
        if (has_known_event(join->process))
            row->cause = join->process->complete ? "its values were not recorded"
                                                 : "the recording ended before it was measured";
        return CH_OK;
    }
    CH_TRY(ch_cursor_read_at(join->cursor, offset, &record));
    row->cause = ch_process_string(join->process, record.measurement.cause);
    if (!record.tail_size)
        return CH_OK;
    spread_values(join, &record);
    *(record.measurement.flags & CH_MEASURED_IN_RANGE ? &row->range_values : &row->values) =
        join->values;
    row->stored = record.tail;
    row->stored_count = record.tail_size / sizeof *row->stored;
    row->method = ch_process_string(join->process, record.measurement.method);
    row->is_rotated = !strcmp(row->method, "rotate");
    if (record.measurement.coverage > 0)
        row->coverage = record.measurement.coverage;
    if (row->values && join->occupancy_column != SIZE_MAX)
        row->achieved_occupancy = join->values[join->occupancy_column];
    return CH_OK;
}

static enum ch_grid_verdict judge_grid(const struct ch_kernel_row *row)
{
    const struct ch_record_device *device = ch_process_device(row->process, row->span.device);
    if (!row->occupancy || !device || !device->sm_count ||
        !(row->achieved_occupancy < well_short * row->occupancy->percent))
        return CH_GRID_NOT_JUDGED;
    double blocks = (double)row->shape.grid[0] * row->shape.grid[1] * row->shape.grid[2];
    double one_wave = (double)row->occupancy->blocks_per_sm * device->sm_count;
    return blocks < well_short * one_wave ? CH_GRID_TOO_SMALL : CH_GRID_LARGE_ENOUGH;
}

static void fill_from_launch(struct ch_kernel_row *row, const struct ch_record_launch *launch)
{
    row->launch = launch;
    row->shape = launch->shape;
    row->thread = launch->thread;
    row->occupancy = launch->occupancy.blocks_per_sm ? &launch->occupancy : NULL;
    row->span = (struct ch_gpu_span){.start_ns = launch->time_ns,
                                     .end_ns = launch->time_ns,
                                     .correlation = launch->correlation,
                                     .device = launch->device,
                                     .context = launch->context,
                                     .stream = launch->stream};
}

/* The driver's count of blocks takes a preference for L1 at its word, but a launch may get more
 * shared memory than that. Only the trace tells. */
static bool needs_traced_occupancy(const struct ch_stored_occupancy *occupancy)
{
    return !occupancy || occupancy->limits[CH_LIMITER_SHARED_MEMORY] == occupancy->blocks_per_sm;
}

static ch_status visit_kernel(struct join *join, const struct ch_record_kernel *kernel,
                              const struct ch_paired_launch *launch)
{
    struct ch_kernel_row row = {.process = join->process,
                                .kernel = kernel,
                                .cause = "",
                                .method = "",
                                .coverage = NAN,
                                .achieved_occupancy = NAN};
    if (launch) {
        fill_from_launch(&row, &launch->record);
        CH_TRY(fill_values(join, launch->measurement_offset, &row));
    }
    if (kernel) {
        row.shape = kernel->shape;
        row.span = kernel->span;
    }
    if (launch && launch->record.shape.local_bytes) /* the first release's kernel records lack it */
        row.shape.local_bytes = launch->record.shape.local_bytes;
    row.is_in_whole_graph = !launch && join->pairing.launches.count &&
                            (join->pairing.launches.items->record.flags & CH_LAUNCH_WHOLE_GRAPH);
    struct ch_stored_occupancy worked_out;
    if (kernel && needs_traced_occupancy(row.occupancy)) {
        worked_out =
            ch_occupancy_of_kernel(ch_process_device(join->process, kernel->span.device), kernel);
        if (worked_out.blocks_per_sm && (!row.occupancy || kernel->shared_config_bytes))
            row.occupancy = &worked_out;
    }
    row.grid_verdict = judge_grid(&row);
    if (join->has_call) {
        row.call = &join->call;
        row.thread = join->call.thread;
        row.scope = join->call.scope;
    }
    row.name = ch_process_string(join->process, row.shape.name ? row.shape.name : row.shape.symbol);
    return join->visitor->kernel(join->context, &row);
}

static ch_status visit_transfer(struct join *join, const struct ch_record *record)
{
    bool is_copy = record->header.type == CH_RECORD_COPY;
    struct ch_transfer_row row = {.process = join->process,
                                  .copy = is_copy ? &record->copy : NULL,
                                  .fill = is_copy ? NULL : &record->fill,
                                  .call = join->has_call ? &join->call : NULL,
                                  .span = record->span,
                                  .bytes = is_copy ? record->copy.bytes : record->fill.bytes};
    return join->visitor->transfer(join->context, &row);
}

static int compare_transfers(const void *left, const void *right)
{
    const struct ch_record *a = left, *b = right;
    if (a->span.start_ns != b->span.start_ns)
        return a->span.start_ns < b->span.start_ns ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* In the order of their starts. */
static ch_status visit_held_work(struct join *join)
{
    struct ch_pairing *pairing = &join->pairing;
    const struct ch_record *transfers = join->transfers.items;
    size_t next = 0, count = join->transfers.count;
    if (count > 1)
        qsort(join->transfers.items, count, sizeof *transfers, compare_transfers);
    sort_launches(join);
    CH_TRY(ch_pairing_solve(pairing));
    for (size_t i = 0; i < pairing->kernels.count; i++) {
        const struct ch_paired_kernel *kernel = &pairing->kernels.items[i];
        while (next < count && transfers[next].span.start_ns < kernel->record.span.start_ns)
            CH_TRY(visit_transfer(join, &transfers[next++]));
        CH_TRY(visit_kernel(join, &kernel->record, kernel->launch));
    }
    while (next < count)
        CH_TRY(visit_transfer(join, &transfers[next++]));
    pairing->kernels.count = join->transfers.count = 0;
    return CH_OK;
}

static ch_status add_work(struct join *join, const struct ch_record *record)
{
    CH_TRY(visit_caller(join, true));
    if (join->pairing.kernels.count + join->transfers.count == MAX_HELD_WORK)
        CH_TRY(visit_held_work(join));
    if (record->header.type != CH_RECORD_KERNEL)
        return join->visitor->transfer ? ch_vector_push(&join->transfers, *record) : CH_OK;
    if (!join->visitor->kernel)
        return CH_OK;
    return ch_vector_push(&join->pairing.kernels,
                          (struct ch_paired_kernel){.record = record->kernel});
}

static ch_status add_to_group(struct join *join, const struct ch_record *record)
{
    switch (record->header.type) {
    case CH_RECORD_CALL:
        return add_call(join, &record->call);
    case CH_RECORD_LAUNCH:
        return ch_vector_push(
            &join->pairing.launches,
            (struct ch_paired_launch){.record = record->launch, .offset = record->offset});
    case CH_RECORD_MEASUREMENT:
        sort_launches(join);
        add_measurement(join, record->measurement.index_in_graph, record->offset);
        return CH_OK;
    default:
        return add_work(join, record);
    }
}

static ch_status end_group(struct join *join)
{
    CH_TRY(visit_caller(join, false));
    CH_TRY(visit_held_work(join));
    for (size_t i = 0; i < join->pairing.launches.count; i++)
        if (!join->pairing.launches.items[i].is_paired)
            CH_TRY(visit_kernel(join, NULL, &join->pairing.launches.items[i]));
    join->pairing.launches.count = 0;
    join->has_call = join->call_is_visited = join->launches_are_sorted = false;
    return CH_OK;
}

static ch_status visit_groups(struct join *join)
{
    struct ch_sort_entry entry;
    struct ch_record record;
    uint64_t correlation = 0;
    while (ch_sorter_next(&join->sorter, &entry)) {
        /* Records with no correlation have nothing to do with each other. */
        if (!correlation || entry.key / STAGE_COUNT != correlation)
            CH_TRY(end_group(join));
        correlation = entry.key / STAGE_COUNT;
        CH_TRY(ch_cursor_read_at(join->cursor, entry.value, &record));
        CH_TRY(add_to_group(join, &record));
    }
    CH_TRY(join->sorter.status);
    return end_group(join);
}

static bool is_achieved_occupancy(const char *name)
{
    static const char *const names[] = {"achieved_occupancy",
                                        "sm__warps_active.avg.pct_of_peak_sustained_active"};
    static const char prefix[] = "cudahook:::";
    if (!strncasecmp(name, prefix, strlen(prefix)))
        name += strlen(prefix);
    size_t length = strcspn(name, ":");
    if (strcasestr(name, ":scale") || strcasestr(name, ":stat"))
        return false;
    for (size_t i = 0; i < CH_COUNT_OF(names); i++)
        if (length == strlen(names[i]) && !strncasecmp(name, names[i], length))
            return true;
    return false;
}

size_t ch_run_occupancy_event(const struct ch_run *run)
{
    for (size_t i = 0; i < run->events.count; i++)
        if (is_achieved_occupancy(run->events.items[i].name))
            return i;
    return SIZE_MAX;
}

static ch_status run_join(struct join *join)
{
    join->values = calloc(join->run->events.count + 1, sizeof *join->values);
    if (!join->values)
        return ch_fail_memory();
    CH_TRY(ch_process_each(join->process, 0, note_place, join));
    CH_TRY(ch_sorter_sort(&join->sorter));
    CH_TRY(ch_cursor_open(join->process, &join->cursor));
    return visit_groups(join);
}

ch_status ch_process_rows(const struct ch_run *run, const struct ch_process *process,
                          const struct ch_row_visitor *visitor, void *context)
{
    struct join join = {.run = run,
                        .process = process,
                        .visitor = visitor,
                        .context = context,
                        .occupancy_column = ch_run_occupancy_event(run),
                        .pairing.process = process};
    ch_status status = run_join(&join);
    ch_status closed = ch_cursor_close(join.cursor);
    ch_sorter_free(&join.sorter);
    ch_vector_free(&join.pairing.launches);
    ch_vector_free(&join.pairing.kernels);
    ch_vector_free(&join.transfers);
    free(join.values);
    return status == CH_OK ? closed : status;
}

ch_status ch_run_rows(const struct ch_run *run, const struct ch_row_visitor *visitor, void *context)
{
    for (size_t i = 0; i < run->processes.count; i++)
        CH_TRY(ch_process_rows(run, &run->processes.items[i], visitor, context));
    return CH_OK;
}
