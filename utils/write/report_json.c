/* The report as JSON. Its keys are released (docs/report.md): add to them, and change none. */
#include "analyse/signals.h"
#include "read/words.h"
#include "write/report.h"
#include "write/source.h"

#include <math.h>

enum { VERSION = 1 };

struct writer {
    struct ch_json *json;
    const struct ch_report *report;
};

static void put_durations(struct ch_json *json, const char *key, const struct ch_durations *time)
{
    ch_json_open(json, key, '{');
    ch_json_put_count(json, "count", time->count);
    ch_json_put_real(json, "total_ns", time->count ? (double)time->total_ns : NAN);
    ch_json_put_real(json, "min_ns", time->count ? (double)time->min_ns : NAN);
    ch_json_put_real(json, "max_ns", time->count ? (double)time->max_ns : NAN);
    ch_json_close(json, '}');
}

static void put_stat_members(struct ch_json *json, const struct ch_stat *stat, bool is_ratio,
                             uint64_t launches)
{
    static const char *const methods[] = {
        [CH_STAT_SUM] = "sum",
        [CH_STAT_SAME] = "same_in_each",
        [CH_STAT_RATIO_OF_SUMS] = "ratio_of_sums",
        [CH_STAT_RANGE] = "range_only",
    };
    ch_json_put_real(json, "value", ch_stat_value(stat, is_ratio));
    ch_json_put_text(json, "method", methods[ch_stat_kind(stat, is_ratio)]);
    bool has_limits = !stat->is_of_ranges || ch_stat_kind(stat, is_ratio) == CH_STAT_RANGE;
    ch_json_put_real(json, "min", has_limits ? stat->min : NAN);
    ch_json_put_real(json, "max", has_limits ? stat->max : NAN);
    ch_json_put_count(json, "launches", stat->count);
    ch_json_put_flag(json, "partial", stat->count < launches);
    ch_json_put_flag(json, "estimate", ch_stat_is_estimate(stat));
    if (ch_stat_is_estimate(stat)) {
        ch_json_put_real(json, "coverage", ch_stat_coverage(stat));
        ch_json_put_flag(json, "has_spread", ch_stat_has_spread(stat));
    }
    if (stat->whole_graphs)
        ch_json_put_count(json, "whole_graphs", stat->whole_graphs);
}

static void put_stat(struct ch_json *json, const char *key, const struct ch_stat *stat,
                     bool is_ratio, uint64_t launches)
{
    if (!stat->count) {
        ch_json_put_text(json, key, NULL);
        return;
    }
    ch_json_open(json, key, '{');
    put_stat_members(json, stat, is_ratio, launches);
    ch_json_close(json, '}');
}

static void put_estimate(struct writer writer, const struct ch_tally *tally, size_t event)
{
    const struct ch_estimate *estimate = ch_tally_estimate(tally, event);
    if (!estimate)
        return;
    struct ch_json *json = writer.json;
    bool is_ratio = ch_report_is_ratio(writer.report, event);
    ch_json_open(json, writer.report->run->events.items[event].name, '{');
    put_stat_members(json, &estimate->stat, is_ratio, tally->launches);
    ch_json_put_real(json, "low", is_ratio ? NAN : estimate->low);
    ch_json_put_real(json, "high", is_ratio ? NAN : estimate->high);
    ch_json_close(json, '}');
}

static void put_values(struct writer writer, const struct ch_tally *tally)
{
    const struct ch_run *run = writer.report->run;
    ch_json_open(writer.json, "events", '{');
    for (size_t i = 0; i < run->events.count; i++)
        put_stat(writer.json, run->events.items[i].name, ch_tally_stat(tally, i),
                 ch_report_is_ratio(writer.report, i), tally->launches);
    ch_json_close(writer.json, '}');
    ch_json_open(writer.json, "estimates", '{');
    for (size_t i = 0; i < run->events.count; i++)
        put_estimate(writer, tally, i);
    ch_json_close(writer.json, '}');
}

