#include "analyse/signals.h"

#include "analyse/roofline_events.h"

#include <stdio.h>
#include <string.h>

enum unit { PERCENT, COUNT, NUMBER, TIME, BYTES, BANDWIDTH };

static const struct signal {
    const char *name;
    size_t offset;
    enum unit unit;
    const char *events[2];
} table[] = {
#define MEASURED(name, unit, ...) {#name, offsetof(struct ch_signals, name), unit, {__VA_ARGS__}},
#define DERIVED(name, unit) MEASURED(name, unit, NULL)
#include "analyse/signals.def"
};

static size_t find_event(const struct ch_run *run, const struct signal *signal)
{
    for (size_t i = 0; i < CH_COUNT_OF(signal->events) && signal->events[i]; i++)
        for (size_t event = 0; event < run->events.count; event++)
            if (ch_event_is(run->events.items[event].name, signal->events[i]))
                return event;
    return SIZE_MAX;
}

ch_status ch_signals_find_events(struct ch_report *report)
{
    for (size_t i = 0; i < CH_COUNT_OF(table); i++)
        CH_TRY(ch_vector_push(&report->signal_events, find_event(report->run, &table[i])));
    return CH_OK;
}

bool ch_signals_are_all_measured(const struct ch_report *report)
{
    for (size_t i = 0; i < CH_COUNT_OF(table); i++)
        if (table[i].events[0] && report->signal_events.items[i] == SIZE_MAX)
            return false;
    return true;
}

bool ch_signals_include(const struct ch_report *report, size_t event)
{
    const char *name = report->run->events.items[event].name;
    for (size_t i = 0; i < CH_COUNT_OF(table); i++)
        if (table[i].events[0] && ch_event_is(name, table[i].events[0]))
            return true;
    return ch_roofline_reads_event(name);
}

/* A ratio that has only a range is known well enough for a rule if the launches nearly agree. */
static double value_of(const struct ch_report *report, const struct ch_tally *tally, size_t event)
{
    const struct ch_stat *stat = ch_tally_whole(tally, event);
    double value = ch_stat_value(stat, ch_report_is_ratio(report, event));
    return isnan(value) && stat->count && stat->min >= 0.95 * stat->max ? stat->min : value;
}

static struct ch_signals measured(const struct ch_report *report, const struct ch_tally *tally)
{
    struct ch_signals signals = {.pipe = ""};
    for (size_t i = 0; i < CH_COUNT_OF(table); i++) {
        size_t event = report->signal_events.items[i];
        double value = event == SIZE_MAX ? NAN : value_of(report, tally, event);
        memcpy((char *)&signals + table[i].offset, &value, sizeof value);
    }
    signals.everything = 100;
    signals.launches = (double)tally->launches;
    signals.mean_time = (double)tally->time.total_ns / (double)tally->time.count;
    return signals;
}

/* None of nothing is 0%. */
static double percent(double part, double whole)
{
    return part == 0 && whole == 0 ? 0 : 100 * part / whole;
}

static void add_busiest_pipe(struct ch_signals *signals)
{
    const struct {
        double busy;
        const char *name;
    } pipes[] = {{signals->fp64_pipe, "fp64 pipe"},
                 {signals->fma_pipe, "fp32 pipe"},
                 {signals->tensor_pipe, "tensor pipe"},
                 {signals->alu_pipe, "integer and logic pipe"},
                 {signals->xu_pipe, "pipe for special functions and conversions"},
                 {signals->l1_pipe, "pipe of the L1 and shared memory"},
                 {signals->compute, "pipe of its main precision"},
                 {signals->issue_slots, "instruction issue"}};
    /* Issue is as busy as any full-rate pipe, so an earlier name stays unless it is well behind. */
    double named = -INFINITY;
    for (size_t i = 0; i < CH_COUNT_OF(pipes); i++) {
        if (pipes[i].busy > named + 10) {
            named = pipes[i].busy;
            signals->pipe = pipes[i].name;
        }
    }
    signals->busiest_pipe = isinf(named) ? NAN : named;
    signals->nearest_roof =
        fmax(fmax(signals->dram, signals->l2), fmax(signals->busiest_pipe, signals->issue_slots));
}

