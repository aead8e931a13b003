/*
 * For each window of warps, a first pass measures what each one needs. Each later pass gives
 * regions to as many of them as the buffer holds. A warp that spins or takes work from a queue may
 * need more the next time, so regions have slack, and a pass that overflows is run again.
 */
#include "services/sass/passes.h"

#include "base/clock.h"
#include "engine/watchdog.h"
#include "services/sass/copy.h"
#include "services/sass/records.h"

enum { MOST_WINDOW_WARPS = 1 << 20, MOST_RETRIES = 4, SLACK_SLOTS = 32, SINK_REGIONS = 8192 };

/* A sink's stride is odd in cache lines, which spreads them. */
enum { SINK_BYTES = 3 * 128 };

struct tracer {
    const struct ch_sass_request *request;
    struct ch_sass_outcome *outcome;
    CUstream stream;
    struct ch_probe_plan plan;
    struct ch_kernel_copy copy;
    struct ch_record_source source;
    uint32_t warps_per_block, warps, window_capacity;
    struct ch_warp_entry *entries; /* the window's, and the sinks' */
    CUdeviceptr sinks, buffer;     /* the former follow the table */
    uint64_t buffer_slots, most_slots;
};

/* The warps of a window that get regions in one pass. */
struct batch {
    uint32_t first, end;
    uint64_t slots;
};

static ch_status run_timed(struct tracer *tracer, CUfunction function, uint64_t *ns)
{
    const struct ch_launch *launch = tracer->request->launch;
    CH_TRY(CH_DRIVER(cuStreamSynchronize, tracer->stream));
    /* The program's own run of the kernel has ended, so only a copy can hang. */
    if (function != launch->kernel->function)
        ch_watchdog_arm(launch->kernel->name, 10 * tracer->outcome->totals.kernel_ns);
    uint64_t start = ch_now_ns();
    ch_status status = ch_launch_run_as(launch, function, tracer->stream);
    if (status == CH_OK)
        status = CH_DRIVER(cuStreamSynchronize, tracer->stream);
    *ns = ch_now_ns() - start;
    ch_watchdog_disarm();
    return status;
}

static ch_status time_kernel(struct tracer *tracer)
{
    const struct ch_sass_request *request = tracer->request;
    CH_TRY(request->rerun->rewind(request->rerun));
    return run_timed(tracer, request->launch->kernel->function, &tracer->outcome->totals.kernel_ns);
}

static ch_status run_pass(struct tracer *tracer, const struct batch *batch, uint64_t *ns)
{
    size_t count = tracer->plan.warp_count + CH_SINK_ENTRIES,
           size = count * sizeof *tracer->entries;
    uintptr_t entries = (uintptr_t)tracer->entries;
    for (size_t i = 0; i < count; i++) {
        struct ch_warp_entry *entry = &tracer->entries[i];
        if (i >= batch->first && i < batch->end)
            *entry = (struct ch_warp_entry){entry->region, entry->capacity, .slots = 0};
        else
            *entry =
                (struct ch_warp_entry){.region = tracer->sinks + i % SINK_REGIONS * SINK_BYTES};
    }
    CH_TRY(tracer->request->rerun->rewind(tracer->request->rerun));
    CH_TRY(ch_kernel_copy_take_constants(&tracer->copy, tracer->stream));
    CH_TRY(CH_DRIVER(cuMemcpyAsync, tracer->plan.table, entries, size, tracer->stream));
    if (batch->slots)
        CH_TRY(CH_DRIVER(cuMemsetD8Async, tracer->buffer, 0, batch->slots * CH_SLOT_BYTES,
                         tracer->stream));
    CH_TRY(run_timed(tracer, tracer->copy.function, ns));
    CH_TRY(CH_DRIVER(cuMemcpyAsync, entries, tracer->plan.table, size, tracer->stream));
    return CH_DRIVER(cuStreamSynchronize, tracer->stream);
}

static ch_status check_entries(const struct tracer *tracer)
{
    for (size_t i = 0; i < tracer->plan.warp_count; i++) {
        if (!tracer->entries[i].executed)
            return ch_fail(CH_EFORMAT, "a warp of its copy did not report its end");
        if (tracer->entries[i].executed > UINT32_MAX / CH_MOST_RECORD_SLOTS)
            return ch_fail(CH_ENOSUPPORT, "one of its warps executes more than %u instructions",
                           UINT32_MAX / CH_MOST_RECORD_SLOTS);
    }
    return CH_OK;
}

static uint64_t records_wanted(const struct tracer *tracer)
{
    return tracer->request->limit - tracer->outcome->totals.reported;
}