static void put_tally(struct writer writer, const struct ch_tally *tally)
{
    ch_json_put_count(writer.json, "launches", tally->launches);
    ch_json_put_count(writer.json, "measured", tally->measured);
    ch_json_put_text(writer.json, "counted_by",
                     tally->measured && *tally->method ? tally->method : NULL);
    ch_json_put_real(writer.json, "coverage", tally->measured ? tally->coverage : NAN);
    put_durations(writer.json, "gpu_time", &tally->time);
    put_values(writer, tally);
}

void ch_report_put_rates(const struct ch_report *report, const struct ch_report_kernel *kernel,
                         struct ch_json *json)
{
    struct ch_signals signals = ch_signals_of_kernel(report, kernel);
    ch_json_open(json, "rates", '{');
    ch_json_put_flag(json, "estimate", ch_tally_is_estimated(&kernel->tally));
    ch_json_put_real(json, "dram_bytes_per_second", signals.dram_rate);
    ch_json_put_real(json, "flops_per_second", signals.flop_rate);
    ch_json_put_real(json, "dram_percent", signals.dram);
    ch_json_put_real(json, "l2_percent", signals.l2);
    ch_json_put_real(json, "compute_percent", signals.compute);
    ch_json_put_real(json, "achieved_occupancy", signals.achieved_occupancy);
    ch_json_put_real(json, "theoretical_occupancy", signals.occupancy);
    ch_json_close(json, '}');
}

static void put_kernel(struct writer writer, const void *item)
{
    const struct ch_report_kernel *kernel = item;
    ch_json_put_count(writer.json, "id", kernel->number);
    ch_json_put_text(writer.json, "name", kernel->name);
    ch_json_put_flag(writer.json, "whole_graph", kernel->is_whole_graph);
    ch_json_put_text(writer.json, "short_name", kernel->short_name);
    ch_json_put_text(writer.json, "function", kernel->function->name);
    ch_report_put_rates(writer.report, kernel, writer.json);
    put_tally(writer, &kernel->tally);
}

static void put_kernel_id(struct ch_json *json, const struct ch_report_kernel *kernel)
{
    ch_json_put_real(json, "kernel", kernel ? (double)kernel->number : NAN);
}

static void put_stake(struct writer writer, double ns, bool is_of_kernels, bool is_estimate)
{
    ch_json_put_real(writer.json, "stake_ns", round(ns));
    ch_json_put_real(writer.json, "stake_share", ch_stake_share(writer.report, ns, is_of_kernels));
    ch_json_put_flag(writer.json, "estimate", is_estimate);
}

static void put_evidence(struct ch_json *json, const struct ch_finding *finding)
{
    put_kernel_id(json, finding->key.kernel);
    ch_json_put_text(json, "line", finding->line ? finding->line->name : NULL);
    ch_json_put_text(json, "evidence", finding->evidence);
    ch_json_put_text(json, "advice", finding->advice);
}

static void put_finding(struct writer writer, const void *item)
{
    const struct ch_conclusion *conclusion = item;
    const struct ch_report_group *function = conclusion->key.function;
    struct ch_json *json = writer.json;
    ch_json_put_text(json, "rule", conclusion->key.rule);
    ch_json_put_text(json, "title", conclusion->findings.items[0]->title);
    ch_json_put_text(json, "function", function ? function->name : NULL);
    put_evidence(json, conclusion->findings.items[0]);
    put_stake(writer, conclusion->stake_ns, function, conclusion->is_estimate);
    ch_json_open(json, "kernels", '[');
    for (size_t i = 0; function && i < conclusion->findings.count; i++) {
        const struct ch_finding *finding = conclusion->findings.items[i];
        ch_json_open(json, NULL, '{');
        put_evidence(json, finding);
        put_stake(writer, finding->stake_ns, true, finding->is_estimate);
        ch_json_close(json, '}');
    }
    ch_json_close(json, ']');
}

