#include "analyse/names.h"
#include "analyse/wording.h"
#include "write/source.h"

#include <string.h>

enum { STALLS_SHOWN = 2, STALL_COLUMNS = 42, LEAST_PERCENT = 10 };

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100 * (double)part / (double)whole : 0;
}

/* The reason of that rank, if it is worth showing, or SIZE_MAX. */
static size_t main_stall(const struct ch_source *source, const struct ch_spot *spot, size_t rank)
{
    size_t reason = rank < STALLS_SHOWN ? ch_spot_stall(source, spot, rank) : SIZE_MAX;
    bool is_minor =
        rank && reason != SIZE_MAX && percent(spot->stalls[reason], spot->samples) < LEAST_PERCENT;
    return is_minor ? SIZE_MAX : reason;
}

static int print_stalls(const struct ch_source *source, const struct ch_spot *spot,
                        const struct ch_terminal *terminal)
{
    int used = 0;
    for (size_t rank = 0, reason; (reason = main_stall(source, spot, rank)) != SIZE_MAX; rank++) {
        used += fprintf(terminal->out, "%s%3.0f%% ", rank ? "," : " ",
                        percent(spot->stalls[reason], spot->samples));
        ch_terminal_text(terminal, source->reasons.items[reason].name);
        used += (int)strlen(source->reasons.items[reason].name);
    }
    return used + fprintf(terminal->out, "%*s  ", CH_MAX(0, STALL_COLUMNS - used), "");
}

static int print_place(const struct ch_terminal *terminal, struct ch_source_place place)
{
    const char *slash = terminal->full_names ? NULL : strrchr(place.file->path, '/');
    const char *name = slash ? slash + 1 : place.file->path;
    ch_terminal_text(terminal, name);
    return (int)strlen(name) +
           (place.line ? fprintf(terminal->out, ":%llu", (unsigned long long)place.line) : 0);
}

static void end_with_function(const struct ch_report *report, const struct ch_terminal *terminal,
                              int used, const struct ch_spot *spot)
{
    const struct ch_report_kernel *kernel = ch_spot_kernel(report, spot);
    char *made = kernel || terminal->full_names ? NULL : ch_name_short(spot->key.function);
    const char *name = kernel && !terminal->full_names ? kernel->short_name
                       : made                          ? made
                                                       : spot->key.function;
    if (kernel)
        used += fprintf(terminal->out, "#%zu ", kernel->number);
    ch_terminal_name(terminal, used, name);
    fputc('\n', terminal->out);
    free(made);
}

static void print_text(const struct ch_terminal *terminal, int used, const char *text)
{
    if (text)
        ch_terminal_name(terminal, used + fprintf(terminal->out, "| "), text + strspn(text, " \t"));
    fputc('\n', terminal->out);
}

static bool waits_for_another_line(const struct ch_spot *spot)
{
    return spot->load.file && percent(spot->load_samples, spot->samples) >= LEAST_PERCENT &&
           memcmp(&spot->load, &spot->key.place, sizeof spot->load) != 0;
}

/* What a row has below its figures. */
static void print_code(const struct ch_terminal *terminal, const struct ch_spot *spot)
{
    enum { INDENT = 30 };
    const char *text = spot->text ? spot->text : ch_source_place_text(spot->key.place);
    if (text)
        print_text(terminal, fprintf(terminal->out, "%*s", INDENT, ""), text);
    if (!waits_for_another_line(spot))
        return;
    int used = fprintf(terminal->out, "%*swaits for the load at ", INDENT, "");
    used += print_place(terminal, spot->load);
    text = ch_source_place_text(spot->load);
    print_text(terminal, used + fprintf(terminal->out, "%s", text ? " " : ""), text);
}

static void end_row(const struct ch_report *report, const struct ch_terminal *terminal, int used,
                    const struct ch_spot *spot)
{
    if (spot->has_pc)
        used += fprintf(terminal->out, "PC %04llx ", (unsigned long long)spot->key.pc);
    if (spot->key.place.file) {
        used += print_place(terminal, spot->key.place);
        used += fprintf(terminal->out, " ");
    }
    if (spot->function)
        used += fprintf(terminal->out, "in ");
    end_with_function(report, terminal, used, spot);
    print_code(terminal, spot);
}

static struct ch_words say_third_figure(const struct ch_spot *spot)
{
    if (spot->function)
        return ch_say("%.1f%%", percent(spot->samples, spot->function->samples));
    if (spot->sampled_launches < spot->launches)
        return ch_say("%s/%s", ch_say_count(spot->sampled_launches).text,
                      ch_say_count(spot->launches).text);
    return spot->launches ? ch_say_count(spot->launches) : ch_say("-");
}

