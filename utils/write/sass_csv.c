#include "write/sass_export.h"

#include "read/sass_operands.h"
#include "read/sass_reader.h"
#include "write/sass_line.h"
#include "write/text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static const char header[] =
    "host,pid,launch,correlation,index_in_graph,kernel,"
    "block_x,block_y,block_z,warp,sm,warp_slot,pc,active_mask,guard_mask,"
    "address_mask,addresses,opcode,destinations,sources,space,width,file,line,instruction\n";

static void put_text_cell(struct ch_output *out, const char *text)
{
    ch_put_csv_text(out, text);
    ch_put_char(out, ',');
}

static void put_number_cell(struct ch_output *out, uint64_t number, bool is_known)
{
    if (is_known)
        ch_put_unsigned(out, number);
    ch_put_char(out, ',');
}

static void put_registers(struct ch_output *out, const struct ch_register_list *list)
{
    const char *separator = "";
    for (size_t i = 0; i < list->count; i++) {
        if (!strcmp(list->names[i], "RZ"))
            continue;
        ch_put(out, separator);
        ch_put(out, list->names[i]);
        separator = " ";
    }
    ch_put_char(out, ',');
}

static void put_launch_cells(struct ch_output *out, const struct ch_sass_launch *launch)
{
    put_text_cell(out, launch->host);
    put_number_cell(out, launch->numbers.pid, true);
    put_number_cell(out, launch->numbers.launch, true);
    put_number_cell(out, launch->numbers.correlation, launch->numbers.correlation);
    put_number_cell(out, launch->numbers.index_in_graph, launch->numbers.correlation);
    put_text_cell(out, launch->name);
}

static void put_static_cells(struct ch_output *out, const struct ch_instruction *instruction)
{
    struct ch_operands operands;
    ch_operands_parse(instruction->text, &operands);
    put_text_cell(out, operands.opcode);
    put_registers(out, &operands.destinations);
    put_registers(out, &operands.sources);
    put_text_cell(out, ch_space_name(instruction->space));
    put_number_cell(out, instruction->width, instruction->width);
    put_text_cell(out, instruction->file);
    put_number_cell(out, instruction->line, instruction->line);
    ch_put_csv_code(out, instruction->text);
    ch_put_char(out, '\n');
}

/* The cells that many rows share, formatted once. */
struct shared_cells {
    char *text;
    size_t size;
    size_t *starts; /* of each instruction's; the launch's come first */
};

static ch_status format_shared(const struct ch_sass_reader *reader, struct shared_cells *cells)
{
    size_t count = reader->listing.instructions.count;
    cells->starts = calloc(count + 1, sizeof *cells->starts);
    struct ch_output out = {.file =
                                cells->starts ? open_memstream(&cells->text, &cells->size) : NULL};
    if (!out.file)
        return ch_fail_memory();
    put_launch_cells(&out, &reader->launch);
    for (size_t i = 0; i <= count; i++) {
        ch_output_flush(&out); /* which updates the size */
        cells->starts[i] = cells->size;
        if (i < count)
            put_static_cells(&out, &reader->listing.instructions.items[i]);
    }
    return fclose(out.file) || out.error ? ch_fail_memory() : CH_OK;
}

static char *put_record(char *at, const struct ch_sass_record *record)
{
    at = ch_put_prefixed_hex(at, (uint64_t)record->index * CH_INSTRUCTION_BYTES, 4, ',');
    at = ch_put_prefixed_hex(at, record->active, 8, ',');
    at = ch_put_prefixed_hex(at, record->guarded, 8, ',');
    at = ch_put_prefixed_hex(at, record->accessed, 8, ',');
    for (int i = 0; i < __builtin_popcount(record->accessed); i++)
        at = ch_put_prefixed_hex(at, record->addresses[i], 1, ' ');
    at -= record->accessed != 0;
    *at = ',';
    return at + 1;
}

static void put_warp(FILE *out, struct ch_sass_reader *reader, const struct ch_sass_warp *warp,
                     const struct shared_cells *cells)
{
    char line[CH_LINE_BYTES];
    int length =
        snprintf(line, sizeof line,
                 "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",",
                 warp->block[0], warp->block[1], warp->block[2], warp->warp, warp->sm, warp->slot);
    for (struct ch_sass_record record; ch_sass_reader_next_record(reader, &record);) {
        const size_t *start = &cells->starts[record.index];
        fwrite(cells->text, 1, cells->starts[0], out);
        fwrite(line, 1, (size_t)(put_record(line + length, &record) - line), out);
        fwrite(cells->text + start[0], 1, start[1] - start[0], out);
    }
}

static ch_status put_launch(void *out, struct ch_sass_reader *reader, const char *path)
{
    (void)path;
    struct shared_cells cells = {0};
    ch_status status = format_shared(reader, &cells);
    struct ch_sass_warp warp;
    while (status == CH_OK && ch_sass_reader_next_warp(reader, &warp)) {
        put_warp(out, reader, &warp, &cells);
        if (ferror(out))
            status = ch_fail(CH_ESYSTEM, "cannot write the table: %s", strerror(errno));
    }
    ch_sass_warn_of_gaps(reader);
    free(cells.text);
    free(cells.starts);
    return status;
}

ch_status ch_sass_export_csv(const char *folder, FILE *out)
{
    CH_TRY(ch_sass_require_one(folder));
    fputs(header, out);
    return ch_sass_visit_all(folder, put_launch, out);
}
