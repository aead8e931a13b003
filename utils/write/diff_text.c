#include "analyse/signals.h"
#include "analyse/wording.h"
#include "write/diff.h"

#include <string.h>

enum { COUNTERS_A_ROW = 6 };

static void print_runs(const struct ch_diff *diff, const struct ch_terminal *terminal)
{
    for (int side = 0; side < 2; side++) {
        int used = fprintf(terminal->out, "%c: ", 'A' + side);
        ch_terminal_name(terminal, used, ch_run_main_process(diff->reports[side]->run)->command);
        fputc('\n', terminal->out);
    }
    for (size_t i = 0; i < diff->warnings.count; i++) {
        fputs("! ", terminal->out);
        ch_terminal_text(terminal, diff->warnings.items[i]);
        fputc('\n', terminal->out);
    }
}

static struct ch_words say_time_of(const struct ch_change *change, int side)
{
    return ch_say_time(change->ns[side] ? (double)change->ns[side] : NAN);
}

static struct ch_words say_percent(const char *sign, double percent)
{
    if (fabs(percent) < 0.05)
        return ch_say("0.0%%");
    return isfinite(percent) ? ch_say("%s%.1f%%", percent < 0 ? "" : sign, percent) : ch_say("-");
}

static struct ch_words say_counts(const struct ch_change *change)
{
    if (change->counts[0] == change->counts[1])
        return ch_say_count(change->counts[0]);
    return ch_say("%s -> %s", ch_say_count(change->counts[0]).text,
                  ch_say_count(change->counts[1]).text);
}

/* A rate may rest on other launches than the time does, so a small change could contradict it. */
static void print_rate(const struct ch_terminal *terminal, const char *name, const char *unit,
                       const double *rates, const double *percents, const struct ch_change *change)
{
    struct ch_words words[2];
    for (int side = 0; side < 2; side++)
        words[side] =
            ch_say("%s%s", ch_tally_is_estimated(&change->kernels[side]->tally) ? "~" : "",
                   ch_say_scaled(rates[side], unit).text);
    if (isfinite(rates[0] + rates[1] + percents[0] + percents[1]) &&
        fmax(percents[0], percents[1]) >= 1 && fabs(rates[1] - rates[0]) >= rates[0] / 10)
        fprintf(terminal->out, "%31s -> %-15s %s, %.0f%% -> %.0f%% of its peak\n", words[0].text,
                words[1].text, name, percents[0], percents[1]);
}

static void print_rates(const struct ch_diff *diff, const struct ch_change *change,
                        const struct ch_terminal *terminal)
{
    if (change->verdict != CH_VERDICT_FASTER && change->verdict != CH_VERDICT_SLOWER)
        return;
    struct ch_signals a = ch_signals_of_kernel(diff->reports[0], change->kernels[0]);
    struct ch_signals b = ch_signals_of_kernel(diff->reports[1], change->kernels[1]);
    print_rate(terminal, "DRAM", "B/s", (double[]){a.dram_rate, b.dram_rate},
               (double[]){a.dram, b.dram}, change);
    print_rate(terminal, "compute", "flop/s", (double[]){a.flop_rate, b.flop_rate},
               (double[]){a.compute, b.compute}, change);
}

static void print_counters(const struct ch_change *change, const struct ch_terminal *terminal)
{
    size_t count = change->counters.count;
    size_t shown = terminal->top == SIZE_MAX ? count : CH_MIN(count, COUNTERS_A_ROW);
    for (size_t i = 0; i < shown; i++) {
        const struct ch_counter_change *counter = &change->counters.items[i];
        fprintf(terminal->out, "%31s -> %-15s ", ch_say_number(counter->values[0]).text,
                ch_say_number(counter->values[1]).text);
        ch_terminal_text(terminal, counter->event->name);
        fputs(counter->event->flags & CH_EVENT_RATIO ? "\n" : " a launch\n", terminal->out);
    }
    if (shown < count)
        fprintf(terminal->out, "%51sand %zu more, with --top 0\n", "", count - shown);
}

