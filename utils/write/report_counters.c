#include "write/report_counters.h"

#include "analyse/roofline_events.h"
#include "analyse/signals.h"
#include "write/report_answers.h"

enum { SHORT_LIST = 8 };

static bool is_shown(const struct ch_report *report, bool all, size_t event)
{
    return all || report->in_ranges || report->run->events.count <= SHORT_LIST ||
           !ch_signals_include(report, event);
}

size_t ch_report_count_shown_events(const struct ch_report *report, bool all)
{
    size_t count = 0;
    for (size_t i = 0; i < report->run->events.count; i++)
        count += is_shown(report, all, i);
    return count;
}

static struct ch_words say_value(const struct ch_stat *stat, bool is_ratio)
{
    if (ch_stat_kind(stat, is_ratio) == CH_STAT_RANGE)
        return ch_say("%s to %s", ch_say_number(stat->min).text, ch_say_number(stat->max).text);
    return ch_say_number(ch_stat_value(stat, is_ratio));
}

static struct ch_words say_coverage(const struct ch_stat *stat)
{
    return ch_say("counted in %s of %s",
                  ch_say_number(round(10 * ((double)stat->count - stat->uncounted)) / 10).text,
                  ch_say_launches(stat->count).text);
}

static struct ch_words say_spread(const struct ch_stat *stat, bool is_ratio)
{
    if (ch_stat_is_estimate(stat) && !ch_stat_has_spread(stat))
        return ch_say(" (%s; spread not known)", say_coverage(stat).text);
    if (stat->is_of_ranges)
        return ch_say("%s", "");
    if (ch_stat_is_estimate(stat) && stat->min == stat->max)
        return ch_say(" (%s; no spread seen)", say_coverage(stat).text);
    if (ch_stat_is_estimate(stat))
        return ch_say(" (%s; %s to %s a launch)", say_coverage(stat).text,
                      ch_say_number(stat->min).text, ch_say_number(stat->max).text);
    if (ch_stat_kind(stat, is_ratio) == CH_STAT_RANGE)
        return ch_say(" (the least and the greatest launch)");
    if (stat->min != stat->max)
        return ch_say(" (%s to %s a launch%s)", ch_say_number(stat->min).text,
                      ch_say_number(stat->max).text, stat->whole_graphs ? " or whole graph" : "");
    if (stat->count > 1 && !stat->whole_graphs)
        return ch_say(" (%s in each launch)", ch_say_number(stat->min).text);
    return ch_say("%s", "");
}

static struct ch_words say_basis(const struct ch_estimate *estimate, bool is_ratio)
{
    struct ch_words coverage = say_coverage(&estimate->stat);
    if (isnan(estimate->low))
        return ch_say(" (%s; spread not known)", coverage.text);
    if (estimate->low == estimate->high)
        return ch_say(" (%s; no spread seen)", coverage.text);
    if (is_ratio)
        return say_spread(&estimate->stat, is_ratio);
    return ch_say(" (%s; %s to %s)", coverage.text, ch_say_number(estimate->low).text,
                  ch_say_number(estimate->high).text);
}

static struct ch_words say_marked(const struct ch_stat *stat, bool is_ratio, uint64_t launches)
{
    return ch_say("%s%s%c", ch_stat_is_estimate(stat) ? "~" : "", say_value(stat, is_ratio).text,
                  stat->count && stat->count < launches ? '*' : ' ');
}

/* What was counted, and then the estimate if the tally has any. */
static void print_counter(const struct ch_report *report, const struct ch_terminal *terminal,
                          const struct ch_tally *tally, size_t index)
{
    const struct ch_run_event *event = &report->run->events.items[index];
    const struct ch_stat *stat = ch_tally_stat(tally, index);
    const struct ch_estimate *estimate = ch_tally_estimate(tally, index);
    bool is_ratio = ch_report_is_ratio(report, index);
    fprintf(terminal->out, "%23s ", say_marked(stat, is_ratio, tally->launches).text);
    if (tally->estimates)
        fprintf(terminal->out, "%19s ",
                estimate ? say_marked(&estimate->stat, is_ratio, tally->launches).text : "");
    ch_terminal_text(terminal, event->name);
    if (*event->unit) {
        fputs(", ", terminal->out);
        ch_terminal_text(terminal, event->unit);
    }
    fputs(estimate ? say_basis(estimate, is_ratio).text : say_spread(stat, is_ratio).text,
          terminal->out);
    if (!estimate && stat->count && stat->count < tally->launches && stat->count != tally->measured)
        fprintf(terminal->out, " over %s", ch_say_launches(stat->count).text);
    fputc('\n', terminal->out);
}

