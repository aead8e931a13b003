#include "analyse/build.h"

#include "analyse/conclude.h"
#include "analyse/estimates.h"
#include "analyse/names.h"
#include "analyse/open_ranges.h"
#include "analyse/own_time.h"
#include "analyse/roofline_events.h"
#include "analyse/selection.h"
#include "analyse/sites.h"
#include "read/words.h"

#include <string.h>

struct builder {
    struct ch_report *report;
    size_t occupancy_event;
    /* Of one process. */
    struct ch_roofline_events events;
    struct ch_open_ranges ranges;
    uint64_t graph_kernels; /* so far, of a whole graph, whose own row follows them */
    struct ch_own_time own_time, reruns;
    struct ch_selection selection;
    struct ch_site_finder sites;
    struct ch_wall_sweep sweep;
    const struct ch_report_class *class; /* of the row at hand, or NULL */
};

static const char *shared(struct ch_report *report, const struct ch_process *process,
                          ch_string_id id)
{
    return ch_texts_share(&report->texts, ch_process_string(process, id));
}

static ch_status add_problem(struct ch_report *report, struct ch_keyed *table,
                             struct ch_problem_key key, uint64_t count)
{
    key.kind = ch_texts_share(&report->texts, key.kind);
    key.subject = ch_texts_share(&report->texts, key.subject);
    key.message = ch_texts_share(&report->texts, key.message);
    struct ch_report_problem *problem = key.kind && key.subject && key.message
                                            ? CH_KEYED_FIND(table, key, struct ch_report_problem)
                                            : NULL;
    if (!problem)
        return ch_fail_memory();
    problem->count += count;
    return CH_OK;
}

static ch_status add_activity(struct ch_keyed *table, const char *name, uint64_t ns)
{
    struct ch_report_activity *activity =
        name ? CH_KEYED_FIND(table, name, struct ch_report_activity) : NULL;
    if (!activity)
        return ch_fail_memory();
    ch_durations_add(&activity->time, ns);
    return CH_OK;
}

static struct ch_report_device *find_device(struct ch_report *report,
                                            const struct ch_process *process, int ordinal)
{
    const struct ch_record_device *record = ch_process_device(process, ordinal);
    const char *name = shared(report, process, record ? record->name : 0);
    struct ch_report_device *device =
        name ? CH_KEYED_FIND(&report->devices, name, struct ch_report_device) : NULL;
    if (device && !device->record)
        device->record = record;
    return device;
}

static ch_status add_to_tally(struct builder *builder, struct ch_tally *tally,
                              const struct ch_kernel_row *row, uint64_t graph_kernels)
{
    CH_TRY(ch_tally_add(tally, row, builder->report->run->events.count, graph_kernels));
    return builder->class ? ch_estimates_note(builder->report, tally, builder->class, row) : CH_OK;
}

/* For one that takes all the launches of an NVTX range, or none. */
static ch_status add_to_wide_tally(struct builder *builder, struct ch_tally *tally,
                                   const struct ch_kernel_row *row, uint64_t graph_kernels)
{
    const struct ch_report *report = builder->report;
    if (row->range_values && !report->options.kernel)
        return ch_tally_add_in_range(tally, row, report->run->events.count, graph_kernels);
    return add_to_tally(builder, tally, row, graph_kernels);
}

static ch_status add_to_range_part(struct builder *builder, struct ch_report_range *range,
                                   const struct ch_kernel_row *row)
{
    struct ch_range_part_key key = {range,
                                    builder->class ? (const void *)builder->class : row->name};
    struct ch_range_part *part =
        CH_KEYED_FIND(&builder->report->range_parts, key, struct ch_range_part);
    if (!part)
        return ch_fail_memory();
    ch_durations_add(&part->time, ch_elapsed(row->span.start_ns, row->span.end_ns));
    return CH_OK;
}

