/* The instruction traces' part of the report as JSON. */
#include "write/report.h"

static void put_instruction(struct ch_json *json, const struct ch_sass_line *line)
{
    ch_json_open(json, NULL, '{');
    ch_json_put_count(json, "pc", line->pc);
    ch_json_put_text(json, "text", line->text);
    ch_json_put_text(json, "file", line->file);
    ch_json_put_count(json, "line", line->line);
    ch_json_put_count(json, "executed", line->executed);
    ch_json_put_count(json, "active_lanes", line->active_lanes);
    ch_json_put_count(json, "guarded_lanes", line->guarded_lanes);
    ch_json_put_count(json, "idle_lanes", line->idle_lanes);
    if (*line->space) {
        ch_json_put_text(json, "space", line->space);
        ch_json_put_count(json, "width", line->width);
    }
    if (line->requests) {
        ch_json_put_count(json, "requests", line->requests);
        ch_json_put_count(json, "sectors", line->sectors);
        ch_json_put_count(json, "ideal_sectors", line->ideal_sectors);
    }
    ch_json_close(json, '}');
}

static void put_trace(struct ch_json *json, const struct ch_sass_kernel *kernel)
{
    ch_json_open(json, NULL, '{');
    ch_json_put_text(json, "name", kernel->name);
    ch_json_put_count(json, "launches", kernel->launches);
    ch_json_put_text(json, "refusal", kernel->refusal);
    ch_json_put_text(json, "cut", kernel->cut);
    ch_json_put_count(json, "executed", kernel->executed);
    ch_json_put_count(json, "reported", kernel->reported);
    ch_json_open(json, "opcodes", '{');
    for (size_t i = 0; i < kernel->opcodes.count; i++)
        ch_json_put_count(json, kernel->opcodes.items[i].name, kernel->opcodes.items[i].executed);
    ch_json_close(json, '}');
    ch_json_open(json, "instructions", '[');
    for (size_t i = 0; i < kernel->lines.count; i++)
        if (kernel->lines.items[i].executed)
            put_instruction(json, &kernel->lines.items[i]);
    ch_json_close(json, ']');
    ch_json_close(json, '}');
}

void ch_report_put_instructions(const struct ch_report *report, struct ch_json *json)
{
    ch_json_open(json, "instruction_traces", '[');
    for (size_t i = 0; i < report->instructions.kernels.count; i++)
        put_trace(json, &report->instructions.kernels.items[i]);
    ch_json_close(json, ']');
}