static void print_legend(const struct ch_source *source, struct ch_spot *const *spots, size_t rows,
                         const struct ch_terminal *terminal)
{
    for (size_t reason = 0; reason < source->reasons.count; reason++) {
        const struct ch_stall_reason *known = &source->reasons.items[reason];
        bool leads_a_row = false;
        for (size_t i = 0; i < rows && !leads_a_row; i++)
            leads_a_row = main_stall(source, spots[i], 0) == reason;
        if (leads_a_row && known->waits_for)
            fprintf(terminal->out, "  %s: a warp waits for %s. What helps: %s.\n", known->name,
                    known->waits_for, known->remedy);
    }
}

static void print_samples(const struct ch_report *report, enum ch_source_level level,
                          const struct ch_terminal *terminal)
{
    static const char *const titles[] = {[CH_SOURCE_FUNCTIONS] = "PC samples by function",
                                         [CH_SOURCE_LINES] = "PC samples by source line",
                                         [CH_SOURCE_INSTRUCTIONS] = "PC samples by instruction"};
    const struct ch_source *source = &report->source;
    struct ch_spot *const *spots = (struct ch_spot *const *)source->spots[level].list.items;
    size_t rows = 0;
    while (rows < source->spots[level].list.count && spots[rows]->samples)
        rows++;
    rows = ch_terminal_table(terminal, titles[level], rows);
    if (rows)
        fprintf(terminal->out, "%10s %6s %10s  %s\n", "samples", "share",
                level == CH_SOURCE_FUNCTIONS ? "launches" : "of kernel", "main stalls");
    for (size_t i = 0; i < rows; i++) {
        int used =
            fprintf(terminal->out, "%10s %5.1f%% %10s", ch_say_count(spots[i]->samples).text,
                    percent(spots[i]->samples, source->samples), say_third_figure(spots[i]).text);
        used += print_stalls(source, spots[i], terminal);
        end_row(report, terminal, used, spots[i]);
    }
    print_legend(source, spots, rows, terminal);
}

static int compare_executions(const void *left, const void *right)
{
    uint64_t a = (*(const struct ch_spot *const *)left)->executed,
             b = (*(const struct ch_spot *const *)right)->executed;
    return (a < b) - (a > b);
}

static void print_executions(const struct ch_report *report, const struct ch_terminal *terminal)
{
    const struct ch_keyed *all = &report->source.spots[CH_SOURCE_LINES];
    const struct ch_spot **lines = calloc(all->list.count, sizeof *lines);
    if (!lines) {
        fputs("\nInstructions executed by source line: out of memory\n", terminal->out);
        return;
    }
    size_t rows = 0;
    for (size_t i = 0; i < all->list.count; i++)
        if (((const struct ch_spot *)all->list.items[i])->executed)
            lines[rows++] = all->list.items[i];
    qsort(lines, rows, sizeof *lines, compare_executions);
    rows = ch_terminal_table(terminal, "Warp instructions executed, by source line", rows);
    fprintf(terminal->out, "%15s %10s %6s %12s %7s\n", "executed", "of kernel", "lanes", "sectors",
            "excess");
    for (size_t i = 0; i < rows; i++) {
        const struct ch_spot *line = lines[i];
        int used = fprintf(
            terminal->out, "%15s %9.1f%% %6.1f %12s %7s  ", ch_say_count(line->executed).text,
            percent(line->executed, line->function->executed),
            (double)line->active_lanes / (double)line->executed,
            line->sectors ? ch_say_count(line->sectors).text : "-",
            line->ideal_sectors
                ? ch_say("%.1fx", (double)line->sectors / (double)line->ideal_sectors).text
                : "-");
        end_row(report, terminal, used, line);
    }
    free(lines);
}

bool ch_report_print_source(const struct ch_report *report, enum ch_source_level level,
                            const struct ch_terminal *terminal)
{
    const struct ch_source *source = &report->source;
    bool shows_traces = source->has_traces && level == CH_SOURCE_LINES;
    if (!source->was_asked_for && !shows_traces)
        return false;
    if (source->was_asked_for)
        print_samples(report, level, terminal);
    if (shows_traces)
        print_executions(report, terminal);
    for (size_t i = 0; i < source->notes.count; i++) {
        fputs("! ", terminal->out);
        ch_terminal_text(terminal, source->notes.items[i]);
        fputc('\n', terminal->out);
    }
    return true;
}
