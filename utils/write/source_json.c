/* Rows name their function and file by its place in those lists, since names can be very long. */
#include "write/source.h"

enum { LINES_AROUND = 15, LONGEST_LINE = 400 };

struct writer {
    const struct ch_report *report;
    const struct ch_source *source;
    struct ch_json *json;
    size_t top;
};

static void put_stalls(struct writer writer, const struct ch_spot *spot)
{
    ch_json_put_count(writer.json, "samples", spot->samples);
    ch_json_put_count(writer.json, "not_issued", spot->not_issued);
    ch_json_open(writer.json, "stalls", '{');
    for (size_t i = 0; i < writer.source->reasons.count; i++)
        if (spot->stalls[i])
            ch_json_put_count(writer.json, writer.source->reasons.items[i].name, spot->stalls[i]);
    ch_json_close(writer.json, '}');
    if (!spot->executed)
        return;
    ch_json_put_count(writer.json, "executed", spot->executed);
    ch_json_put_count(writer.json, "active_lanes", spot->active_lanes);
    ch_json_put_count(writer.json, "sectors", spot->sectors);
    ch_json_put_count(writer.json, "ideal_sectors", spot->ideal_sectors);
}

static void put_place(struct ch_json *json, const char *file_key, const char *line_key,
                      struct ch_source_place place)
{
    if (!place.file)
        return;
    ch_json_put_count(json, file_key, place.file->index);
    ch_json_put_count(json, line_key, place.line);
}

static void put_spot(struct writer writer, const struct ch_spot *spot)
{
    struct ch_json *json = writer.json;
    ch_json_open(json, NULL, '{');
    if (spot->function) {
        ch_json_put_count(json, "function", spot->function->index);
    } else {
        const struct ch_report_kernel *kernel = ch_spot_kernel(writer.report, spot);
        ch_json_put_text(json, "name", spot->key.function);
        ch_json_put_real(json, "kernel", kernel ? (double)kernel->number : NAN);
        ch_json_put_count(json, "launches", spot->launches);
        ch_json_put_count(json, "sampled_launches", spot->sampled_launches);
    }
    put_place(json, "file", "line", spot->key.place);
    put_place(json, "load_file", "load_line", spot->load);
    if (spot->has_pc)
        ch_json_put_count(json, "pc", spot->key.pc);
    if (spot->text)
        ch_json_put_text(json, "text", spot->text);
    put_stalls(writer, spot);
    ch_json_close(json, '}');
}

/* Every function is listed, since the other rows refer to them. */
static size_t shown_rows(struct writer writer, enum ch_source_level level)
{
    size_t rows = writer.source->spots[level].list.count;
    return level == CH_SOURCE_FUNCTIONS ? rows : CH_MIN(rows, writer.top);
}

static void show_around(const struct ch_source_file *file, struct ch_source_place place,
                        bool *is_shown)
{
    if (place.file != file)
        return;
    size_t last = CH_MIN(place.line + LINES_AROUND, file->text.lines.count);
    for (size_t line = place.line - CH_MIN(place.line, LINES_AROUND); line <= last; line++)
        is_shown[line] = true;
}

static void put_file(struct writer writer, const struct ch_source_file *file)
{
    bool *is_shown = calloc(file->text.lines.count + 1, sizeof *is_shown);
    for (size_t i = 0; is_shown && i < shown_rows(writer, CH_SOURCE_LINES); i++) {
        const struct ch_spot *line = writer.source->spots[CH_SOURCE_LINES].list.items[i];
        show_around(file, line->key.place, is_shown);
        show_around(file, line->load, is_shown);
    }
    ch_json_open(writer.json, NULL, '{');
    ch_json_put_text(writer.json, "path", file->path);
    ch_json_put_flag(writer.json, "changed_after_run", file->is_newer);
    ch_json_open(writer.json, "text", '{');
    for (size_t line = 1; is_shown && line <= file->text.lines.count; line++) {
        char number[24], text[LONGEST_LINE];
        if (!is_shown[line])
            continue;
        snprintf(number, sizeof number, "%zu", line);
        snprintf(text, sizeof text, "%s", ch_source_text_line(&file->text, line));
        ch_json_put_text(writer.json, number, text);
    }
    ch_json_close(writer.json, '}');
    ch_json_close(writer.json, '}');
    free(is_shown);
}

static void put_explanations(const struct ch_source *source, struct ch_json *json)
{
    ch_json_open(json, "notes", '[');
    for (size_t i = 0; i < source->notes.count; i++)
        ch_json_put_text(json, NULL, source->notes.items[i]);
    ch_json_close(json, ']');
    ch_json_open(json, "stall_reasons", '[');
    for (size_t i = 0; i < source->reasons.count; i++) {
        ch_json_open(json, NULL, '{');
        ch_json_put_text(json, "name", source->reasons.items[i].name);
        ch_json_put_text(json, "waits_for", source->reasons.items[i].waits_for);
        ch_json_put_text(json, "remedy", source->reasons.items[i].remedy);
        ch_json_close(json, '}');
    }
    ch_json_close(json, ']');
}

void ch_report_put_source(const struct ch_report *report, size_t top, struct ch_json *json)
{
    static const char *const keys[] = {[CH_SOURCE_FUNCTIONS] = "functions",
                                       [CH_SOURCE_LINES] = "lines",
                                       [CH_SOURCE_INSTRUCTIONS] = "instructions"};
    const struct ch_source *source = &report->source;
    struct writer writer = {report, source, json, top};
    if (!source->was_asked_for && !source->has_traces)
        return;
    ch_json_open(json, "source", '{');
    ch_json_put_count(json, "samples", source->samples);
    ch_json_put_count(json, "dropped", source->dropped);
    ch_json_put_count(json, "period_cycles", source->period);
    put_explanations(source, json);
    ch_json_open(json, "row_counts", '{');
    for (size_t level = 0; level < CH_SOURCE_LEVELS; level++)
        ch_json_put_count(json, keys[level], source->spots[level].list.count);
    ch_json_close(json, '}');
    for (enum ch_source_level level = 0; level < CH_SOURCE_LEVELS; level++) {
        ch_json_open(json, keys[level], '[');
        for (size_t i = 0; i < shown_rows(writer, level); i++)
            put_spot(writer, source->spots[level].list.items[i]);
        ch_json_close(json, ']');
    }
    ch_json_open(json, "files", '[');
    for (size_t i = 0; i < source->files.list.count; i++)
        put_file(writer, source->files.list.items[i]);
    ch_json_close(json, ']');
    ch_json_close(json, '}');
}
