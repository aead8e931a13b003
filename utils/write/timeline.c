#include "write/timeline.h"

#include "read/sorter.h"
#include "read/words.h"

#include <stdarg.h>
#include <string.h>

struct walk {
    const struct ch_run *run;
    const struct ch_timeline_sink *sink;
    void *context;
    uint64_t lane_count;

    const struct ch_process *process;
    struct ch_tracks tracks;
    struct ch_sorter sorter;
    CH_VECTOR(struct ch_lane *) gauge_lanes;
    const struct ch_lane *caller_lane; /* of the last call with GPU work */
};

__attribute__((format(printf, 2, 3))) static void extend(char *name, const char *format, ...)
{
    size_t length = strlen(name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name + length, CH_MAX_TRACK_NAME - length, format, arguments);
    va_end(arguments);
}

static void add_given_name(char *name, const struct ch_process *process, enum ch_name_kind kind,
                           uint32_t id)
{
    const char *given = ch_process_name(process, kind, id, 0);
    if (*given)
        extend(name, " (%.150s)", given);
}

static void name_track(const struct ch_process *process, const struct ch_track_key *key, char *name)
{
    switch (key->kind) {
    case CH_TRACK_STREAM:
        extend(name, "GPU %d", key->device);
        add_given_name(name, process, CH_NAME_DEVICE, (uint32_t)key->device);
        extend(name, " stream %u", key->id);
        add_given_name(name, process, CH_NAME_STREAM, key->id);
        break;
    case CH_TRACK_THREAD_RANGES:
        extend(name, "NVTX %.150s, ", *key->domain ? key->domain : "default");
        /* fall through */
    case CH_TRACK_THREAD:
        extend(name, "thread %u", key->id);
        add_given_name(name, process, CH_NAME_THREAD, key->id);
        break;
    case CH_TRACK_DOMAIN_RANGES:
        extend(name, "NVTX %.150s", *key->domain ? key->domain : "default");
        break;
    case CH_TRACK_CONTROL:
        extend(name, "cudahook marks");
        break;
    case CH_TRACK_OVERHEAD:
        extend(name, "cudahook overhead");
        break;
    case CH_TRACK_PAGING:
        extend(name, "managed memory");
        break;
    case CH_TRACK_GAUGE:
        extend(name, "GPU %d %s", key->device, ch_gauge_word(key->id));
        break;
    case CH_TRACK_MEMORY:
        if (key->device >= 0)
            extend(name, "GPU %d ", key->device);
        extend(name, "%s memory", ch_storage_word(key->id));
        break;
    }
}

void ch_timeline_name_lane(const struct ch_process *process, const struct ch_lane *lane,
                           char name[CH_MAX_TRACK_NAME])
{
    name[0] = '\0';
    name_track(process, &lane->track->key, name);
    if (lane->number)
        extend(name, " [%zu]", lane->number + 1);
}

static ch_status place(struct walk *walk, const struct ch_track_key *key, uint64_t start_ns,
                       uint64_t end_ns, struct ch_lane **lane)
{
    CH_TRY(ch_tracks_place(&walk->tracks, key, start_ns, end_ns, lane));
    if ((*lane)->id)
        return CH_OK;
    char name[CH_MAX_TRACK_NAME];
    (*lane)->id = ++walk->lane_count;
    ch_timeline_name_lane(walk->process, *lane, name);
    return walk->sink->lane(walk->context, walk->process, *lane, name);
}

/* Takes the slice's times on the process's clock. One whose start is not known cannot be shown. */
static ch_status emit(struct walk *walk, const struct ch_track_key *key, struct ch_slice *slice)
{
    struct ch_lane *lane = NULL;
    if (!slice->start_ns)
        return CH_OK;
    slice->process = walk->process;
    slice->start_ns = ch_process_time(walk->process, slice->start_ns);
    slice->end_ns = CH_MAX(ch_process_time(walk->process, slice->end_ns), slice->start_ns);
    CH_TRY(place(walk, key, slice->start_ns, slice->end_ns, &lane));
    slice->lane = lane;
    return walk->sink->slice(walk->context, slice);
}