static void print_changes(const struct ch_diff *diff, const char *title,
                          const struct ch_change *changes, size_t count,
                          const struct ch_terminal *terminal)
{
    if (!count)
        return;
    size_t rows = ch_terminal_table(terminal, title, count);
    fprintf(terminal->out, "%10s %9s %9s %7s %15s\n", "A", "B", "change", "spread", "count");
    for (const struct ch_change *change = changes; change < changes + rows; change++) {
        bool is_paired = change->ns[0] && change->ns[1];
        int used = fprintf(
            terminal->out, "%10s %9s %9s %7s %15s  %-13s  ", say_time_of(change, 0).text,
            say_time_of(change, 1).text, say_percent("+", ch_change_percent(change)).text,
            say_percent("", is_paired ? 100 * change->spread_ns / (double)change->ns[0] : NAN).text,
            say_counts(change).text, ch_verdict_words(change->verdict));
        if (*change->domain) {
            ch_terminal_name(terminal, used, change->domain);
            used += (int)strlen(change->domain) + fprintf(terminal->out, "@");
        }
        ch_terminal_name(terminal, used, change->name);
        fputc('\n', terminal->out);
        if (change->kernels[0] && change->kernels[1])
            print_rates(diff, change, terminal);
        /* A range's counters would mostly repeat those of its kernels. */
        if (change->kernels[0] || diff->reports[0]->in_ranges || diff->reports[1]->in_ranges)
            print_counters(change, terminal);
    }
}

static void print_wall(const struct ch_diff *diff, const struct ch_terminal *terminal)
{
    const struct ch_wall *a = &diff->reports[0]->wall, *b = &diff->reports[1]->wall;
    if (ch_wall_is_disturbed(a) || ch_wall_is_disturbed(b))
        return;
    fprintf(terminal->out, "Wall time: %s -> %s, with the GPU idle for %s -> %s\n",
            ch_say_time(ch_wall_ns_from(a, CH_WALL_KERNELS)).text,
            ch_say_time(ch_wall_ns_from(b, CH_WALL_KERNELS)).text,
            ch_say_time(ch_wall_ns_from(a, CH_WALL_LAUNCHING)).text,
            ch_say_time(ch_wall_ns_from(b, CH_WALL_LAUNCHING)).text);
}

static bool came_or_went(const struct ch_finding_change *change)
{
    return !change->findings[0] || !change->findings[1];
}

static void print_findings(const struct ch_diff *diff, const struct ch_terminal *terminal)
{
    size_t count = 0;
    for (size_t i = 0; i < diff->findings.count; i++)
        count += came_or_went(&diff->findings.items[i]);
    size_t rows = count ? ch_terminal_table(terminal, "Findings that came or went", count) : 0;
    for (const struct ch_finding_change *change = diff->findings.items; rows; change++) {
        if (!came_or_went(change))
            continue;
        const struct ch_finding *finding = change->findings[change->findings[1] != NULL];
        int used = fprintf(terminal->out, "  %-5s %s", change->findings[1] ? "new" : "gone",
                           finding->title);
        if (finding->key.kernel)
            ch_terminal_name(terminal, used + fprintf(terminal->out, ": "),
                             finding->key.kernel->short_name);
        fputc('\n', terminal->out);
        rows--;
    }
    if (count < diff->findings.count)
        fprintf(terminal->out, "%sFindings in both runs: %zu\n", count ? "" : "\n",
                diff->findings.count - count);
}

void ch_diff_print(const struct ch_diff *diff, const struct ch_terminal *terminal)
{
    print_runs(diff, terminal);
    print_wall(diff, terminal);
    const uint64_t *copies = diff->totals[CH_TOTAL_COPIES].counts;
    print_changes(diff, "GPU time", diff->totals, copies[0] || copies[1] ? CH_TOTAL_COUNT : 1,
                  terminal);
    print_findings(diff, terminal);
    print_changes(diff, "Kernels", diff->kernels.items, diff->kernels.count, terminal);
    print_changes(diff, "NVTX ranges", diff->ranges.items, diff->ranges.count, terminal);
}