static void put_site(struct writer writer, const void *item)
{
    const struct ch_report_site *site = item;
    ch_json_put_text(writer.json, "line", site->key.line->name);
    put_kernel_id(writer.json, site->key.kernel);
    put_durations(writer.json, "gpu_time", &site->time);
}

static void put_range(struct writer writer, const void *item)
{
    const struct ch_report_range *range = item;
    ch_json_put_text(writer.json, "domain", range->key.domain);
    ch_json_put_text(writer.json, "name", range->key.name);
    put_durations(writer.json, "host_time", &range->host);
    put_durations(writer.json, "net_host_time", &range->net_host);
    ch_json_put_count(writer.json, "unfinished", range->unfinished);
    ch_json_put_count(writer.json, "copies", range->copies);
    ch_json_put_count(writer.json, "copied_bytes", range->copied_bytes);
    ch_json_put_count(writer.json, "direct_gpu_ns", range->innermost_ns);
    put_tally(writer, &range->tally);
}

static void put_extent(struct ch_json *json, const char *key, const uint32_t *extent)
{
    ch_json_open(json, key, '[');
    for (int i = 0; i < 3; i++)
        ch_json_put_count(json, NULL, extent[i]);
    ch_json_close(json, ']');
}

static void put_limits(struct ch_json *json, const struct ch_stored_occupancy *occupancy)
{
    ch_json_put_count(json, "blocks_per_sm", occupancy->blocks_per_sm);
    ch_json_open(json, "limits", '{');
    for (int i = 0; i < CH_LIMITER_COUNT; i++)
        ch_json_put_real(json, ch_limiter_word(i),
                         occupancy->limits[i] == CH_NO_LIMIT ? NAN : (double)occupancy->limits[i]);
    ch_json_close(json, '}');
    ch_json_open(json, "limiters", '[');
    for (int i = 0; i < CH_LIMITER_COUNT; i++)
        if (ch_is_limiter(occupancy, i))
            ch_json_put_text(json, NULL, ch_limiter_word(i));
    ch_json_close(json, ']');
}

static void put_class(struct writer writer, const void *item)
{
    const struct ch_report_class *class = item;
    struct ch_json *json = writer.json;
    ch_json_put_count(json, "kernel", class->key.kernel->number);
    ch_json_put_text(json, "device", class->key.device->name);
    put_extent(json, "grid", class->key.grid);
    put_extent(json, "block", class->key.block);
    put_extent(json, "cluster", class->key.cluster);
    ch_json_put_count(json, "registers", class->key.registers);
    ch_json_put_count(json, "shared_bytes", class->key.shared_bytes);
    ch_json_put_count(json, "launches", class->tally.launches);
    ch_json_put_count(json, "gpu_ns", class->tally.time.total_ns);
    ch_json_put_real(json, "theoretical", class->occupancy.percent);
    put_stat(json, "achieved", &class->achieved, true, class->tally.launches);
    put_limits(json, &class->occupancy);
    ch_json_put_flag(json, "grid_too_small", class->too_small);
    ch_json_put_text(json, "verdict", ch_say_verdict(class).text);
    ch_json_put_count(json, "measured", class->tally.measured);
    put_values(writer, &class->tally);
}

static void put_point(struct ch_json *json, const struct ch_roofline_place *place)
{
    ch_json_open(json, NULL, '{');
    ch_json_put_text(json, "precision", ch_precision_word(place->precision));
    ch_json_put_real(json, "flops", place->flops);
    ch_json_put_real(json, "flops_per_byte", place->dram_intensity);
    ch_json_put_real(json, "flops_per_l2_byte", place->l2_intensity);
    ch_json_put_real(json, "flops_per_second", place->flops_per_second);
    ch_json_put_real(json, "roof", place->roof);
    ch_json_put_text(json, "roof_kind", place->bound);
    ch_json_close(json, '}');
}