static ch_status add_launch_to_ranges(struct builder *builder, const struct ch_kernel_row *row,
                                      uint64_t graph_kernels)
{
    struct ch_report *report = builder->report;
    const struct ch_open_range *open;
    CH_TRY(ch_open_ranges_find(&builder->ranges, report, row->process, row->scope, &open));
    if (open)
        open->range->innermost_ns += ch_elapsed(row->span.start_ns, row->span.end_ns);
    for (; open; open = open->outer) {
        CH_TRY(add_to_wide_tally(builder, &open->range->tally, row, graph_kernels));
        if (report->options.joins_ranges && row->kernel)
            CH_TRY(add_to_range_part(builder, open->range, row));
    }
    return CH_OK;
}

static ch_status add_copy_to_ranges(struct builder *builder, const struct ch_transfer_row *row)
{
    const struct ch_open_range *open;
    CH_TRY(ch_open_ranges_find(&builder->ranges, builder->report, row->process, row->call->scope,
                               &open));
    for (; open; open = open->outer) {
        open->range->copies++;
        open->range->copied_bytes += row->bytes;
    }
    return CH_OK;
}

static ch_status add_to_class(struct builder *builder, const struct ch_kernel_row *row,
                              struct ch_roofline_key owner, const struct ch_roofline_sum *rates)
{
    struct ch_class_key key = {
        .kernel = owner.kernel,
        .device = owner.device,
        .registers = row->shape.registers,
        .shared_bytes = row->shape.static_shared_bytes + row->shape.dynamic_shared_bytes,
        .blocks_per_sm = row->occupancy->blocks_per_sm,
    };
    memcpy(key.grid, row->shape.grid, sizeof key.grid);
    memcpy(key.block, row->shape.block, sizeof key.block);
    memcpy(key.cluster, row->shape.cluster, sizeof key.cluster);
    struct ch_report_class *class =
        CH_KEYED_FIND(&builder->report->classes, key, struct ch_report_class);
    if (!class)
        return ch_fail_memory();
    builder->class = class;
    CH_TRY(add_to_tally(builder, &class->tally, row, 0));
    class->has_model |= ch_row_is_model(row);
    if (row->is_rotated)
        class->rotated_coverage = row->coverage;
    ch_roofline_add(&class->rates, rates);
    class->was_selected |= row->launch != NULL;
    class->occupancy = *row->occupancy;
    class->too_small += row->grid_verdict == CH_GRID_TOO_SMALL;
    class->large_enough += row->grid_verdict == CH_GRID_LARGE_ENOUGH;
    if (builder->occupancy_event == SIZE_MAX)
        return CH_OK;
    return ch_stat_add(&class->achieved, row, builder->occupancy_event, 0);
}

static ch_status add_to_roofline(struct builder *builder, const struct ch_roofline_sum *launch,
                                 struct ch_roofline_key key, bool is_estimate)
{
    if (launch->l2_peak_bytes > 0) {
        key.device->l2_peak_bytes += launch->l2_peak_bytes;
        key.device->l2_peak_ns += launch->ns;
    }
    if (!launch->launches)
        return CH_OK;
    struct ch_report_roofline *roofline =
        CH_KEYED_FIND(&builder->report->rooflines, key, struct ch_report_roofline);
    if (!roofline)
        return ch_fail_memory();
    roofline->is_estimate |= is_estimate;
    ch_roofline_add(&roofline->sum, launch);
    return CH_OK;
}

static ch_status add_measurement(struct builder *builder, const struct ch_kernel_row *row,
                                 struct ch_roofline_key key, uint64_t graph_kernels)
{
    struct ch_report *report = builder->report;
    if (row->range_values) {
        report->in_ranges += ch_covered_launches(graph_kernels);
        return CH_OK;
    }
    if (row->values) {
        report->in_whole_graphs += graph_kernels;
        return CH_OK;
    }
    if (!row->launch && row->process->filter) {
        report->unselected++;
        return CH_OK;
    }
    report->unmeasured += ch_covered_launches(graph_kernels);
    const char *cause = *row->cause ? row->cause : "the run has no values for it";
    return add_problem(report, &report->causes,
                       (struct ch_problem_key){"unmeasured", key.kernel->name, cause},
                       ch_covered_launches(graph_kernels));
}

