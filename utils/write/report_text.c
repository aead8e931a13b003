/* The report in a terminal. Names come last in each row, since they can be of any length. */
#include "analyse/wording.h"
#include "write/report.h"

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
        ch_terminal_name(terminal, 0, report->run->processes.items[0].command);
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

static void end_with_kernel(const struct ch_terminal *terminal, int used,
                            const struct ch_report_kernel *kernel)
{
    used += fprintf(terminal->out, "  #%zu ", kernel->number);
    ch_terminal_name(terminal, used, kernel->name);
    fputc('\n', terminal->out);
}

static void end_with_range(const struct ch_terminal *terminal, int used,
                           const struct ch_report_range *range)
{
    used += fprintf(terminal->out, "  ");
    if (*range->key.domain) {
        ch_terminal_name(terminal, used, range->key.domain);
        used += (int)strlen(range->key.domain) + fprintf(terminal->out, "@");
    }
    ch_terminal_name(terminal, used, range->key.name);
    fputs(range->unfinished ? " (left open)\n" : "\n", terminal->out);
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

static void print_kernels(const struct ch_report *report, const struct ch_terminal *terminal)
{
    if (!report->kernels.list.count)
        return;
    size_t rows = ch_terminal_table(terminal, "Kernels", report->kernels.list.count);
    fprintf(terminal->out, "%10s %6s %9s %8s %8s %8s\n", "GPU time", "share", "launches", "mean",
            "least", "most");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_kernel *kernel = report->kernels.list.items[i];
        const struct ch_tally *tally = &kernel->tally;
        int used = fprintf(terminal->out, "%10s %6s %9s %8s %8s %8s", say_gpu_time(tally).text,
                           say_share(report, tally).text, ch_say_count(tally->launches).text,
                           say_mean(&tally->time).text,
                           say_known_time(&tally->time, tally->time.min_ns).text,
                           say_known_time(&tally->time, tally->time.max_ns).text);
        end_with_kernel(terminal, used, kernel);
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
    fprintf(terminal->out, "%10s %6s %9s %8s %8s %9s%s\n", "GPU time", "share", "launches",
            "copied", "opened", "host time", report->overhead_ns ? " + cudahook" : "");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_report_range *range = report->ranges.list.items[i];
        int used =
            fprintf(terminal->out, "%10s %6s %9s %8s %8s %9s", say_gpu_time(&range->tally).text,
                    say_share(report, &range->tally).text, ch_say_count(range->tally.launches).text,
                    ch_say_scaled(range->copies ? (double)range->copied_bytes : NAN, "B").text,
                    ch_say_count(range->host.count).text,
                    say_known_time(&range->host, range->net_host.total_ns).text);
        if (report->overhead_ns)
            used += fprintf(terminal->out, " %10s", say_own_time(range).text);
        end_with_range(terminal, used, range);
    }
}

static struct ch_words say_value(const struct ch_stat *stat, bool is_ratio)
{
    if (ch_stat_kind(stat, is_ratio) == CH_STAT_RANGE)
        return ch_say("%s to %s", ch_say_number(stat->min).text, ch_say_number(stat->max).text);
    return ch_say_number(ch_stat_value(stat, is_ratio));
}

static struct ch_words say_spread(const struct ch_stat *stat, bool is_ratio)
{
    if (ch_stat_kind(stat, is_ratio) == CH_STAT_RANGE)
        return ch_say(" (the least and the greatest launch)");
    if (stat->min != stat->max)
        return ch_say(" (%s to %s a launch%s)", ch_say_number(stat->min).text,
                      ch_say_number(stat->max).text, stat->whole_graphs ? " or whole graph" : "");
    if (stat->count > 1 && !stat->whole_graphs)
        return ch_say(" (%s in each launch)", ch_say_number(stat->min).text);
    return ch_say("%s", "");
}

static void print_counter(const struct ch_report *report, const struct ch_terminal *terminal,
                          const struct ch_tally *tally, size_t index)
{
    const struct ch_run_event *event = &report->run->events.items[index];
    const struct ch_stat *stat = ch_tally_stat(tally, index);
    bool is_partial = stat->count && stat->count < tally->launches;
    fprintf(terminal->out, "%22s%c ", say_value(stat, ch_report_is_ratio(report, index)).text,
            is_partial ? '*' : ' ');
    ch_terminal_text(terminal, event->name);
    if (*event->unit) {
        fputs(", ", terminal->out);
        ch_terminal_text(terminal, event->unit);
    }
    fputs(say_spread(stat, ch_report_is_ratio(report, index)).text, terminal->out);
    if (is_partial && stat->count != tally->measured)
        fprintf(terminal->out, " over %s", ch_say_launches(stat->count).text);
    fputc('\n', terminal->out);
}

static int print_coverage(const struct ch_terminal *terminal, const struct ch_tally *tally)
{
    if (tally->measured == tally->launches)
        return fprintf(terminal->out, "  %s of", ch_say_launches(tally->launches).text);
    return fprintf(terminal->out, "  %s of %s of", ch_say_count(tally->measured).text,
                   ch_say_launches(tally->launches).text);
}

static void print_counters(const struct ch_report *report, const struct ch_terminal *terminal,
                           const struct ch_tally *tally)
{
    for (size_t i = 0; i < report->run->events.count; i++)
        print_counter(report, terminal, tally, i);
}