static void put_roofline(struct writer writer, const void *item)
{
    const struct ch_report_roofline *roofline = item;
    struct ch_roofline_place place =
        ch_roofline_place(&roofline->sum, roofline->key.device->record);
    struct ch_json *json = writer.json;
    ch_json_put_count(json, "kernel", roofline->key.kernel->number);
    ch_json_put_text(json, "device", roofline->key.device->name);
    ch_json_put_count(json, "launches", roofline->sum.launches);
    ch_json_put_flag(json, "estimate", roofline->is_estimate);
    ch_json_put_real(json, "ns", roofline->sum.ns);
    ch_json_put_real(json, "dram_bytes", roofline->sum.dram_bytes);
    ch_json_put_real(json, "dram_bytes_per_second", place.dram_bytes_per_second);
    ch_json_put_real(json, "l2_bytes", roofline->sum.l2_bytes);
    ch_json_put_real(json, "l2_bytes_per_second", place.l2_bytes_per_second);
    ch_json_open(json, "shares", '{');
    for (int i = 0; i < CH_ROOF_COUNT; i++)
        ch_json_put_real(json, ch_roof_word(i), place.shares[i]);
    ch_json_close(json, '}');
    ch_json_put_text(json, "bound", place.bound);
    ch_json_put_flag(json, "lacks_tensor_flops", place.lacks_flops);
    ch_json_open(json, "points", '[');
    if (place.has_point)
        put_point(json, &place);
    ch_json_close(json, ']');
}

static void put_volume(struct ch_json *json, const struct ch_volume *volume)
{
    ch_json_put_count(json, "count", volume->count);
    ch_json_put_count(json, "bytes", volume->bytes);
    ch_json_put_count(json, "ns", volume->ns);
    ch_json_put_real(json, "bytes_per_second", ch_volume_bandwidth(volume));
}

static void put_group(struct writer writer, const void *item)
{
    const struct ch_report_group *group = item;
    ch_json_put_text(writer.json, "name", group->name);
    ch_json_put_count(writer.json, "kernels", group->kernels);
    put_kernel_id(writer.json, group->longest_kernel);
    ch_json_put_count(writer.json, "allocations", group->blame[CH_BLAME_ALLOCATIONS]);
    ch_json_open(writer.json, "copies", '{');
    put_volume(writer.json, &group->copies);
    ch_json_close(writer.json, '}');
    put_tally(writer, &group->tally);
}

static void put_named(struct writer writer, const void *item)
{
    const struct ch_report_group *group = item;
    ch_json_put_text(writer.json, "name", group->name);
    put_tally(writer, &group->tally);
}

static void put_paging(const struct ch_report *report, struct ch_json *json)
{
    ch_json_open(json, "managed_memory", '[');
    for (unsigned kind = 0; kind < CH_PAGING_KIND_COUNT; kind++) {
        if (!report->paging[kind].count)
            continue;
        ch_json_open(json, NULL, '{');
        ch_json_put_text(json, "kind", ch_paging_word(kind));
        put_volume(json, &report->paging[kind]);
        ch_json_close(json, '}');
    }
    ch_json_close(json, ']');
}

void ch_report_put_wall(const struct ch_report *report, struct ch_json *json)
{
    const struct ch_wall *wall = &report->wall;
    ch_json_open(json, "wall", '{');
    ch_json_put_count(json, "total_ns", ch_wall_ns_from(wall, CH_WALL_KERNELS));
    ch_json_put_count(json, "idle_ns", ch_wall_ns_from(wall, CH_WALL_LAUNCHING));
    ch_json_put_count(json, "cudahook_ns", wall->ns[CH_USE_OWN_WORK]);
    ch_json_put_flag(json, "disturbed", ch_wall_is_disturbed(wall));
    ch_json_put_flag(json, "lacks_work", wall->lacks_work);
    ch_json_put_flag(json, "lacks_page_faults", ch_run_lacks_page_faults(report->run));
    ch_json_put_flag(json, "patched_kernels", ch_run_has_patched_kernels(report->run));
    ch_json_open(json, "parts", '{');
    for (int part = 0; part < CH_WALL_PART_COUNT; part++)
        ch_json_put_count(json, ch_wall_part_key(part), ch_wall_part_ns(wall, part));
    ch_json_close(json, '}');
    ch_json_close(json, '}');
}

