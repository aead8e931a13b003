/* The report in a terminal. Names come last in each row, since they can be of any length. */
#include "analyse/signals.h"
#include "analyse/wording.h"
#include "read/words.h"
#include "write/report.h"
#include "write/report_answers.h"
#include "write/report_counters.h"
#include "write/source.h"

#include <math.h>
#include <string.h>
#include <time.h>

static void print_warning(void *context, const char *sentence)
{
    const struct ch_terminal *terminal = context;
    fputs("! ", terminal->out);
    ch_terminal_text(terminal, sentence);
    fputc('\n', terminal->out);
}

static size_t count_kernels(const struct ch_report *report)
{
    size_t count = 0;
    for (size_t i = 0; i < report->kernels.list.count; i++)
        count += !((struct ch_report_kernel *)report->kernels.list.items[i])->is_whole_graph;
    return count;
}

static void print_totals(const struct ch_report *report, const struct ch_terminal *terminal)
{
    const struct ch_tally *total = &report->total;
    size_t kernels = count_kernels(report), processes = report->run->processes.count;
    fprintf(terminal->out, "%s of %s kernel%s", ch_say_launches(total->launches).text,
            ch_say_count(kernels).text, kernels == 1 ? "" : "s");
    if (processes > 1)
        fprintf(terminal->out, " in %zu processes", processes);
    if (total->time.count)
        fprintf(terminal->out, ", %s on the GPU", ch_say_time(total->time.total_ns).text);
    fprintf(terminal->out, ", over %s\n", ch_say_time(report->run->duration_ns).text);
    ch_report_each_warning(report, print_warning, (void *)terminal);
}

static void print_origin(const struct ch_report *report, const struct ch_terminal *terminal)
{
    if (report->run->processes.count) {
        ch_terminal_name(terminal, 0, ch_run_main_process(report->run)->command);
        fputc('\n', terminal->out);
    }
    time_t seconds = (time_t)(report->run->start_realtime_ns / 1000000000);
    struct tm date;
    char text[40] = "";
    if (gmtime_r(&seconds, &date))
        strftime(text, sizeof text, "%Y-%m-%d %H:%M UTC", &date);
    fprintf(terminal->out, "Recorded %s", text);
    const char *separator = " on ";
    for (size_t i = 0; i < report->devices.list.count; i++) {
        const struct ch_report_device *device = report->devices.list.items[i];
        if (!*device->name)
            continue;
        fputs(separator, terminal->out);
        ch_terminal_text(terminal, device->name);
        separator = ", ";
    }
    fputc('\n', terminal->out);
}

static struct ch_words say_known_time(const struct ch_durations *time, double ns)
{
    return ch_say_time(time->count ? ns : NAN);
}

static struct ch_words say_mean(const struct ch_durations *time)
{
    return ch_say_time(time->count ? (double)time->total_ns / (double)time->count : NAN);
}

static struct ch_words say_gpu_time(const struct ch_tally *tally)
{
    bool is_partial = tally->time.count && tally->time.count < tally->launches;
    return ch_say("%s%s", is_partial ? "*" : "",
                  say_known_time(&tally->time, tally->time.total_ns).text);
}

static struct ch_words say_share(const struct ch_report *report, const struct ch_tally *tally)
{
    uint64_t whole = report->total.time.total_ns;
    if (!whole || !tally->time.count)
        return ch_say("-");
    return ch_say("%.1f%%", 100.0 * (double)tally->time.total_ns / (double)whole);
}

static int print_times(const struct ch_report *report, const struct ch_terminal *terminal,
                       const struct ch_tally *tally)
{
    return fprintf(terminal->out, "%10s %6s %9s %8s", say_gpu_time(tally).text,
                   say_share(report, tally).text, ch_say_count(tally->launches).text,
                   say_mean(&tally->time).text);
}

static size_t print_heading(const struct ch_terminal *terminal, const char *title,
                            const struct ch_keyed *table)
{
    size_t rows = ch_terminal_table(terminal, title, table->list.count);
    fprintf(terminal->out, "%10s %6s %9s %8s", "GPU time", "share", "launches", "mean");
    return rows;
}

static struct ch_words say_percent(double percent)
{
    return isfinite(percent) ? ch_say("%.0f%%", percent) : ch_say("-");
}

static bool has_rates(const struct ch_report *report)
{
    for (size_t i = 0; i < report->kernels.list.count; i++) {
        struct ch_signals signals = ch_signals_of_kernel(report, report->kernels.list.items[i]);
        if (!isnan(fmax(fmax(signals.dram_rate, signals.flop_rate), signals.achieved_occupancy)))
            return true;
    }
    return false;
}