static void print_kernel_counters(const struct ch_report *report,
                                  const struct ch_terminal *terminal)
{
    size_t count = 0;
    for (size_t i = 0; i < report->kernels.list.count; i++)
        count += ((struct ch_report_kernel *)report->kernels.list.items[i])->tally.measured > 0;
    size_t rows = count ? ch_terminal_table(terminal, "Counters by kernel", count) : 0;
    for (size_t i = 0; rows; i++) {
        const struct ch_report_kernel *kernel = report->kernels.list.items[i];
        if (!kernel->tally.measured)
            continue;
        end_with_kernel(terminal, print_coverage(terminal, &kernel->tally), kernel);
        print_counters(report, terminal, &kernel->tally);
        rows--;
    }
}

static void print_range_counters(const struct ch_report *report, const struct ch_terminal *terminal)
{
    size_t count = 0;
    for (size_t i = 0; i < report->ranges.list.count; i++)
        count += ((struct ch_report_range *)report->ranges.list.items[i])->tally.measured > 0;
    size_t rows = count ? ch_terminal_table(terminal, "Counters by NVTX range", count) : 0;
    for (size_t i = 0; rows; i++) {
        const struct ch_report_range *range = report->ranges.list.items[i];
        if (!range->tally.measured)
            continue;
        end_with_range(terminal, print_coverage(terminal, &range->tally), range);
        print_counters(report, terminal, &range->tally);
        rows--;
    }
}

/* The total can be whole even so, if the other launches were in whole graphs. */
static bool has_partly_measured_kernel(const struct ch_report *report)
{
    for (size_t i = 0; i < report->kernels.list.count; i++) {
        const struct ch_report_kernel *kernel = report->kernels.list.items[i];
        if (kernel->tally.measured && kernel->tally.measured < kernel->tally.launches)
            return true;
    }
    return false;
}

static void print_legend(const struct ch_report *report, const struct ch_terminal *terminal)
{
    bool has_gap = report->total.time.count && report->total.time.count < report->total.launches;
    for (size_t i = 0; i < report->run->events.count; i++) {
        const struct ch_stat *stat = ch_tally_stat(&report->total, i);
        has_gap |= stat->count && stat->count < report->total.launches;
    }
    if (has_gap || has_partly_measured_kernel(report))
        fputs("  * covers only some of the launches\n", terminal->out);
}

static struct ch_words say_achieved(const struct ch_report_class *class)
{
    const struct ch_stat *stat = &class->achieved;
    enum ch_stat_kind kind = ch_stat_kind(stat, true);
    const char *mark = stat->count < class->launches ? "*" : "";
    if (kind == CH_STAT_NONE)
        return ch_say("-");
    if (kind == CH_STAT_RANGE)
        return ch_say("%.0f-%.0f%%%s", stat->min, stat->max, mark);
    return ch_say("%.1f%%%s", ch_stat_value(stat, true), mark);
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
        end_with_kernel(terminal, used, class->key.kernel);
        struct ch_words verdict = ch_say_verdict(class);
        if (*verdict.text)
            fprintf(terminal->out, "%17s^ %s\n", "", verdict.text);
    }
}

static int print_point(const struct ch_terminal *terminal, const struct ch_roofline_place *place)
{
    if (!place->has_point)
        return fprintf(terminal->out, "  %-11s %13s %9s", place->lacks_flops ? "tensor" : "-",
                       place->lacks_flops ? "not measured" : "-", "-");
    const char *unit = place->precision == CH_TENSOR_INT8 ? "op/s" : "flop/s";
    return fprintf(terminal->out, "  %-11s %13s %9s", ch_precision_word(place->precision),
                   ch_say_scaled(place->flops_per_second, unit).text,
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
        int used = print_point(terminal, &place);
        used += fprintf(terminal->out, " %10s %10s %8s  %-7s",
                        ch_say_scaled(place.dram_bytes_per_second, "B/s").text,
                        ch_say_scaled(place.l2_bytes_per_second, "B/s").text,
                        isnan(place.share) ? "-" : ch_say("%.1f%%", 100 * place.share).text,
                        place.bound ? place.bound : "-");
        end_with_kernel(terminal, used, item->key.kernel);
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

void ch_report_print(const struct ch_report *report, const struct ch_terminal *terminal)
{
    print_origin(report, terminal);
    print_totals(report, terminal);
    print_kernels(report, terminal);
    print_ranges(report, terminal);
    print_kernel_counters(report, terminal);
    print_range_counters(report, terminal);
    print_legend(report, terminal);
    print_occupancy(report, terminal);
    print_roofline(report, terminal);
    print_transfers(report, terminal);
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
    print_kernels(report, terminal);
    struct ch_terminal shorter = *terminal;
    size_t fitting = MOST_COUNTER_LINES / (report->run->events.count + 1);
    shorter.top = CH_MIN(terminal->top, fitting);
    if (shorter.top) {
        print_kernel_counters(report, &shorter);
        print_legend(report, terminal);
    }
    print_transfers(report, terminal);
    print_problems(&report->causes, "Unmeasured launches", terminal);
    print_problems(&report->errors, "Errors", terminal);
    if (report->overheads.list.count)
        fprintf(terminal->out, "\n%s\n", say_overhead(report).text);
}