/* For the row of a whole graph, how many kernels it stands for. */
static uint64_t take_graph_kernels(struct builder *builder, const struct ch_kernel_row *row)
{
    builder->graph_kernels += row->is_in_whole_graph;
    if (!row->launch || !(row->launch->flags & CH_LAUNCH_WHOLE_GRAPH))
        return 0;
    uint64_t count = builder->graph_kernels;
    builder->graph_kernels = 0;
    return count;
}

/* Returns NULL if out of memory. */
static struct ch_report_kernel *find_kernel(struct ch_report *report, const char *text)
{
    const char *name = ch_texts_share(&report->texts, text);
    struct ch_report_kernel *kernel =
        name ? CH_KEYED_FIND(&report->kernels, name, struct ch_report_kernel) : NULL;
    if (!kernel || kernel->function)
        return kernel;
    const char *function = ch_texts_adopt(&report->texts, ch_name_function(name));
    if (function && (kernel->short_name = ch_name_short(name)))
        kernel->function = CH_KEYED_FIND(&report->functions, function, struct ch_report_group);
    return kernel->function ? kernel : NULL;
}

static ch_status add_to_groups(struct builder *builder, const struct ch_kernel_row *row,
                               struct ch_report_kernel *kernel, uint64_t graph_kernels)
{
    CH_TRY(add_to_tally(builder, &kernel->tally, row, 0));
    CH_TRY(add_to_tally(builder, &kernel->function->tally, row, 0));
    struct ch_report_site *site;
    CH_TRY(ch_sites_find(&builder->sites, builder->report, row->call, kernel, &site));
    if (!site)
        return CH_OK;
    if (row->kernel)
        ch_durations_add(&site->time, ch_elapsed(row->span.start_ns, row->span.end_ns));
    site->key.line->blame[CH_BLAME_LAUNCHES] += !row->span.graph;
    return add_to_tally(builder, &site->key.line->tally, row, graph_kernels);
}

static ch_status add_to_named(struct builder *builder, struct ch_keyed *table, const char *name,
                              const struct ch_kernel_row *row, uint64_t graph_kernels)
{
    struct ch_report_group *group =
        name ? CH_KEYED_FIND(table, name, struct ch_report_group) : NULL;
    return group ? add_to_wide_tally(builder, &group->tally, row, graph_kernels) : ch_fail_memory();
}

static const char *cut_module(struct ch_report *report, const char *name)
{
    const char *end = name + strcspn(name, ".");
    for (uint64_t parts = 1; *end && parts != report->options.module_depth; parts++)
        end += 1 + strcspn(end + 1, ".");
    return *end ? ch_texts_adopt(&report->texts, strndup(name, (size_t)(end - name)))
                : ch_texts_share(&report->texts, name);
}

static ch_status add_to_network(struct builder *builder, const struct ch_kernel_row *row,
                                uint64_t graph_kernels)
{
    struct ch_report *report = builder->report;
    const char *op = ch_process_innermost(row->process, row->scope, CH_DOMAIN_OP);
    const char *module = ch_process_innermost(row->process, row->scope, CH_DOMAIN_MODULE);
    if (*op)
        CH_TRY(add_to_named(builder, &report->ops, ch_texts_share(&report->texts, op), row,
                            graph_kernels));
    return *module ? add_to_named(builder, &report->modules, cut_module(report, module), row,
                                  graph_kernels)
                   : CH_OK;
}