static void add_roofs(struct ch_signals *signals, const struct ch_roofline_sum *sum,
                      const struct ch_report_device *device)
{
    struct ch_roofline_place place = ch_roofline_place(sum, device ? device->record : NULL);
    signals->dram = 100 * place.shares[CH_ROOF_MEMORY];
    signals->l2 = fmax(signals->l2_throughput, 100 * place.shares[CH_ROOF_L2]);
    signals->memory = fmax(signals->dram, signals->l2);
    signals->compute = 100 * place.shares[CH_ROOF_COMPUTE];
    signals->dram_rate = place.dram_bytes_per_second;
    signals->l2_rate = place.l2_bytes_per_second;
    signals->flop_rate = place.has_point ? place.flops_per_second : NAN;
    add_busiest_pipe(signals);
    bool knows_all = !isnan(signals->dram + signals->l2 + signals->l1_pipe + signals->issue_slots);
    signals->busiest_unit = knows_all ? signals->nearest_roof : NAN;
}

/* A broadcast uses little of its one sector, and wastes nothing. */
static double count_wasted(double sectors, double a_request, double efficiency)
{
    enum { SECTORS_OF_32_FLOATS = 4 };
    if (isnan(sectors + a_request + efficiency))
        return sectors == 0 ? 0 : NAN;
    return sectors * fmax(0, fmin(1 - efficiency / 100, 1 - SECTORS_OF_32_FLOATS / a_request));
}

static void add_waste(struct ch_signals *signals, const struct ch_roofline_sum *sum)
{
    double global = signals->load_sectors + signals->store_sectors;
    double local = signals->local_loads + signals->local_stores;
    signals->wasted_sectors = percent(
        count_wasted(signals->load_sectors, signals->sectors_a_load, signals->load_efficiency) +
            count_wasted(signals->store_sectors, signals->sectors_a_store,
                         signals->store_efficiency),
        global);
    signals->local_traffic = percent(local, local + global);
    double conflicts = signals->load_conflicts + signals->store_conflicts;
    signals->conflicts = percent(conflicts, signals->shared_loads + signals->shared_stores);
    signals->conflict_time = signals->conflicts * signals->l1_pipe / 100;
    signals->idle_lanes = 100 - signals->active_lanes;
    bool is_mixed = sum->flops[CH_FP64] > 0 && sum->flops[CH_FP32] > 0;
    signals->conversions_a_flop = is_mixed ? signals->conversions / sum->flops[CH_FP64] : 0;
    signals->fp64_time = fmax(signals->fp64_pipe, signals->xu_pipe);
}

static double volume(const uint32_t extent[3])
{
    return (double)extent[0] * extent[1] * extent[2];
}

static void add_shape(struct ch_signals *signals, const struct ch_report_class *class)
{
    const struct ch_record_device *device = class->key.device->record;
    signals->occupancy = class->occupancy.percent;
    signals->limiter = ch_say_limiters(&class->occupancy);
    signals->registers = class->key.registers;
    signals->shared_bytes = class->key.shared_bytes;
    signals->block_threads = volume(class->key.block);
    signals->blocks = volume(class->key.grid);
    if (!device || !device->sm_count)
        return;
    signals->block_slots = (double)device->sm_count * class->occupancy.blocks_per_sm;
    signals->waves = signals->blocks / signals->block_slots;
    signals->filled_warps = signals->occupancy * fmin(signals->waves, 1);
    signals->empty_slots = 100 * (1 - signals->waves / ceil(signals->waves));
}

struct ch_signals ch_signals_of_class(const struct ch_report *report,
                                      const struct ch_report_class *class)
{
    struct ch_signals signals = measured(report, &class->tally);
    add_roofs(&signals, &class->rates, class->key.device);
    add_waste(&signals, &class->rates);
    add_shape(&signals, class);
    return signals;
}