static struct ch_words say_rate(double rate, const char *unit, bool is_estimate)
{
    return ch_say("%s%s", is_estimate && isfinite(rate) ? "~" : "", ch_say_scaled(rate, unit).text);
}

static int print_rates(const struct ch_terminal *terminal, const struct ch_signals *signals,
                       bool is_estimate)
{
    const char *mark = is_estimate && isfinite(signals->achieved_occupancy) ? "~" : "";
    return fprintf(terminal->out, " %10s %4s %4s %13s %4s %10s",
                   say_rate(signals->dram_rate, "B/s", is_estimate).text,
                   say_percent(signals->dram).text, say_percent(signals->l2).text,
                   say_rate(signals->flop_rate, "flop/s", is_estimate).text,
                   say_percent(signals->compute).text,
                   ch_say("%s%s/%s", mark, say_percent(signals->achieved_occupancy).text,
                          say_percent(signals->occupancy).text)
                       .text);
}

static void print_kernels(const struct ch_report *report, const struct ch_terminal *terminal)
{
    if (!report->kernels.list.count)
        return;
    bool shows_rates = has_rates(report);
    size_t rows = print_heading(terminal, "Kernels", &report->kernels);
    if (shows_rates)
        fprintf(terminal->out, " %10s %4s %4s %13s %4s %10s\n", "DRAM", "peak", "L2", "compute",
                "peak", "occupancy");
    else
        fprintf(terminal->out, " %8s %8s\n", "least", "most");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_kernel *kernel = report->kernels.list.items[i];
        const struct ch_durations *time = &kernel->tally.time;
        struct ch_signals signals = ch_signals_of_kernel(report, kernel);
        int used = print_times(report, terminal, &kernel->tally);
        used += shows_rates
                    ? print_rates(terminal, &signals, ch_tally_is_estimated(&kernel->tally))
                    : fprintf(terminal->out, " %8s %8s", say_known_time(time, time->min_ns).text,
                              say_known_time(time, time->max_ns).text);
        ch_terminal_end_with_kernel(terminal, used, kernel);
    }
}

static void print_functions(const struct ch_report *report, const struct ch_terminal *terminal)
{
    size_t rows = print_heading(terminal, "Functions", &report->functions);
    fprintf(terminal->out, " %8s\n", "kernels");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_group *function = report->functions.list.items[i];
        int used = print_times(report, terminal, &function->tally);
        used += fprintf(terminal->out, " %8s  ", ch_say_count(function->kernels).text);
        ch_terminal_name(terminal, used, function->name);
        fputc('\n', terminal->out);
    }
}

static void print_named(const struct ch_report *report, const struct ch_terminal *terminal,
                        const char *title, const struct ch_keyed *groups)
{
    if (!groups->list.count)
        return;
    size_t rows = print_heading(terminal, title, groups);
    fputc('\n', terminal->out);
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_group *group = groups->list.items[i];
        int used = print_times(report, terminal, &group->tally);
        ch_terminal_name(terminal, used + fprintf(terminal->out, "  "), group->name);
        fputc('\n', terminal->out);
    }
}

static void print_lines(const struct ch_report *report, const struct ch_terminal *terminal)
{
    if (!report->lines.list.count)
        return;
    size_t rows = print_heading(terminal, "Lines of the host's code that launch, copy or allocate",
                                &report->lines);
    fprintf(terminal->out, " %9s %9s %7s\n", "copies", "copy time", "allocs");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_group *line = report->lines.list.items[i];
        int used = print_times(report, terminal, &line->tally);
        used += fprintf(terminal->out, " %9s %9s %7s  ", ch_say_count(line->copies.count).text,
                        ch_say_time(line->copies.count ? (double)line->copies.ns : NAN).text,
                        ch_say_count(line->blame[CH_BLAME_ALLOCATIONS]).text);
        ch_terminal_place(terminal, used + (int)strlen("  #123"), line->name);
        if (line->kernels == 1)
            fprintf(terminal->out, "  #%zu", line->longest_kernel->number);
        fputc('\n', terminal->out);
    }
}

static struct ch_words say_own_time(const struct ch_report_range *range)
{
    return say_known_time(&range->host, range->host.total_ns - range->net_host.total_ns);
}