static ch_status add_to_kernel(struct builder *builder, const struct ch_kernel_row *row,
                               uint64_t graph_kernels)
{
    struct ch_report *report = builder->report;
    struct ch_report_kernel *kernel = find_kernel(report, row->name);
    struct ch_roofline_key key = {kernel, find_device(report, row->process, row->span.device)};
    if (!kernel || !key.device)
        return ch_fail_memory();

    size_t event_count = report->run->events.count;
    report->parents += row->kernel && row->kernel->flags & CH_KERNEL_IS_PARENT;
    kernel->is_whole_graph |= graph_kernels > 0;
    kernel->has_several_devices |= kernel->device && kernel->device != key.device;
    kernel->device = key.device;
    struct ch_roofline_sum rates = {0};
    if (row->values)
        rates = ch_roofline_of_row(&builder->events, row);
    ch_roofline_add(&kernel->rates, &rates);
    CH_TRY(add_to_roofline(builder, &rates, key, row->is_rotated || row->coverage < 1));
    builder->class = NULL;
    if (row->occupancy)
        CH_TRY(add_to_class(builder, row, key, &rates));
    CH_TRY(add_to_groups(builder, row, kernel, graph_kernels));
    /* Whether a whole graph's kernels were measured is for the graph's row to say. */
    if (event_count && !row->is_in_whole_graph)
        CH_TRY(add_measurement(builder, row, key, graph_kernels));
    return CH_OK;
}

static ch_status visit_kernel(void *context, const struct ch_kernel_row *row)
{
    struct builder *builder = context;
    size_t event_count = builder->report->run->events.count;
    uint64_t graph_kernels = take_graph_kernels(builder, row);
    /* With no values to hold, a graph's row has nothing to add to those of its kernels. */
    if (graph_kernels && !event_count)
        return CH_OK;
    CH_TRY(ch_wall_add_kernel(&builder->sweep, row));
    builder->report->all_kernels_ns += ch_elapsed(row->span.start_ns, row->span.end_ns);
    if (!ch_selection_has_kernel(&builder->selection, row)) {
        builder->report->filtered_out += !graph_kernels;
        return CH_OK;
    }
    CH_TRY(add_to_kernel(builder, row, graph_kernels));
    CH_TRY(add_to_network(builder, row, graph_kernels));
    CH_TRY(add_to_wide_tally(builder, &builder->report->total, row, graph_kernels));
    return add_launch_to_ranges(builder, row, graph_kernels);
}

struct ch_transfer_key ch_transfer_key_of(const struct ch_record_copy *copy)
{
    if (!copy)
        return (struct ch_transfer_key){"fill", ""};
    struct ch_transfer_key key = {ch_direction_word(copy->direction), ""};
    if (copy->direction == CH_DIRECTION_HTOD)
        key.memory = ch_storage_word(copy->from_kind);
    else if (copy->direction == CH_DIRECTION_DTOH)
        key.memory = ch_storage_word(copy->to_kind);
    return key;
}

static void add_volume(struct ch_volume *volume, const struct ch_transfer_row *row)
{
    volume->count++;
    volume->bytes += row->bytes;
    volume->ns += ch_elapsed(row->span.start_ns, row->span.end_ns);
}

static ch_status add_transfer_to_site(struct builder *builder, const struct ch_transfer_row *row)
{
    struct ch_report_site *site;
    CH_TRY(ch_sites_find(&builder->sites, builder->report, row->call, NULL, &site));
    if (site) {
        ch_durations_add(&site->time, ch_elapsed(row->span.start_ns, row->span.end_ns));
        add_volume(&site->key.line->copies, row);
        enum ch_use use = ch_use_of_transfer(row);
        site->key.line->blame[CH_BLAME_SMALL_COPIES] += use == CH_USE_SMALL_COPY;
        site->key.line->blame[CH_BLAME_PAGEABLE_BYTES] +=
            use == CH_USE_PAGEABLE_COPY ? row->bytes : 0;
    }
    return CH_OK;
}

static ch_status visit_transfer(void *context, const struct ch_transfer_row *row)
{
    struct builder *builder = context;
    CH_TRY(ch_wall_add_transfer(&builder->sweep, &builder->report->wall, row));
    if (!ch_selection_has_call(&builder->selection, row->process, row->call))
        return CH_OK;
    CH_TRY(add_transfer_to_site(builder, row));
    struct ch_transfer_key key = ch_transfer_key_of(row->copy);
    struct ch_report_transfer *transfer =
        CH_KEYED_FIND(&builder->report->transfers, key, struct ch_report_transfer);
    if (!transfer)
        return ch_fail_memory();
    add_volume(&transfer->total, row);
    add_volume(&transfer->by_size[63 - __builtin_clzll(row->bytes | 1)], row);
    return row->copy && row->call ? add_copy_to_ranges(builder, row) : CH_OK;
}