static void put_next_steps(const struct ch_report *report, struct ch_json *json)
{
    ch_json_open(json, "next_steps", '[');
    for (size_t i = 0; i < report->next_steps.count; i++) {
        ch_json_open(json, NULL, '{');
        ch_json_put_text(json, "why", report->next_steps.items[i].why);
        ch_json_put_text(json, "command", report->next_steps.items[i].command);
        ch_json_close(json, '}');
    }
    ch_json_close(json, ']');
}

static void put_transfer(struct writer writer, const void *item)
{
    const struct ch_report_transfer *transfer = item;
    ch_json_put_text(writer.json, "direction", transfer->key.direction);
    ch_json_put_text(writer.json, "host_memory", transfer->key.memory);
    put_volume(writer.json, &transfer->total);
    ch_json_open(writer.json, "by_size", '[');
    for (int i = 0; i < CH_SIZE_BUCKETS; i++) {
        if (!transfer->by_size[i].count)
            continue;
        ch_json_open(writer.json, NULL, '{');
        put_volume(writer.json, &transfer->by_size[i]);
        ch_json_close(writer.json, '}');
    }
    ch_json_close(writer.json, ']');
}

static void put_activity(struct writer writer, const void *item)
{
    const struct ch_report_activity *activity = item;
    ch_json_put_text(writer.json, "name", activity->name);
    put_durations(writer.json, "time", &activity->time);
}

static void put_problem(struct writer writer, const void *item)
{
    const struct ch_report_problem *problem = item;
    ch_json_put_text(writer.json, "kind", problem->key.kind);
    ch_json_put_text(writer.json, "subject", problem->key.subject);
    ch_json_put_text(writer.json, "message", problem->key.message);
    ch_json_put_count(writer.json, "count", problem->count);
}

static void put_device(struct writer writer, const void *item)
{
    static const struct ch_record_device unknown;
    const struct ch_report_device *device = item;
    const struct ch_record_device *record = device->record ? device->record : &unknown;
    ch_json_put_text(writer.json, "name", device->name);
    ch_json_put_real(writer.json, "sm_count", record->sm_count ? (double)record->sm_count : NAN);
    ch_json_put_real(writer.json, "peak_dram_bytes_per_second", ch_device_dram_peak(record));
    ch_json_put_real(writer.json, "peak_l2_bytes_per_second", 1e9 * ch_report_l2_peak(device));
    ch_json_open(writer.json, "peak_flops_per_second", '{');
    for (int i = 0; i < CH_PRECISION_COUNT; i++)
        ch_json_put_real(writer.json, ch_precision_word(i), ch_device_peak(record, i));
    ch_json_close(writer.json, '}');
}

static void put_lists(struct writer writer, size_t top)
{
    const struct ch_report *report = writer.report;
    const struct {
        const char *key;
        const struct ch_keyed *table;
        void (*put)(struct writer writer, const void *item);
    } lists[] = {
        {"devices", &report->devices, put_device},
        {"findings", &report->conclusions, put_finding},
        {"kernels", &report->kernels, put_kernel},
        {"functions", &report->functions, put_group},
        {"lines", &report->lines, put_group},
        {"ops", &report->ops, put_named},
        {"modules", &report->modules, put_named},
        {"call_sites", &report->sites, put_site},
        {"ranges", &report->ranges, put_range},
        {"occupancy", &report->classes, put_class},
        {"roofline", &report->rooflines, put_roofline},
        {"copies", &report->transfers, put_transfer},
        {"calls", &report->calls, put_activity},
        {"overhead", &report->overheads, put_activity},
        {"unmeasured", &report->causes, put_problem},
        {"dropped", &report->drops, put_problem},
        {"errors", &report->errors, put_problem},
    };
    for (size_t i = 0; i < CH_COUNT_OF(lists); i++) {
        size_t count = lists[i].table->list.count;
        ch_json_open(writer.json, lists[i].key, '[');
        for (size_t j = 0; j < (lists[i].put == put_device ? count : CH_MIN(count, top)); j++) {
            ch_json_open(writer.json, NULL, '{');
            lists[i].put(writer, lists[i].table->list.items[j]);
            ch_json_close(writer.json, '}');
        }
        ch_json_close(writer.json, ']');
    }
    ch_json_open(writer.json, "row_counts", '{');
    for (size_t i = 0; i < CH_COUNT_OF(lists); i++)
        ch_json_put_count(writer.json, lists[i].key, lists[i].table->list.count);
    ch_json_close(writer.json, '}');
}