static ch_status on_call(void *context, const struct ch_process *process,
                         const struct ch_record_call *call, bool has_gpu_work)
{
    struct walk *walk = context;
    struct ch_slice slice = {.name = ch_process_string(process, call->name),
                             .category = call->kind == CH_CALL_SYNC ? "sync" : "call",
                             .start_ns = call->start_ns,
                             .end_ns = call->end_ns,
                             .call = call};
    CH_TRY(emit(walk, &(struct ch_track_key){.kind = CH_TRACK_THREAD, .id = call->thread}, &slice));
    if (has_gpu_work)
        walk->caller_lane = slice.lane;
    return CH_OK;
}

static ch_status emit_work(struct walk *walk, const struct ch_gpu_span *span,
                           const struct ch_record_call *call, struct ch_slice *slice)
{
    slice->start_ns = span->start_ns;
    slice->end_ns = span->end_ns;
    if (call && !slice->is_instant) {
        slice->caller_lane = walk->caller_lane;
        slice->caller_ns = ch_process_time(walk->process, call->start_ns);
    }
    return emit(
        walk,
        &(struct ch_track_key){.kind = CH_TRACK_STREAM, .device = span->device, .id = span->stream},
        slice);
}

static ch_status on_kernel(void *walk, const struct ch_kernel_row *row)
{
    struct ch_slice slice = {
        .name = row->name, .category = "kernel", .is_instant = !row->kernel, .kernel = row};
    return emit_work(walk, &row->span, row->call, &slice);
}

static ch_status on_transfer(void *walk, const struct ch_transfer_row *row)
{
    static const char *const names[] = {"copy",      "copy htod", "copy dtoh",
                                        "copy dtod", "copy htoh", "copy peer"};
    struct ch_slice slice = {.name = "fill", .category = "fill", .transfer = row};
    if (row->copy) {
        slice.name = names[row->copy->direction < CH_COUNT_OF(names) ? row->copy->direction : 0];
        slice.category = "copy";
    }
    return emit_work(walk, &row->span, row->call, &slice);
}

static ch_status emit_range(struct walk *walk, const struct ch_record *record)
{
    const struct ch_record_range *range = &record->range;
    struct ch_track_key key = {.kind = CH_TRACK_DOMAIN_RANGES,
                               .domain = ch_process_string(walk->process, range->domain)};
    if (range->kind != CH_RANGE_START_END) {
        key.kind = CH_TRACK_THREAD_RANGES;
        key.id = range->thread;
    }
    bool is_mark = range->kind == CH_RANGE_MARK;
    struct ch_slice slice = {.name = ch_process_string(walk->process, range->name),
                             .category = "nvtx",
                             .start_ns = range->start_ns,
                             .end_ns = is_mark ? 0 : range->end_ns,
                             .is_instant = is_mark,
                             .record = record};
    return emit(walk, &key, &slice);
}

static ch_status emit_overhead(struct walk *walk, const struct ch_record *record)
{
    struct ch_slice slice = {.name = ch_process_string(walk->process, record->overhead.what),
                             .category = "overhead",
                             .start_ns = record->overhead.start_ns,
                             .end_ns = record->overhead.end_ns,
                             .record = record};
    return emit(walk, &(struct ch_track_key){.kind = CH_TRACK_OVERHEAD}, &slice);
}

static ch_status emit_paging(struct walk *walk, const struct ch_record *record)
{
    struct ch_slice slice = {.name = ch_paging_word(record->paging.kind),
                             .category = "paging",
                             .start_ns = record->paging.start_ns,
                             .end_ns = record->paging.end_ns,
                             .is_instant = record->paging.kind == CH_PAGING_CPU_FAULT,
                             .record = record};
    return emit(walk, &(struct ch_track_key){.kind = CH_TRACK_PAGING}, &slice);
}