static ch_status visit_call(void *context, const struct ch_process *process,
                            const struct ch_record_call *call, bool has_gpu_work)
{
    (void)has_gpu_work;
    struct builder *builder = context;
    struct ch_report *report = builder->report;
    if (!ch_selection_has_call(&builder->selection, process, call))
        return CH_OK;
    struct ch_report_site *site = NULL;
    if (call->kind == CH_CALL_MEMORY)
        CH_TRY(ch_sites_find(&builder->sites, report, call, NULL, &site));
    if (site)
        site->key.line->blame[CH_BLAME_ALLOCATIONS]++;
    return add_activity(&report->calls, shared(report, process, call->name),
                        ch_elapsed(call->start_ns, call->end_ns));
}

static ch_status add_range(struct builder *builder, const struct ch_process *process,
                           const struct ch_record_range *record)
{
    if (record->kind == CH_RANGE_MARK || builder->report->run->omits_ranges)
        return CH_OK;
    struct ch_report *report = builder->report;
    struct ch_range_key key = ch_range_key_of(report, process, record->domain, record->name);
    if (ch_report_is_filtered(report) && !ch_keyed_get(&report->ranges, &key, sizeof key))
        return CH_OK; /* it holds none of the chosen work */
    struct ch_report_range *range = ch_report_find_range(report, key);
    if (!range)
        return ch_fail_memory();
    uint64_t ns = ch_elapsed(record->start_ns, record->end_ns);
    /* On whichever thread: while we work, the others' CUDA calls wait, as do those who await them.
     */
    uint64_t own_ns = ch_own_time_between(&builder->own_time, record->start_ns, record->end_ns);
    ch_durations_add(&range->host, ns);
    ch_durations_add(&range->net_host, ns - own_ns);
    range->unfinished += !!(record->flags & CH_RANGE_UNFINISHED);
    return CH_OK;
}

/* Backups and replays have faults of their own. */
static void add_paging(struct builder *builder, const struct ch_record_paging *record)
{
    struct ch_report *report = builder->report;
    if (record->kind >= CH_PAGING_KIND_COUNT ||
        ch_own_time_between(&builder->reruns, record->start_ns, record->start_ns + 1))
        return;
    bool is_fault = record->kind < CH_PAGING_TO_DEVICE;
    struct ch_volume *volume = &report->paging[record->kind];
    volume->count += is_fault ? record->amount : 1;
    volume->bytes += is_fault ? 0 : record->amount;
    volume->ns += ch_elapsed(record->start_ns, record->end_ns);
}

static ch_status visit_record(void *context, const struct ch_process *process,
                              const struct ch_record *record)
{
    struct builder *builder = context;
    struct ch_report *report = builder->report;
    CH_TRY(ch_wall_add_record(&builder->sweep, &report->wall, record));
    switch (record->header.type) {
    case CH_RECORD_PAGING:
        add_paging(builder, &record->paging);
        return CH_OK;
    case CH_RECORD_RANGE:
        return add_range(builder, process, &record->range);
    case CH_RECORD_OVERHEAD:
        return add_activity(&report->overheads, shared(report, process, record->overhead.what),
                            ch_elapsed(record->overhead.start_ns, record->overhead.end_ns));
    case CH_RECORD_DROPPED:
        return add_problem(report, &report->drops,
                           (struct ch_problem_key){
                               "dropped", "", ch_process_string(process, record->dropped.cause)},
                           record->dropped.count);
    case CH_RECORD_ERROR:
        return add_problem(
            report, &report->errors,
            (struct ch_problem_key){ch_process_string(process, record->error.kind),
                                    ch_process_string(process, record->error.subject),
                                    ch_process_string(process, record->error.message)},
            record->error.count);
    default:
        return CH_OK;
    }
}