/* After a retry, any warp may turn out to be the one with the most work. */
static struct batch plan_batch(struct tracer *tracer, uint32_t first, unsigned retries)
{
    uint64_t useful = CH_MIN(records_wanted(tracer), UINT64_MAX / 64) * CH_MOST_RECORD_SLOTS;
    uint64_t largest = CH_MIN(tracer->most_slots, UINT32_MAX) - CH_MOST_RECORD_SLOTS;
    uint64_t least = 0, expected = 0;
    for (size_t i = first; retries > 1 && i < tracer->plan.warp_count; i++)
        least = CH_MAX(least, tracer->entries[i].slots);
    struct batch batch = {first, first, 0};
    for (; batch.end < tracer->plan.warp_count && expected < useful; batch.end++) {
        struct ch_warp_entry *entry = &tracer->entries[batch.end];
        uint64_t need = CH_MAX(entry->slots, least);
        uint64_t capacity = (need + need / 16 + SLACK_SLOTS) << retries;
        capacity = CH_MIN(capacity, CH_MIN(useful, largest));
        if (batch.slots + capacity + CH_MOST_RECORD_SLOTS > tracer->most_slots)
            break;
        entry->region = batch.slots * CH_SLOT_BYTES;
        entry->capacity = (uint32_t)capacity;
        batch.slots += capacity + CH_MOST_RECORD_SLOTS;
        expected += entry->slots;
    }
    return batch;
}

static ch_status place_batch(struct tracer *tracer, const struct batch *batch)
{
    if (batch->slots > tracer->buffer_slots) {
        if (tracer->buffer)
            CH_TRY(CH_DRIVER(cuMemFree, tracer->buffer));
        tracer->buffer = tracer->buffer_slots = 0;
        CH_TRY(CH_DRIVER(cuMemAlloc, &tracer->buffer, batch->slots * CH_SLOT_BYTES));
        tracer->buffer_slots = batch->slots;
    }
    for (uint32_t i = batch->first; i < batch->end; i++)
        tracer->entries[i].region += tracer->buffer;
    return CH_OK;
}

static bool would_more_room_help(const struct tracer *tracer, const struct batch *batch)
{
    for (uint32_t i = batch->first; i < batch->end; i++) {
        const struct ch_warp_entry *entry = &tracer->entries[i];
        if (entry->slots > entry->capacity &&
            entry->capacity / CH_MOST_RECORD_SLOTS < records_wanted(tracer) &&
            entry->capacity < tracer->most_slots - CH_MOST_RECORD_SLOTS)
            return true;
    }
    return false;
}

static ch_status record_batch(struct tracer *tracer, uint32_t first, struct batch *batch)
{
    struct ch_total_numbers *totals = &tracer->outcome->totals;
    uint64_t ns = 0;
    for (unsigned retries = 0; retries <= MOST_RETRIES; retries++) {
        *batch = plan_batch(tracer, first, retries);
        CH_TRY(place_batch(tracer, batch));
        CH_TRY(run_pass(tracer, batch, &ns));
        CH_TRY(check_entries(tracer));
        if (!would_more_room_help(tracer, batch))
            break;
    }
    totals->passes++;
    totals->pass_ns = CH_MAX(totals->pass_ns, ns);
    ch_records_start_pass(&tracer->source, tracer->buffer + batch->slots * CH_SLOT_BYTES);
    return CH_OK;
}

static ch_status store_warp(struct tracer *tracer, uint32_t index)
{
    struct ch_sass_outcome *outcome = tracer->outcome;
    const struct ch_warp_entry *entry = &tracer->entries[index];
    const uint32_t *grid = tracer->plan.grid;
    uint32_t number = tracer->plan.first_warp + index, block = number / tracer->warps_per_block;
    struct ch_sass_warp warp = {
        .block = {block % grid[0], block / grid[0] % grid[1], block / grid[0] / grid[1]},
        .warp = number % tracer->warps_per_block,
        .sm = entry->sm,
        .slot = entry->warp_slot,
        .lanes = entry->lanes};
    ch_sass_writer_begin_warp(outcome->writer, &warp);
    ch_status status = ch_records_copy_warp(&tracer->source, entry, outcome->writer,
                                            &outcome->totals.reported, tracer->request->limit);
    CH_TRY(ch_sass_writer_end_warp(outcome->writer));
    outcome->has_overflowed |= entry->slots > entry->capacity && records_wanted(tracer);
    return status;
}

static ch_status open_writer(struct tracer *tracer)
{
    struct ch_sass_outcome *outcome = tracer->outcome;
    outcome->launch.numbers.shared_window = (uint64_t)tracer->entries[0].shared_window_high << 32;
    outcome->launch.numbers.local_window = tracer->entries[0].local_window;
    return ch_sass_writer_open(tracer->request->folder, &outcome->launch,
                               tracer->request->code->listing, &outcome->writer);
}