/* How much the times differ hints at how far an estimate can be trusted. */
static int print_coverage(const struct ch_terminal *terminal, const struct ch_tally *tally)
{
    int used = fprintf(terminal->out, "  ");
    if (tally->measured != tally->launches)
        used += fprintf(terminal->out, "%s of ", ch_say_count(tally->measured).text);
    used += fprintf(terminal->out, "%s", ch_say_launches(tally->launches).text);
    if (tally->time.count > 1 && ch_tally_is_estimated(tally))
        used += fprintf(terminal->out, " (%s to %s each)", ch_say_time(tally->time.min_ns).text,
                        ch_say_time(tally->time.max_ns).text);
    return used + fprintf(terminal->out, " of");
}

static void print_counters(const struct ch_report *report, bool all,
                           const struct ch_terminal *terminal, const struct ch_tally *tally)
{
    for (size_t i = 0; i < report->run->events.count; i++)
        if (is_shown(report, all, i))
            print_counter(report, terminal, tally, i);
}

/* Of the events that are otherwise hidden, it has the operations and bytes. */
void ch_report_print_whole_run(const struct ch_report *report, bool all,
                               const struct ch_terminal *terminal)
{
    const struct ch_tally *total = &report->total;
    if (!report->has_estimates && !(report->in_ranges && total->measured))
        return;
    fprintf(terminal->out, "\nCounters of %s\n",
            ch_report_is_filtered(report) ? "these launches" : "the whole run");
    if (total->estimates)
        fprintf(terminal->out, "%22s %19s\n", "counted", "estimate");
    for (size_t i = 0; i < report->run->events.count; i++)
        if (is_shown(report, all, i) ||
            (ch_roofline_reads_event(report->run->events.items[i].name) &&
             ch_tally_stat(total, i)->sum > 0))
            print_counter(report, terminal, total, i);
}

static bool has_values(const struct ch_tally *tally)
{
    return tally->measured || tally->estimates;
}

void ch_report_print_kernel_counters(const struct ch_report *report, bool all,
                                     const struct ch_terminal *terminal)
{
    if (!ch_report_count_shown_events(report, all))
        return;
    size_t count = 0;
    for (size_t i = 0; i < report->kernels.list.count; i++)
        count += ((struct ch_report_kernel *)report->kernels.list.items[i])->tally.measured > 0;
    size_t rows = count ? ch_terminal_table(terminal, "Counters by kernel", count) : 0;
    for (size_t i = 0; rows; i++) {
        const struct ch_report_kernel *kernel = report->kernels.list.items[i];
        if (!kernel->tally.measured)
            continue;
        ch_terminal_end_with_kernel(terminal, print_coverage(terminal, &kernel->tally), kernel);
        print_counters(report, all, terminal, &kernel->tally);
        rows--;
    }
}

void ch_report_print_range_counters(const struct ch_report *report, bool all,
                                    const struct ch_terminal *terminal)
{
    if (!ch_report_count_shown_events(report, all))
        return;
    size_t count = 0;
    for (size_t i = 0; i < report->ranges.list.count; i++)
        count += has_values(&((struct ch_report_range *)report->ranges.list.items[i])->tally);
    size_t rows = count ? ch_terminal_table(terminal, "Counters by NVTX range", count) : 0;
    for (size_t i = 0; rows; i++) {
        const struct ch_report_range *range = report->ranges.list.items[i];
        if (!has_values(&range->tally))
            continue;
        ch_terminal_end_with_range(terminal, print_coverage(terminal, &range->tally), range);
        print_counters(report, all, terminal, &range->tally);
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

void ch_report_print_legend(const struct ch_report *report, bool all,
                            const struct ch_terminal *terminal)
{
    bool has_gap = report->total.time.count && report->total.time.count < report->total.launches;
    for (size_t i = 0; i < report->run->events.count; i++) {
        const struct ch_stat *stat = ch_tally_stat(&report->total, i);
        has_gap |= is_shown(report, all, i) && stat->count && stat->count < report->total.launches;
    }
    size_t shown = ch_report_count_shown_events(report, all),
           hidden = report->run->events.count - shown;
    if (has_gap || (report->has_estimates && report->total.measured < report->total.launches) ||
        (shown && has_partly_measured_kernel(report)))
        fputs("  * covers only some of the launches\n", terminal->out);
    if (hidden && report->total.measured)
        fprintf(terminal->out,
                "  `cudahook report --counters` has the raw values of %zu%s events.\n", hidden,
                shown ? " more" : "");
}