static ch_status add_records(struct builder *builder, const struct ch_process *process)
{
    static const struct ch_row_visitor visitor = {visit_kernel, visit_transfer, visit_call};
    builder->events = ch_roofline_find_events(builder->report->run, process);
    for (int i = CH_TENSOR_FP64; i < CH_PRECISION_COUNT; i++)
        builder->report->has_tensor_flops |= builder->events.quantities[i].count > 0;
    CH_TRY(ch_frames_read(process, &builder->sites.frames));
    CH_TRY(ch_process_rows(builder->report->run, process, &visitor, builder));
    CH_TRY(ch_own_time_read(process, CH_ALL_OWN_WORK, &builder->own_time));
    if (process->counts[CH_RECORD_PAGING])
        CH_TRY(ch_own_time_read(process, CH_BACKUPS_AND_REPLAYS, &builder->reruns));
    builder->report->overhead_ns += ch_own_time_between(&builder->own_time, 0, UINT64_MAX);
    CH_TRY(ch_process_each(process, 0, visit_record, builder));
    return ch_wall_finish(&builder->sweep, &builder->report->wall);
}

static ch_status add_process(struct ch_report *report, const struct ch_process *process)
{
    struct builder builder = {.report = report,
                              .occupancy_event = ch_run_occupancy_event(report->run),
                              .selection.options = &report->options};
    ch_status status = add_records(&builder, process);
    ch_open_ranges_free(&builder.ranges);
    ch_own_time_free(&builder.own_time);
    ch_own_time_free(&builder.reruns);
    ch_selection_free(&builder.selection);
    ch_site_finder_free(&builder.sites);
    ch_sorter_free(&builder.sweep.starts);
    return status;
}

ch_status ch_report_build(const char *folder, struct ch_report_options options,
                          struct ch_report *report)
{
    *report = (struct ch_report){.options = options};
    CH_TRY((options.omits_ranges ? ch_run_open_without_ranges : ch_run_open)(folder, &report->run));
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < report->run->processes.count; i++)
        status = add_process(report, &report->run->processes.items[i]);
    for (size_t i = 0; status == CH_OK && i < report->run->gaps.count; i++) {
        const struct ch_run_gap *gap = &report->run->gaps.items[i];
        status = add_problem(report, &report->errors,
                             (struct ch_problem_key){"missing", gap->subject, gap->message}, 0);
    }
    return status == CH_OK ? ch_report_conclude(report) : status;
}

static ch_status add_unreadable(struct ch_report *report, const char *why, uint64_t launches)
{
    return add_problem(report, &report->errors,
                       (struct ch_problem_key){"unreadable instruction trace", "", why}, launches);
}

static ch_status give_up_instructions(struct ch_report *report)
{
    ch_sass_analysis_free(&report->instructions);
    ch_sass_gaps_free(&report->instruction_gaps);
    report->instructions = (struct ch_sass_analysis){0};
    report->instruction_gaps = (struct ch_sass_gaps){0};
    report->instructions_error = strdup(ch_error_text());
    return report->instructions_error ? add_unreadable(report, report->instructions_error, 0)
                                      : ch_fail_memory();
}

ch_status ch_report_add_instructions(struct ch_report *report, const char *folder)
{
    struct ch_sass_gaps *gaps = &report->instruction_gaps;
    if (ch_sass_analyse(folder, &report->instructions, gaps) != CH_OK)
        return give_up_instructions(report);
    for (size_t i = 0; i < gaps->unreadable.count; i++)
        CH_TRY(add_unreadable(report, gaps->unreadable.items[i], 1));
    ch_report_sort_problems(&report->errors);
    return CH_OK;
}

ch_status ch_report_add_source(struct ch_report *report, const char *root)
{
    if (report->options.range) /* a sample belongs to no launch, and so to no range */
        return CH_OK;
    struct ch_source_request request = {report->run, &report->texts, &report->instructions,
                                        report->options.kernel_regex};
    CH_TRY(ch_source_build(request, &report->source));
    return ch_source_read_files(&report->source, report->run, root);
}