static void print_ranges(const struct ch_report *report, const struct ch_terminal *terminal)
{
    if (!report->ranges.list.count)
        return;
    size_t rows = ch_terminal_table(terminal, "NVTX ranges, with all that was launched inside them",
                                    report->ranges.list.count);
    fprintf(terminal->out, "%10s %6s %9s %9s %8s %8s %9s%s\n", "GPU time", "share", "directly",
            "launches", "copied", "opened", "host time", report->overhead_ns ? " + cudahook" : "");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_range *range = report->ranges.list.items[i];
        int used =
            fprintf(terminal->out, "%10s %6s %9s %9s %8s %8s %9s", say_gpu_time(&range->tally).text,
                    say_share(report, &range->tally).text,
                    say_known_time(&range->tally.time, range->innermost_ns).text,
                    ch_say_count(range->tally.launches).text,
                    ch_say_scaled(range->copies ? (double)range->copied_bytes : NAN, "B").text,
                    ch_say_count(range->host.count).text,
                    say_known_time(&range->host, range->net_host.total_ns).text);
        if (report->overhead_ns)
            used += fprintf(terminal->out, " %10s", say_own_time(range).text);
        ch_terminal_end_with_range(terminal, used, range);
    }
    if (rows < report->ranges.list.count && !report->options.joins_ranges)
        fputs("  `--by range` adds up those whose names differ only in numbers.\n", terminal->out);
}

static struct ch_words say_achieved(const struct ch_report_class *class)
{
    const struct ch_stat *stat = &class->achieved;
    enum ch_stat_kind kind = ch_stat_kind(stat, true);
    const char *sign = ch_stat_is_estimate(stat) ? "~" : "";
    const char *mark = stat->count < class->tally.launches ? "*" : "";
    if (kind == CH_STAT_NONE)
        return ch_say("-");
    if (kind == CH_STAT_RANGE)
        return ch_say("%s%.0f-%.0f%%%s", sign, stat->min, stat->max, mark);
    return ch_say("%s%.1f%%%s", sign, ch_stat_value(stat, true), mark);
}

static void print_occupancy(const struct ch_report *report, const struct ch_terminal *terminal)
{
    if (!report->classes.list.count)
        return;
    size_t rows = ch_terminal_table(terminal, "Occupancy", report->classes.list.count);
    fprintf(terminal->out, "%13s %9s %10s %8s %5s %8s  %s\n", "theoretical", "achieved", "grid",
            "block", "regs", "shared", "limited by");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_class *class = report->classes.list.items[i];
        int used =
            fprintf(terminal->out, "%12.1f%% %9s %10s %8s %5u %8s  %-13s", class->occupancy.percent,
                    say_achieved(class).text, ch_say_extent(class->key.grid).text,
                    ch_say_extent(class->key.block).text, class->key.registers,
                    ch_say_scaled(class->key.shared_bytes, "B").text,
                    ch_say_limiters(&class->occupancy).text);
        ch_terminal_end_with_kernel(terminal, used, class->key.kernel);
        struct ch_words verdict = ch_say_verdict(class);
        if (*verdict.text)
            fprintf(terminal->out, "%17s^ %s\n", "", verdict.text);
    }
}

static int print_point(const struct ch_terminal *terminal, const struct ch_roofline_place *place,
                       bool is_estimate)
{
    if (!place->has_point)
        return fprintf(terminal->out, "  %-11s %13s %9s", place->lacks_flops ? "tensor" : "-",
                       place->lacks_flops ? "not measured" : "-", "-");
    const char *unit = place->precision == CH_TENSOR_INT8 ? "op/s" : "flop/s";
    return fprintf(terminal->out, "  %-11s %13s %9s", ch_precision_word(place->precision),
                   say_rate(place->flops_per_second, unit, is_estimate).text,
                   isinf(place->dram_intensity) ? "no DRAM"
                                                : ch_say_number(place->dram_intensity).text);
}

static void print_roofline(const struct ch_report *report, const struct ch_terminal *terminal)
{
    if (!report->rooflines.list.count)
        return;
    const char *title = report->has_tensor_flops ? "Roofline" : "Roofline, without tensor cores";
    size_t rows = ch_terminal_table(terminal, title, report->rooflines.list.count);
    fprintf(terminal->out, "  %-11s %13s %9s %10s %10s %8s  %s\n", "precision", "rate", "flop/byte",
            "DRAM", "L2", "of roof", "bound");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_roofline *item = report->rooflines.list.items[i];
        struct ch_roofline_place place = ch_roofline_place(&item->sum, item->key.device->record);
        int used = print_point(terminal, &place, item->is_estimate);
        used += fprintf(terminal->out, " %10s %10s %8s  %-7s",
                        say_rate(place.dram_bytes_per_second, "B/s", item->is_estimate).text,
                        say_rate(place.l2_bytes_per_second, "B/s", item->is_estimate).text,
                        isnan(place.share) ? "-" : ch_say("%.1f%%", 100 * place.share).text,
                        place.bound ? place.bound : "-");
        ch_terminal_end_with_kernel(terminal, used, item->key.kernel);
    }
}