struct ch_signals ch_signals_of_kernel(const struct ch_report *report,
                                       const struct ch_report_kernel *kernel)
{
    struct ch_signals signals = measured(report, &kernel->tally);
    add_roofs(&signals, &kernel->rates, kernel->has_several_devices ? NULL : kernel->device);
    if (kernel->longest_class)
        add_shape(&signals, kernel->longest_class);
    return signals;
}

static void add_idle_time(struct ch_signals *signals, const uint64_t *ns, double whole)
{
    signals->launch_gaps = percent(
        (double)(ns[CH_USE_LAUNCH_CALL] + ns[CH_USE_BEFORE_LAUNCH] + ns[CH_USE_SYNC_CALL]), whole);
    signals->small_copy_time =
        percent((double)(ns[CH_USE_SMALL_COPY] + ns[CH_USE_SMALL_COPY_CALL]), whole);
    signals->allocation_time = percent((double)ns[CH_USE_MEMORY_CALL], whole);
    signals->host_time = percent((double)ns[CH_USE_HOST_CODE], whole);
}

struct ch_signals ch_signals_of_run(const struct ch_report *report)
{
    const struct ch_wall *wall = &report->wall;
    const struct ch_volume *paging = report->paging;
    double whole = (double)ch_wall_judged_ns(wall);
    struct ch_signals signals = measured(report, &report->total);
    signals.small_copies = (double)wall->small_copies;
    signals.allocations = (double)wall->allocations;
    signals.pageable_bytes = (double)wall->pageable_bytes;
    signals.pageable_rate = 1e9 * signals.pageable_bytes / (double)wall->pageable_ns;
    signals.pageable_time = percent(
        (double)(wall->ns[CH_USE_PAGEABLE_COPY] + wall->ns[CH_USE_PAGEABLE_COPY_CALL]), whole);
    signals.fault_groups = (double)paging[CH_PAGING_GPU_FAULTS].count;
    signals.migrated_bytes =
        (double)(paging[CH_PAGING_TO_DEVICE].bytes + paging[CH_PAGING_TO_HOST].bytes +
                 paging[CH_PAGING_TO_PEER].bytes);
    if (!ch_run_lacks_page_faults(report->run))
        signals.fault_time = percent((double)wall->faulting_ns, whole);
    if (!ch_wall_is_disturbed(wall))
        add_idle_time(&signals, wall->ns, whole);
    return signals;
}

static struct ch_words say_value(double value, enum unit unit)
{
    if (unit == TIME)
        return ch_say_time(value);
    if (unit == BYTES || unit == BANDWIDTH)
        return ch_say_scaled(value, unit == BYTES ? "B" : "B/s");
    if (unit == COUNT || isnan(value))
        return ch_say_number(value);
    return unit == PERCENT ? ch_say("%.0f%%", value) : ch_say("%.3g", value);
}

static struct ch_words say_signal(const struct ch_signals *signals, const char *name)
{
    for (size_t i = 0; i < CH_COUNT_OF(table); i++) {
        double value;
        memcpy(&value, (const char *)signals + table[i].offset, sizeof value);
        if (!strcmp(name, table[i].name))
            return say_value(value, table[i].unit);
    }
    return strcmp(name, "pipe") ? signals->limiter : ch_say("%s", signals->pipe);
}

char *ch_signals_fill_in(const struct ch_signals *signals, const char *text)
{
    char *filled = NULL;
    size_t size;
    FILE *out = open_memstream(&filled, &size);
    if (!out)
        return NULL;
    for (const char *open; (open = strchr(text, '{')); text = strchr(open, '}') + 1) {
        struct ch_words name = ch_say("%.*s", (int)strcspn(open + 1, "}"), open + 1);
        fprintf(out, "%.*s%s", (int)(open - text), text, say_signal(signals, name.text).text);
    }
    fputs(text, out);
    fclose(out);
    return filled;
}
