#include "analyse/wall.h"

#include "analyse/tally.h"

/* Under this size, a copy's fixed cost is more than that of its bytes. */
enum { SMALL_COPY_BYTES = 64 << 10, SLOW_LAUNCH_NS = 500000, SHORT_GAP_NS = 100000 };

/* An entry's key is its start, and its value has its length above one of these, or a use. */
enum { RESUMPTION = CH_USE_COUNT, FAULTING, KINDS };

static ch_status add(struct ch_wall_sweep *sweep, unsigned kind, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t ns = CH_MIN(ch_elapsed(start_ns, end_ns), UINT64_MAX / KINDS - 1);
    return start_ns ? ch_sorter_add(&sweep->starts, start_ns, ns * KINDS + kind) : CH_OK;
}

static ch_status add_work(struct ch_wall_sweep *sweep, enum ch_use use,
                          const struct ch_gpu_span *span)
{
    if (!span->start_ns)
        return CH_OK;
    sweep->first_ns = sweep->first_ns ? CH_MIN(sweep->first_ns, span->start_ns) : span->start_ns;
    sweep->last_ns = CH_MAX(sweep->last_ns, span->end_ns);
    return add(sweep, use, span->start_ns, span->end_ns);
}

ch_status ch_wall_add_kernel(struct ch_wall_sweep *sweep, const struct ch_kernel_row *row)
{
    return row->kernel ? add_work(sweep, CH_USE_KERNEL, &row->span) : CH_OK;
}

enum ch_use ch_use_of_transfer(const struct ch_transfer_row *row)
{
    const struct ch_record_copy *copy = row->copy;
    if (!copy || row->span.graph)
        return CH_USE_COPY;
    if (row->bytes < SMALL_COPY_BYTES)
        return CH_USE_SMALL_COPY;
    return copy->from_kind == CH_STORAGE_PAGEABLE || copy->to_kind == CH_STORAGE_PAGEABLE
               ? CH_USE_PAGEABLE_COPY
               : CH_USE_COPY;
}

ch_status ch_wall_add_transfer(struct ch_wall_sweep *sweep, struct ch_wall *wall,
                               const struct ch_transfer_row *row)
{
    enum ch_use use = ch_use_of_transfer(row);
    if (use == CH_USE_COPY)
        return add_work(sweep, use, &row->span);
    bool is_small = use == CH_USE_SMALL_COPY;
    wall->small_copies += is_small;
    wall->pageable_bytes += is_small ? 0 : row->bytes;
    wall->pageable_ns += is_small ? 0 : ch_elapsed(row->span.start_ns, row->span.end_ns);
    if (row->call)
        CH_TRY(add(sweep, is_small ? CH_USE_SMALL_COPY_CALL : CH_USE_PAGEABLE_COPY_CALL,
                   row->call->start_ns, row->call->end_ns));
    return add_work(sweep, use, &row->span);
}

static enum ch_use use_of_call(const struct ch_record_call *call)
{
    switch (call->kind) {
    case CH_CALL_LAUNCH:
        return ch_elapsed(call->start_ns, call->end_ns) < SLOW_LAUNCH_NS ? CH_USE_LAUNCH_CALL
                                                                         : CH_USE_SLOW_LAUNCH_CALL;
    case CH_CALL_COPY:
    case CH_CALL_FILL:
        return CH_USE_COPY_CALL;
    case CH_CALL_MEMORY:
        return CH_USE_MEMORY_CALL;
    case CH_CALL_SYNC:
        return CH_USE_SYNC_CALL;
    default:
        return CH_USE_HOST_CODE;
    }
}

ch_status ch_wall_add_record(struct ch_wall_sweep *sweep, struct ch_wall *wall,
                             const struct ch_record *record)
{
    switch (record->header.type) {
    case CH_RECORD_CALL:
        wall->allocations += record->call.kind == CH_CALL_MEMORY &&
                             record->call.end_ns > sweep->first_ns &&
                             record->call.start_ns < sweep->last_ns;
        return add(sweep, use_of_call(&record->call), record->call.start_ns, record->call.end_ns);
    case CH_RECORD_OVERHEAD:
        return add(sweep, CH_USE_OWN_WORK, record->overhead.start_ns, record->overhead.end_ns);
    case CH_RECORD_PAGING:
        return add(sweep, record->paging.kind == CH_PAGING_GPU_FAULTS ? FAULTING : CH_USE_MIGRATION,
                   record->paging.start_ns, record->paging.end_ns);
    case CH_RECORD_CONTROL:
        if (record->control.kind == CH_CONTROL_PROFILER_STOP)
            return add(sweep, CH_USE_PAUSE, record->control.time_ns, UINT64_MAX);
        return record->control.kind == CH_CONTROL_PROFILER_START
                   ? add(sweep, RESUMPTION, record->control.time_ns, 0)
                   : CH_OK;
    default:
        return CH_OK;
    }
}