static void print_transfers(const struct ch_report *report, const struct ch_terminal *terminal)
{
    if (!report->transfers.list.count)
        return;
    size_t rows = ch_terminal_table(terminal, "Copies and fills", report->transfers.list.count);
    fprintf(terminal->out, "%10s %9s %9s %11s\n", "GPU time", "count", "bytes", "bandwidth");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_transfer *transfer = report->transfers.list.items[i];
        const struct ch_volume *total = &transfer->total;
        fprintf(terminal->out, "%10s %9s %9s %11s  %s%s%s\n", ch_say_time(total->ns).text,
                ch_say_count(total->count).text, ch_say_scaled(total->bytes, "B").text,
                ch_say_scaled(ch_volume_bandwidth(total), "B/s").text, transfer->key.direction,
                *transfer->key.memory ? ", " : "", transfer->key.memory);
    }
}

static void print_paging(const struct ch_report *report, const struct ch_terminal *terminal)
{
    bool has_heading = false;
    for (unsigned kind = 0; kind < CH_PAGING_KIND_COUNT; kind++) {
        const struct ch_volume *volume = &report->paging[kind];
        if (!volume->count)
            continue;
        if (!has_heading)
            fprintf(terminal->out, "\nManaged memory\n%10s %9s %9s\n", "time", "count", "bytes");
        has_heading = true;
        fprintf(terminal->out, "%10s %9s %9s  %s\n",
                ch_say_time(volume->ns ? (double)volume->ns : NAN).text,
                ch_say_count(volume->count).text,
                ch_say_scaled(volume->bytes ? (double)volume->bytes : NAN, "B").text,
                ch_paging_word(kind));
    }
}

static void print_activities(const struct ch_keyed *activities, const char *title,
                             const struct ch_terminal *terminal)
{
    if (!activities->list.count)
        return;
    size_t rows = ch_terminal_table(terminal, title, activities->list.count);
    fprintf(terminal->out, "%10s %9s %9s\n", "time", "count", "mean");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_activity *activity = activities->list.items[i];
        int used =
            fprintf(terminal->out, "%10s %9s %9s  ", ch_say_time(activity->time.total_ns).text,
                    ch_say_count(activity->time.count).text, say_mean(&activity->time).text);
        ch_terminal_name(terminal, used, activity->name);
        fputc('\n', terminal->out);
    }
}

static struct ch_words say_overhead(const struct ch_report *report)
{
    return ch_say("cudahook's own work: %s%s", ch_say_time(report->overhead_ns).text,
                  report->run->processes.count > 1 ? ", summed over the processes" : "");
}

static void print_problems(const struct ch_keyed *problems, const char *title,
                           const struct ch_terminal *terminal)
{
    if (!problems->list.count)
        return;
    size_t rows = ch_terminal_table(terminal, title, problems->list.count);
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_problem *problem = problems->list.items[i];
        int used = fprintf(terminal->out, "  ");
        ch_terminal_text(terminal, problem->key.kind);
        used += (int)strlen(problem->key.kind);
        if (problem->count)
            used += fprintf(terminal->out, ", %s", ch_say_launches(problem->count).text);
        used += fprintf(terminal->out, ": ");
        if (*problem->key.subject) {
            ch_terminal_name(terminal, used, problem->key.subject);
            fputs("\n    ", terminal->out);
        }
        ch_terminal_text(terminal, problem->key.message);
        fputc('\n', terminal->out);
    }
}

/* Findings are several lines each, and must leave the kernels on the first screen. */
static void print_answers(const struct ch_report *report, const struct ch_terminal *terminal)
{
    struct ch_terminal shorter = *terminal;
    shorter.top = terminal->top == SIZE_MAX ? SIZE_MAX : (terminal->top + 1) / 2;
    ch_report_print_wall(report, terminal);
    ch_report_print_findings(report, &shorter);
}

static void say_why_no_samples(const struct ch_report *report, const struct ch_terminal *terminal)
{
    fputs(report->options.range
              ? "\nPC samples belong to no NVTX range: give --nvtx to `cudahook run --lines` "
                "instead.\n"
              : "\nThe run has no PC samples: record it with `cudahook run --lines`.\n",
          terminal->out);
}

