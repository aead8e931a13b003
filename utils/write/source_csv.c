#include "write/source.h"
#include "write/text.h"

#include <stdio.h>

struct table {
    const struct ch_source *source;
    enum ch_source_level level;
    struct ch_output out;
};

static void put_text(struct table *table, const char *text)
{
    ch_put_char(&table->out, ',');
    ch_put_csv_text(&table->out, text);
}

static void put_count(struct table *table, uint64_t count, bool is_known)
{
    ch_put_char(&table->out, ',');
    if (is_known)
        ch_put_unsigned(&table->out, count);
}

static void put_place(struct table *table, struct ch_source_place place)
{
    put_text(table, place.file ? place.file->path : "");
    put_count(table, place.line, place.line);
}

static bool has_executions(const struct table *table)
{
    return table->source->has_traces && table->level != CH_SOURCE_INSTRUCTIONS;
}

static void put_header(struct table *table)
{
    static const char *const headers[] = {
        [CH_SOURCE_FUNCTIONS] = "kernel,launches,sampled_launches,samples,not_issued",
        [CH_SOURCE_LINES] = "kernel,file,line,pc,load_file,load_line,samples,not_issued",
        [CH_SOURCE_INSTRUCTIONS] =
            "kernel,file,line,pc,load_file,load_line,instruction,samples,not_issued"};
    ch_put(&table->out, headers[table->level]);
    for (size_t i = 0; i < table->source->reasons.count; i++) {
        char name[160];
        snprintf(name, sizeof name, "stall_%s", table->source->reasons.items[i].name);
        put_text(table, name);
    }
    ch_put(&table->out,
           has_executions(table) ? ",executed,active_lanes,sectors,ideal_sectors\n" : "\n");
}

static void put_where(struct table *table, const struct ch_spot *spot)
{
    put_place(table, spot->key.place);
    ch_put(&table->out, spot->has_pc ? ",0x" : ",");
    if (spot->has_pc)
        ch_put_hex(&table->out, spot->key.pc, 4);
    put_place(table, spot->load);
    if (table->level != CH_SOURCE_INSTRUCTIONS)
        return;
    ch_put_char(&table->out, ',');
    ch_put_csv_code(&table->out, spot->text ? spot->text : "");
}

static void put_row(struct table *table, const struct ch_spot *spot)
{
    const struct ch_spot *function = spot->function ? spot->function : spot;
    bool was_sampled = function->samples || function->sampled_launches;
    ch_put_csv_text(&table->out, spot->key.function);
    if (table->level == CH_SOURCE_FUNCTIONS) {
        put_count(table, spot->launches, spot->launches);
        put_count(table, spot->sampled_launches, spot->launches);
    } else {
        put_where(table, spot);
    }
    put_count(table, spot->samples, was_sampled);
    put_count(table, spot->not_issued, was_sampled);
    for (size_t i = 0; i < table->source->reasons.count; i++)
        put_count(table, spot->stalls[i], was_sampled);
    const uint64_t traced[] = {spot->executed, spot->active_lanes, spot->sectors,
                               spot->ideal_sectors};
    for (size_t i = 0; has_executions(table) && i < CH_COUNT_OF(traced); i++)
        put_count(table, traced[i], function->executed && !spot->has_pc);
    ch_put_char(&table->out, '\n');
}

ch_status ch_export_source(const struct ch_source *source, enum ch_source_level level, FILE *file)
{
    struct table table = {source, level, {.file = file}};
    put_header(&table);
    for (size_t i = 0; i < source->spots[level].list.count; i++)
        put_row(&table, source->spots[level].list.items[i]);
    ch_output_flush(&table.out);
    return ch_output_status(&table.out);
}
