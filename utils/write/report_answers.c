#include "write/report_answers.h"

#include "analyse/wording.h"

#include <string.h>

enum { INDENT = 5 };

void ch_terminal_end_with_kernel(const struct ch_terminal *terminal, int used,
                                 const struct ch_report_kernel *kernel)
{
    used += fprintf(terminal->out, "  #%zu ", kernel->number);
    ch_terminal_name(terminal, used, terminal->full_names ? kernel->name : kernel->short_name);
    fputc('\n', terminal->out);
}

void ch_terminal_end_with_range(const struct ch_terminal *terminal, int used,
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

/* Only for our own sentences, which need no escaping. */
static void print_wrapped(const struct ch_terminal *terminal, const char *text)
{
    size_t room = CH_MAX(terminal->columns, 40) - INDENT;
    while (*text) {
        const char *space = strlen(text) > room ? memrchr(text, ' ', room) : NULL;
        int length = (int)(space ? (size_t)(space - text) : strlen(text));
        fprintf(terminal->out, "%*s%.*s\n", INDENT, "", length, text);
        text += length + (space != NULL);
    }
}

static void print_part(const struct ch_terminal *terminal, uint64_t ns, uint64_t whole_ns,
                       const char *indent, const char *words)
{
    fprintf(terminal->out, "%10s %5.1f%%  %s%s\n", ch_say_time(ns).text,
            100 * (double)ns / (double)whole_ns, indent, words);
}

void ch_report_print_wall(const struct ch_report *report, const struct ch_terminal *terminal)
{
    const struct ch_wall *wall = &report->wall;
    uint64_t whole = ch_wall_ns_from(wall, CH_WALL_KERNELS), own = wall->ns[CH_USE_OWN_WORK];
    if (!whole)
        return;
    fprintf(terminal->out, "\nWall time: %s from the GPU's first work to its last%s%s\n",
            ch_say_time(whole).text,
            report->run->processes.count > 1 ? ", summed over the processes" : "",
            own ? ch_say(", without %s of cudahook's", ch_say_time(own).text).text : "");
    for (int part = 0; part < CH_WALL_PART_COUNT; part++) {
        uint64_t ns = ch_wall_part_ns(wall, part), idle = ch_wall_ns_from(wall, CH_WALL_LAUNCHING);
        if (part == CH_WALL_LAUNCHING && ch_wall_is_disturbed(wall)) {
            print_part(terminal, idle, whole, "",
                       wall->lacks_work ? "the GPU was idle, or did work that was not traced"
                                        : "the GPU was idle, in part because of cudahook");
            return;
        }
        if (part == CH_WALL_LAUNCHING)
            print_part(terminal, idle, whole, "",
                       idle > whole / 100 ? "the GPU was idle, while the host was"
                                          : "the GPU was idle");
        if (ns > whole / 1000 && (part < CH_WALL_LAUNCHING || idle > whole / 100))
            print_part(terminal, ns, whole, part < CH_WALL_LAUNCHING ? "" : "  ",
                       ch_wall_part_words(part));
    }
}

static void print_others(const struct ch_terminal *terminal, const struct ch_conclusion *conclusion)
{
    enum { MOST_NUMBERS = 6 };
    size_t others = conclusion->findings.count - 1;
    int used =
        fprintf(terminal->out, "%*sWith %s more like it (", INDENT, "", ch_say_count(others).text);
    for (size_t i = 1; i <= CH_MIN(others, MOST_NUMBERS); i++)
        used += fprintf(terminal->out, "%s#%zu", i > 1 ? " " : "",
                        conclusion->findings.items[i]->key.kernel->number);
    used += fprintf(terminal->out, "%s), of the function ", others > MOST_NUMBERS ? " ..." : "");
    ch_terminal_name(terminal, used, conclusion->key.function->name);
    fputc('\n', terminal->out);
}

static void print_finding(const struct ch_report *report, const struct ch_terminal *terminal,
                          size_t index)
{
    const struct ch_conclusion *conclusion = report->conclusions.list.items[index];
    const struct ch_finding *finding = conclusion->findings.items[0];
    const struct ch_report_kernel *kernel = finding->key.kernel;
    double share = ch_stake_share(report, conclusion->stake_ns, kernel);
    int used = fprintf(terminal->out, "%3zu. %s (at most %s%s, %.1f%%)", index + 1, finding->title,
                       conclusion->is_estimate ? "~" : "",
                       ch_say_time(round(conclusion->stake_ns)).text, 100 * share);
    if (kernel)
        ch_terminal_end_with_kernel(terminal, used, kernel);
    else
        fputc('\n', terminal->out);
    if (conclusion->findings.count > 1)
        print_others(terminal, conclusion);
    print_wrapped(terminal, finding->evidence);
    print_wrapped(terminal, finding->advice);
    if (finding->line) {
        used =
            fprintf(terminal->out, "%*s%s ", INDENT, "", kernel ? "Launched from" : "Mostly from");
        ch_terminal_place(terminal, used, finding->line->name);
        fputc('\n', terminal->out);
    }
}

void ch_report_print_findings(const struct ch_report *report, const struct ch_terminal *terminal)
{
    size_t count = report->conclusions.list.count;
    const char *title =
        ch_wall_is_disturbed(&report->wall)
            ? "Findings, by the time at stake and its share of the time in kernels and copies"
            : "Findings, by the time at stake and its share of the wall time";
    size_t rows = count ? ch_terminal_table(terminal, title, count) : 0;
    for (size_t i = 0; i < rows; i++)
        print_finding(report, terminal, i);
    for (size_t i = 0; i < report->next_steps.count; i++) {
        fprintf(terminal->out, "%s%s\n%*s", i ? "" : "\n", report->next_steps.items[i].why, INDENT,
                "");
        ch_terminal_text(terminal, report->next_steps.items[i].command);
        fputc('\n', terminal->out);
    }
}
