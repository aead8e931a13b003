/* The instruction traces' part of the report in a terminal. */
#include "analyse/wording.h"
#include "write/report.h"

#include <string.h>

typedef uint64_t ranking(const struct ch_sass_line *line);
typedef struct ch_words figures(const struct ch_sass_kernel *kernel,
                                const struct ch_sass_line *line);

static double ratio(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

static uint64_t by_executions(const struct ch_sass_line *line)
{
    return line->executed;
}

static uint64_t by_idle_lanes(const struct ch_sass_line *line)
{
    return line->idle_lanes;
}

/* Every access that ran has a rank, even if it wastes nothing. */
static uint64_t by_wasted_sectors(const struct ch_sass_line *line)
{
    return line->requests ? 1 + line->sectors - CH_MIN(line->sectors, line->ideal_sectors) : 0;
}

static struct ch_words say_heat(const struct ch_sass_kernel *kernel,
                                const struct ch_sass_line *line)
{
    return ch_say("%15s %8.1f%%", ch_say_count(line->executed).text,
                  100 * ratio(line->executed, kernel->reported));
}

static struct ch_words say_divergence(const struct ch_sass_kernel *kernel,
                                      const struct ch_sass_line *line)
{
    (void)kernel;
    return ch_say("%15s %9.1f %9.1f", ch_say_count(line->executed).text,
                  ratio(line->active_lanes, line->executed),
                  ratio(line->idle_lanes, line->executed));
}

static struct ch_words say_sectors(const struct ch_sass_kernel *kernel,
                                   const struct ch_sass_line *line)
{
    (void)kernel;
    double excess = ratio(line->sectors, line->ideal_sectors);
    return ch_say("%15s %9.1f %9.1f %8s", ch_say_count(line->requests).text,
                  ratio(line->sectors, line->requests), ratio(line->ideal_sectors, line->requests),
                  excess >= 1.5 ? ch_say("%.1fx !", excess).text : "");
}

static int compare_lines(const void *left, const void *right, void *context)
{
    ranking *rank = *(ranking **)context;
    const struct ch_sass_line *a = *(const struct ch_sass_line *const *)left,
                              *b = *(const struct ch_sass_line *const *)right;
    if (rank(a) != rank(b))
        return rank(a) > rank(b) ? -1 : 1;
    return (a->pc > b->pc) - (a->pc < b->pc);
}

static void print_line(const struct ch_terminal *terminal, const char *numbers,
                       const struct ch_sass_line *line)
{
    enum { TEXT_COLUMNS = 36 };
    fprintf(terminal->out, "%s  %04x  ", numbers, line->pc);
    ch_terminal_text(terminal, line->text);
    if (*line->file) {
        const char *slash = terminal->full_names ? NULL : strrchr(line->file, '/');
        fprintf(terminal->out, "%*s  ", CH_MAX(0, TEXT_COLUMNS - (int)strlen(line->text)), "");
        ch_terminal_text(terminal, slash ? slash + 1 : line->file);
        fprintf(terminal->out, ":%u", line->line);
    }
    fputc('\n', terminal->out);
}

static const struct table {
    const char *title, *heading;
    ranking *rank;
    figures *say;
} tables[] = {
    {"  Hottest instructions", "       executed     share", by_executions, say_heat},
    {"  Most divergent instructions, in lanes an execution", "       executed    active      idle",
     by_idle_lanes, say_divergence},
    {"  Global memory, in 32-byte sectors a request",
     "       requests   sectors     ideal   excess", by_wasted_sectors, say_sectors},
};

static void print_table(const struct table *table, const struct ch_sass_kernel *kernel,
                        const struct ch_terminal *terminal)
{
    const struct ch_sass_line **lines = calloc(kernel->lines.count + 1, sizeof *lines);
    if (!lines) {
        fprintf(terminal->out, "\n%s: out of memory\n", table->title);
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < kernel->lines.count; i++)
        if (table->rank(&kernel->lines.items[i]))
            lines[count++] = &kernel->lines.items[i];
    ranking *rank = table->rank;
    qsort_r(lines, count, sizeof *lines, compare_lines, &rank);
    if (count) {
        count = ch_terminal_table(terminal, table->title, count);
        fprintf(terminal->out, "%s  PC\n", table->heading);
    }
    for (size_t i = 0; i < count; i++)
        print_line(terminal, table->say(kernel, lines[i]).text, lines[i]);
    free(lines);
}

static void print_opcodes(const struct ch_sass_kernel *kernel, const struct ch_terminal *terminal)
{
    if (!kernel->opcodes.count)
        return;
    size_t rows = ch_terminal_table(terminal, "  Opcode mix", kernel->opcodes.count);
    for (size_t i = 0; i < rows; i++) {
        const struct ch_sass_opcode *opcode = &kernel->opcodes.items[i];
        fprintf(terminal->out, "%15s %8.1f%%  ", ch_say_count(opcode->executed).text,
                100 * ratio(opcode->executed, kernel->reported));
        ch_terminal_text(terminal, opcode->name);
        fputc('\n', terminal->out);
    }
}

static void print_reason(const struct ch_terminal *terminal, const char *what, const char *reason)
{
    fprintf(terminal->out, "! %s: ", what);
    ch_terminal_text(terminal, reason);
    fputc('\n', terminal->out);
}

static void print_kernel(const struct ch_sass_kernel *kernel, const struct ch_terminal *terminal)
{
    int used =
        fprintf(terminal->out, "\nInstructions in %s of ", ch_say_launches(kernel->launches).text);
    ch_terminal_name(terminal, used, kernel->name);
    fputc('\n', terminal->out);
    if (kernel->refusal) {
        print_reason(terminal, "Not traced", kernel->refusal);
        return;
    }
    fprintf(terminal->out, "  %s warp instructions executed, %s in the trace\n",
            ch_say_count(kernel->executed).text, ch_say_count(kernel->reported).text);
    if (kernel->cut)
        print_reason(terminal, "The trace is cut", kernel->cut);
    print_opcodes(kernel, terminal);
    for (size_t i = 0; i < CH_COUNT_OF(tables); i++)
        print_table(&tables[i], kernel, terminal);
}

static void print_gap(const struct ch_sass_kernel *kernel, const struct ch_terminal *terminal)
{
    int used = fprintf(terminal->out, "  %s, %s: ", kernel->refusal ? "not traced" : "cut",
                       ch_say_launches(kernel->launches).text);
    ch_terminal_name(terminal, used, kernel->name);
    fputs("\n    ", terminal->out);
    ch_terminal_text(terminal, kernel->refusal ? kernel->refusal : kernel->cut);
    fputc('\n', terminal->out);
}

/* The warnings count these, so their reasons must not be lost with the kernels that --top hides. */
static void print_hidden_gaps(const struct ch_sass_analysis *analysis, size_t shown,
                              const struct ch_terminal *terminal)
{
    const struct ch_sass_kernel *kernels = analysis->kernels.items;
    size_t rows = 0;
    for (size_t i = shown; i < analysis->kernels.count; i++)
        rows += kernels[i].refusal || kernels[i].cut;
    if (rows)
        rows = ch_terminal_table(terminal, "Other kernels with a cut trace or none", rows);
    for (size_t i = shown; rows; i++) {
        if (!kernels[i].refusal && !kernels[i].cut)
            continue;
        print_gap(&kernels[i], terminal);
        rows--;
    }
}

void ch_report_print_instructions(const struct ch_sass_analysis *analysis,
                                  const struct ch_terminal *terminal)
{
    size_t count = analysis->kernels.count;
    if (count > terminal->top)
        count = ch_terminal_table(terminal, "Instruction traces", count);
    for (size_t i = 0; i < count; i++)
        print_kernel(&analysis->kernels.items[i], terminal);
    print_hidden_gaps(analysis, count, terminal);
}