/* Each warp's count is that of the pass that gave its records. */
static ch_status store_window(struct tracer *tracer)
{
    struct ch_sass_outcome *outcome = tracer->outcome;
    struct batch batch = {0};
    ch_status status = CH_OK;
    for (uint32_t i = 0; i < tracer->plan.warp_count; i++) {
        if (i == batch.end && records_wanted(tracer))
            CH_TRY(record_batch(tracer, i, &batch));
        outcome->totals.executed += tracer->entries[i].executed;
        if (records_wanted(tracer))
            status = store_warp(tracer, i);
        CH_TRY(status);
    }
    outcome->is_limited = !records_wanted(tracer);
    return CH_OK;
}

static ch_status trace_window(struct tracer *tracer)
{
    const struct ch_sass_request *request = tracer->request;
    uint64_t ns;
    ch_kernel_copy_unload(&tracer->copy);
    CH_TRY(ch_kernel_copy_load(&tracer->copy, request->code, request->launch, &tracer->plan));
    if (!tracer->outcome->writer)
        CH_TRY(time_kernel(tracer));
    CH_TRY(run_pass(tracer, &(struct batch){0}, &ns));
    CH_TRY(check_entries(tracer));
    if (!tracer->outcome->writer)
        CH_TRY(open_writer(tracer));
    return store_window(tracer);
}

static ch_status count_warps(struct tracer *tracer)
{
    const CUlaunchConfig *config = &tracer->request->launch->config;
    tracer->plan =
        (struct ch_probe_plan){.grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
                               .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
                               .begin = tracer->request->begin,
                               .end = tracer->request->end};
    uint32_t threads = config->blockDimX * config->blockDimY * config->blockDimZ;
    uint64_t blocks = (uint64_t)config->gridDimX * config->gridDimY * config->gridDimZ;
    tracer->warps_per_block = (threads - 1) / CH_LANES + 1;
    if (blocks > INT32_MAX / tracer->warps_per_block)
        return ch_fail(CH_ENOSUPPORT, "it has more than %d warps", INT32_MAX);
    tracer->warps = (uint32_t)blocks * tracer->warps_per_block;
    return CH_OK;
}

static ch_status allocate(struct tracer *tracer)
{
    size_t free_bytes = 0, total_bytes = 0;
    CH_TRY(CH_DRIVER(cuMemGetInfo, &free_bytes, &total_bytes));
    size_t bytes = CH_MIN(tracer->request->buffer_bytes, CH_MAX(free_bytes / 2, 1 << 20));
    size_t most_warps = CH_MIN(bytes / 8 / sizeof *tracer->entries, MOST_WINDOW_WARPS);
    tracer->most_slots = bytes / CH_SLOT_BYTES;
    tracer->window_capacity = (uint32_t)CH_MIN(tracer->warps, most_warps);
    size_t count = tracer->window_capacity + CH_SINK_ENTRIES;
    size_t table_bytes = (count * sizeof *tracer->entries / SINK_BYTES + 1) * SINK_BYTES;
    tracer->entries = calloc(count, sizeof *tracer->entries);
    if (!tracer->entries)
        return ch_fail_memory();
    CUdeviceptr table = 0;
    CH_TRY(CH_DRIVER(cuMemAlloc, &table, table_bytes + CH_MIN(count, SINK_REGIONS) * SINK_BYTES));
    tracer->plan.table = table;
    tracer->sinks = table + table_bytes;
    return ch_records_open(&tracer->source, tracer->request->code->listing, tracer->stream);
}

static ch_status trace_windows(struct tracer *tracer)
{
    struct ch_probe_plan *plan = &tracer->plan;
    CH_TRY(count_warps(tracer));
    CH_TRY(allocate(tracer));
    for (; plan->first_warp < tracer->warps; plan->first_warp += plan->warp_count) {
        plan->warp_count = CH_MIN(tracer->window_capacity, tracer->warps - plan->first_warp);
        CH_TRY(trace_window(tracer));
    }
    return CH_OK;
}

ch_status ch_sass_run_passes(const struct ch_sass_request *request, struct ch_sass_outcome *outcome)
{
    struct tracer tracer = {request, outcome, .stream = request->rerun->stream};
    ch_sass_modules_ignore_loads(true);
    ch_status status = trace_windows(&tracer);
    (void)CH_DRIVER_RAW(cuStreamSynchronize, tracer.stream);
    ch_kernel_copy_unload(&tracer.copy);
    ch_sass_modules_ignore_loads(false);
    ch_records_close(&tracer.source);
    if (tracer.buffer)
        (void)CH_DRIVER_RAW(cuMemFree, tracer.buffer);
    if (tracer.plan.table)
        (void)CH_DRIVER_RAW(cuMemFree, tracer.plan.table);
    free(tracer.entries);
    return status;
}