static void put_processes(struct ch_json *json, const struct ch_run *run)
{
    ch_json_put_text(json, "command", ch_run_main_process(run)->command);
    ch_json_open(json, "processes", '[');
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct ch_process *process = &run->processes.items[i];
        ch_json_open(json, NULL, '{');
        ch_json_put_text(json, "host", process->info.host);
        ch_json_put_count(json, "pid", process->info.pid);
        ch_json_put_real(json, "rank",
                         process->info.rank == CH_NO_RANK ? NAN : (double)process->info.rank);
        ch_json_put_text(json, "command", process->command);
        ch_json_put_flag(json, "complete", process->complete);
        ch_json_put_count(json, "dropped", process->dropped);
        ch_json_put_text(json, "filter", process->filter);
        ch_json_close(json, '}');
    }
    ch_json_close(json, ']');
}

static void put_events(struct ch_json *json, const struct ch_run *run)
{
    ch_json_open(json, "events", '[');
    for (size_t i = 0; i < run->events.count; i++) {
        const struct ch_run_event *event = &run->events.items[i];
        ch_json_open(json, NULL, '{');
        ch_json_put_text(json, "name", event->name);
        ch_json_put_text(json, "unit", event->unit);
        ch_json_put_flag(json, "ratio", event->flags & CH_EVENT_RATIO);
        ch_json_put_flag(json, "unknown", event->flags & CH_EVENT_UNKNOWN);
        ch_json_close(json, '}');
    }
    ch_json_close(json, ']');
}

static void put_warning(void *json, const char *sentence)
{
    ch_json_put_text(json, NULL, sentence);
}

void ch_report_put_json(const struct ch_report *report, size_t top, struct ch_json *json)
{
    struct writer writer = {json, report};
    ch_json_put_count(json, "version", VERSION);
    ch_json_put_flag(json, "complete", ch_report_is_complete(report));
    ch_json_open(json, "warnings", '[');
    ch_report_each_warning(report, put_warning, json);
    ch_json_close(json, ']');
    ch_json_put_count(json, "start_unix_ns", report->run->start_realtime_ns);
    ch_json_put_count(json, "duration_ns", report->run->duration_ns);
    ch_json_put_count(json, "overhead_ns", report->overhead_ns);
    put_processes(json, report->run);
    put_events(json, report->run);
    ch_json_open(json, "total", '{');
    put_tally(writer, &report->total);
    ch_json_put_count(json, "unmeasured", report->unmeasured);
    ch_json_put_count(json, "unselected", report->unselected);
    ch_json_put_count(json, "in_whole_graphs", report->in_whole_graphs);
    ch_json_put_count(json, "in_ranges", report->in_ranges);
    ch_json_close(json, '}');
    ch_json_put_flag(json, "has_tensor_flops", report->has_tensor_flops);
    ch_report_put_wall(report, json);
    put_next_steps(report, json);
    put_paging(report, json);
    put_lists(writer, top);
    ch_report_put_source(report, top, json);
    ch_report_put_instructions(report, json);
}