static void print_one_table(const struct ch_report *report, struct ch_text_options options,
                            const struct ch_terminal *terminal)
{
    if (options.by == CH_BY_FUNCTION) {
        print_functions(report, terminal);
        ch_report_print_source(report, CH_SOURCE_FUNCTIONS, terminal);
    } else if (options.by == CH_BY_INSTRUCTION) {
        if (!ch_report_print_source(report, CH_SOURCE_INSTRUCTIONS, terminal) &&
            !report->instructions.kernels.count)
            say_why_no_samples(report, terminal);
        ch_report_print_instructions(&report->instructions, terminal);
    } else if (options.by == CH_BY_LINE) {
        bool has_source = ch_report_print_source(report, CH_SOURCE_LINES, terminal);
        if (!has_source)
            say_why_no_samples(report, terminal);
        print_lines(report, terminal);
        if (!report->lines.list.count && !has_source)
            fputs("\nThe run has no call sites: record it with `cudahook run --call-stacks`.\n",
                  terminal->out);
    } else if (options.by == CH_BY_OP || options.by == CH_BY_MODULE) {
        const struct ch_keyed *groups = options.by == CH_BY_OP ? &report->ops : &report->modules;
        print_named(report, terminal, options.by == CH_BY_OP ? "Operators" : "Modules", groups);
        if (!groups->list.count)
            fputs("\nThe run has no operators or modules: record it with cudahook.profile() in "
                  "Python.\n",
                  terminal->out);
    } else if (options.by == CH_BY_RANGE) {
        print_ranges(report, terminal);
        if (!report->ranges.list.count)
            fputs("\nThe run has no NVTX ranges.\n", terminal->out);
        ch_report_print_range_counters(report, options.shows_all_counters, terminal);
        ch_report_print_legend(report, options.shows_all_counters, terminal);
    } else {
        print_kernels(report, terminal);
        ch_report_print_kernel_counters(report, options.shows_all_counters, terminal);
        ch_report_print_legend(report, options.shows_all_counters, terminal);
    }
}

void ch_report_print(const struct ch_report *report, struct ch_text_options options,
                     const struct ch_terminal *terminal)
{
    print_origin(report, terminal);
    print_totals(report, terminal);
    if (options.by != CH_BY_ALL) {
        print_one_table(report, options, terminal);
        return;
    }
    print_answers(report, terminal);
    if (report->in_ranges) {
        print_ranges(report, terminal);
        ch_report_print_range_counters(report, options.shows_all_counters, terminal);
    }
    print_kernels(report, terminal);
    ch_report_print_source(report, CH_SOURCE_LINES, terminal);
    print_lines(report, terminal);
    print_named(report, terminal, "Operators", &report->ops);
    print_named(report, terminal, "Modules", &report->modules);
    if (!report->in_ranges)
        print_ranges(report, terminal);
    ch_report_print_whole_run(report, options.shows_all_counters, terminal);
    ch_report_print_kernel_counters(report, options.shows_all_counters, terminal);
    if (!report->in_ranges)
        ch_report_print_range_counters(report, options.shows_all_counters, terminal);
    ch_report_print_legend(report, options.shows_all_counters, terminal);
    print_occupancy(report, terminal);
    print_roofline(report, terminal);
    print_transfers(report, terminal);
    print_paging(report, terminal);
    print_activities(&report->calls, "CUDA calls", terminal);
    print_activities(&report->overheads, say_overhead(report).text, terminal);
    ch_report_print_instructions(&report->instructions, terminal);
    print_problems(&report->causes, "Unmeasured launches", terminal);
    print_problems(&report->errors, "Errors", terminal);
}

void ch_report_print_brief(const struct ch_report *report, const struct ch_terminal *terminal)
{
    enum { MOST_COUNTER_LINES = 40 };
    fputs("cudahook: ", terminal->out);
    print_totals(report, terminal);
    print_answers(report, terminal);
    print_kernels(report, terminal);
    ch_report_print_source(report, CH_SOURCE_LINES, terminal);
    if (report->in_ranges)
        ch_report_print_whole_run(report, false, terminal);
    struct ch_terminal shorter = *terminal;
    size_t fitting = MOST_COUNTER_LINES / (ch_report_count_shown_events(report, false) + 1);
    shorter.top = CH_MIN(terminal->top, fitting);
    if (shorter.top) {
        ch_report_print_kernel_counters(report, false, &shorter);
        ch_report_print_legend(report, false, terminal);
    }
    print_transfers(report, terminal);
    print_problems(&report->causes, "Unmeasured launches", terminal);
    print_problems(&report->errors, "Errors", terminal);
    if (report->overheads.list.count)
        fprintf(terminal->out, "\n%s\n", say_overhead(report).text);
}