/* Shares out a stretch in which nothing starts. `ends` has how long each kind goes on. */
static void share_out(struct ch_wall *wall, const uint64_t *ends, uint64_t from_ns, uint64_t to_ns,
                      bool is_before_launch)
{
    wall->faulting_ns +=
        ch_elapsed(from_ns, CH_MIN(CH_MIN(ends[FAULTING], ends[CH_USE_KERNEL]), to_ns));
    for (int use = 0; use < CH_USE_BEFORE_LAUNCH; use++) {
        uint64_t ns = ch_elapsed(from_ns, CH_MIN(ends[use], to_ns));
        wall->ns[use] += ns;
        from_ns += ns;
    }
    uint64_t rest = to_ns - from_ns;
    wall->ns[is_before_launch && rest < SHORT_GAP_NS ? CH_USE_BEFORE_LAUNCH : CH_USE_HOST_CODE] +=
        rest;
}

ch_status ch_wall_finish(struct ch_wall_sweep *sweep, struct ch_wall *wall)
{
    if (sweep->last_ns <= sweep->first_ns)
        return CH_OK;
    CH_TRY(ch_sorter_sort(&sweep->starts));
    uint64_t ends[KINDS] = {0}, now_ns = sweep->first_ns;
    for (struct ch_sort_entry entry;
         ch_sorter_next(&sweep->starts, &entry) && entry.key < sweep->last_ns;) {
        unsigned kind = entry.value % KINDS;
        if (entry.key > now_ns) {
            share_out(wall, ends, now_ns, entry.key,
                      kind == CH_USE_LAUNCH_CALL || kind == CH_USE_KERNEL);
            now_ns = entry.key;
        }
        if (kind == RESUMPTION)
            ends[CH_USE_PAUSE] = 0;
        ends[kind] = CH_MAX(ends[kind], entry.key + entry.value / KINDS);
    }
    share_out(wall, ends, now_ns, sweep->last_ns, false);
    return sweep->starts.status;
}

uint64_t ch_wall_part_ns(const struct ch_wall *wall, enum ch_wall_part part)
{
    const uint64_t *ns = wall->ns;
    const uint64_t parts[CH_WALL_PART_COUNT] = {
        [CH_WALL_KERNELS] = ns[CH_USE_KERNEL],
        [CH_WALL_COPYING] = ns[CH_USE_SMALL_COPY] + ns[CH_USE_PAGEABLE_COPY] + ns[CH_USE_COPY] +
                            ns[CH_USE_MIGRATION],
        [CH_WALL_LAUNCHING] = ns[CH_USE_LAUNCH_CALL] + ns[CH_USE_SLOW_LAUNCH_CALL],
        [CH_WALL_CALLING_COPIES] =
            ns[CH_USE_SMALL_COPY_CALL] + ns[CH_USE_PAGEABLE_COPY_CALL] + ns[CH_USE_COPY_CALL],
        [CH_WALL_ALLOCATING] = ns[CH_USE_MEMORY_CALL],
        [CH_WALL_WAITING] = ns[CH_USE_SYNC_CALL],
        [CH_WALL_HOST_CODE] = ns[CH_USE_BEFORE_LAUNCH] + ns[CH_USE_HOST_CODE],
    };
    return parts[part];
}

uint64_t ch_wall_ns_from(const struct ch_wall *wall, enum ch_wall_part first)
{
    uint64_t ns = 0;
    for (int part = first; part < CH_WALL_PART_COUNT; part++)
        ns += ch_wall_part_ns(wall, part);
    return ns;
}

bool ch_wall_is_disturbed(const struct ch_wall *wall)
{
    uint64_t own_ns =
        wall->ns[CH_USE_OWN_WORK] + (wall->is_counted ? wall->ns[CH_USE_LAUNCH_CALL] : 0);
    return wall->lacks_work || wall->has_labels ||
           own_ns > ch_wall_ns_from(wall, CH_WALL_KERNELS) / 10;
}

uint64_t ch_wall_judged_ns(const struct ch_wall *wall)
{
    uint64_t doubtful_ns =
        ch_wall_ns_from(wall, CH_WALL_LAUNCHING) - wall->ns[CH_USE_PAGEABLE_COPY_CALL];
    return ch_wall_ns_from(wall, CH_WALL_KERNELS) - (ch_wall_is_disturbed(wall) ? doubtful_ns : 0);
}

const char *ch_wall_part_key(enum ch_wall_part part)
{
#define X(NAME, key, words) key,
    static const char *const keys[] = { CH_WALL_PARTS(X) };
#undef X
    return keys[part];
}

const char *ch_wall_part_words(enum ch_wall_part part)
{
#define X(NAME, key, words) words,
    static const char *const all[] = { CH_WALL_PARTS(X) };
#undef X
    return all[part];
}