static ch_status emit_mark(struct walk *walk, const struct ch_record *record, const char *name,
                           const char *category, uint64_t ns)
{
    struct ch_slice slice = {
        .name = name, .category = category, .start_ns = ns, .is_instant = true, .record = record};
    return emit(walk, &(struct ch_track_key){.kind = CH_TRACK_CONTROL}, &slice);
}

static ch_status emit_memory(struct walk *walk, const struct ch_record_memory *memory)
{
    bool is_on_host = memory->kind == CH_STORAGE_PINNED || memory->kind == CH_STORAGE_PAGEABLE;
    struct ch_track_key key = {.kind = CH_TRACK_MEMORY,
                               .device = is_on_host ? CH_NO_DEVICE : memory->device,
                               .id = memory->kind};
    uint64_t ns = ch_process_time(walk->process, memory->time_ns);
    struct ch_lane *lane = NULL;
    CH_TRY(place(walk, &key, ns, ns, &lane));
    uint64_t *bytes = &lane->track->bytes_in_use;
    if (memory->flags & CH_ALLOCATION_FREED)
        *bytes -= CH_MIN(*bytes, memory->bytes); /* it may be older than the recording */
    else
        *bytes += memory->bytes;
    return walk->sink->memory_level(walk->context, walk->process, lane, ns, *bytes);
}

/* A viewer holds a level until the next, so one that is not followed at once is ended by a 0. */
static ch_status end_level(struct walk *walk, struct ch_lane *lane)
{
    uint64_t end_ns = lane->level_end_ns;
    lane->level_end_ns = 0;
    return end_ns ? walk->sink->gauge_level(walk->context, walk->process, lane, end_ns, 0) : CH_OK;
}

static ch_status emit_gauge(struct walk *walk, const struct ch_record_gauges *point, uint32_t gauge)
{
    struct ch_track_key key = {.kind = CH_TRACK_GAUGE, .device = point->device, .id = gauge};
    uint64_t start_ns = ch_process_time(walk->process, point->start_ns);
    uint64_t end_ns = CH_MAX(ch_process_time(walk->process, point->end_ns), start_ns);
    struct ch_lane *lane = NULL;
    CH_TRY(place(walk, &key, start_ns, end_ns, &lane));
    if (!lane->has_levels)
        CH_TRY(ch_vector_push(&walk->gauge_lanes, lane));
    lane->has_levels = true;
    if (lane->level_end_ns < start_ns)
        CH_TRY(end_level(walk, lane));
    lane->level_end_ns = end_ns;
    return walk->sink->gauge_level(walk->context, walk->process, lane, start_ns,
                                   point->values[gauge]);
}

static ch_status emit_gauges(struct walk *walk, const struct ch_record_gauges *point)
{
    for (uint32_t gauge = 0; gauge < CH_GAUGE_COUNT; gauge++)
        if (ch_gauge_is_shown(point, gauge))
            CH_TRY(emit_gauge(walk, point, gauge));
    return CH_OK;
}

static ch_status emit_record(struct walk *walk, const struct ch_record *record)
{
    switch (record->header.type) {
    case CH_RECORD_RANGE:
        return emit_range(walk, record);
    case CH_RECORD_OVERHEAD:
        return emit_overhead(walk, record);
    case CH_RECORD_PAGING:
        return emit_paging(walk, record);
    case CH_RECORD_CONTROL:
        return emit_mark(walk, record, ch_control_word(record->control.kind), "control",
                         record->control.time_ns);
    case CH_RECORD_ERROR:
        return emit_mark(walk, record, ch_process_string(walk->process, record->error.kind),
                         "error", record->error.time_ns);
    case CH_RECORD_MEMORY:
        return emit_memory(walk, &record->memory);
    case CH_RECORD_GAUGES:
        return emit_gauges(walk, &record->gauges);
    default:
        return CH_OK;
    }
}

/* Of slices that start together, the much longer one comes first, so that it can hold the other. */
static ch_status note_start(struct walk *walk, uint64_t offset, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t shortness = (uint64_t)__builtin_clzll((end_ns > start_ns ? end_ns - start_ns : 0) | 1);
    return ch_sorter_add(&walk->sorter, ch_process_time(walk->process, start_ns) << 6 | shortness,
                         offset);
}

static ch_status note_record(void *walk, const struct ch_process *process,
                             const struct ch_record *record)
{
    (void)process;
    switch (record->header.type) {
    case CH_RECORD_RANGE:
        return note_start(walk, record->offset, record->range.start_ns, record->range.end_ns);
    case CH_RECORD_OVERHEAD:
        return note_start(walk, record->offset, record->overhead.start_ns, record->overhead.end_ns);
    case CH_RECORD_PAGING:
        return note_start(walk, record->offset, record->paging.start_ns, record->paging.end_ns);
    case CH_RECORD_CONTROL:
        return note_start(walk, record->offset, record->control.time_ns, 0);
    case CH_RECORD_ERROR:
        return note_start(walk, record->offset, record->error.time_ns, 0);
    case CH_RECORD_MEMORY:
        return note_start(walk, record->offset, record->memory.time_ns, 0);
    case CH_RECORD_GAUGES:
        return note_start(walk, record->offset, record->gauges.start_ns, 0);
    default:
        return CH_OK;
    }
}

/* Ranges are written when they end and allocations arrive unordered, so these are sorted by time.
 */
static ch_status emit_host_records(struct walk *walk)
{
    struct ch_cursor *cursor = NULL;
    struct ch_sort_entry entry;
    struct ch_record record;
    CH_TRY(ch_process_each(walk->process, 0, note_record, walk));
    CH_TRY(ch_sorter_sort(&walk->sorter));
    ch_status status = ch_cursor_open(walk->process, &cursor);
    while (status == CH_OK && ch_sorter_next(&walk->sorter, &entry)) {
        status = ch_cursor_read_at(cursor, entry.value, &record);
        if (status == CH_OK)
            status = emit_record(walk, &record);
    }
    ch_status closed = ch_cursor_close(cursor);
    CH_TRY(status);
    CH_TRY(closed);
    return walk->sorter.status;
}

static ch_status walk_process(struct walk *walk)
{
    static const struct ch_row_visitor visitor = {on_kernel, on_transfer, on_call};
    const struct ch_process *process = walk->process;
    char name[CH_MAX_TRACK_NAME] = "";
    if (process->info.rank >= 0)
        extend(name, "rank %d: ", process->info.rank);
    extend(name, "%.100s (pid %u on %s)%s", process->command, process->info.pid, process->info.host,
           process->complete ? "" : ", incomplete");
    CH_TRY(walk->sink->begin_process(walk->context, process, name));
    CH_TRY(ch_process_rows(walk->run, process, &visitor, walk));
    CH_TRY(emit_host_records(walk));
    for (size_t i = 0; i < walk->gauge_lanes.count; i++)
        CH_TRY(end_level(walk, walk->gauge_lanes.items[i]));
    return walk->sink->end_process ? walk->sink->end_process(walk->context) : CH_OK;
}

ch_status ch_timeline_walk(const struct ch_run *run, const struct ch_timeline_sink *sink,
                           void *context)
{
    struct walk walk = {.run = run, .sink = sink, .context = context};
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < run->processes.count; i++) {
        walk.process = &run->processes.items[i];
        walk.caller_lane = NULL;
        status = walk_process(&walk);
        ch_tracks_free(&walk.tracks);
        ch_vector_free(&walk.gauge_lanes);
        ch_sorter_free(&walk.sorter);
    }
    return status;
}
