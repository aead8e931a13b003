/*
 * Accel-Sim's trace format, version 6 with no register values. Its parser has three quirks, which
 * this avoids:
 * - It misreads a base and stride if the mask has gaps, so those get a list of addresses.
 * - It reads one number too many after a base and deltas, so that form is never used.
 * - It takes the width from the opcode, and knows only modifiers such as .64 and .U8.
 */
#include "write/sass_export.h"

#include "base/log.h"
#include "read/sass_operands.h"
#include "read/sass_reader.h"
#include "read/uploads.h"
#include "services/sass/syntax.h"
#include "write/sass_line.h"
#include "write/text.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_DESTINATIONS = 1, MOST_SOURCES = 4 };

struct export
{
    const char *folder;
    FILE *list, *stats;
    unsigned kernels;
    struct ch_uploads uploads;
};

/* What stands before and after the addresses in an instruction's lines. */
struct fixed_text {
    char before[192], after[32];
};

static ch_status create(const char *folder, const char *name, FILE **file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    *file = fopen(path, "we");
    return *file ? CH_OK : ch_fail(CH_ESYSTEM, "cannot write %.400s: %s", path, strerror(errno));
}

static ch_status finish(const char *folder, FILE *file, ch_status status)
{
    bool has_failed = file && ferror(file);
    has_failed |= file && fclose(file) != 0;
    if (status == CH_OK && has_failed)
        return ch_fail(CH_ESYSTEM, "cannot write in %.400s: %s", folder, strerror(errno));
    return status;
}

/* Only general registers are modelled. */
static char *put_registers(char *at, const struct ch_register_list *list, int most)
{
    char *count = at;
    at = stpcpy(at, "0 ");
    for (size_t i = 0; i < list->count && *count < '0' + most; i++) {
        if (*list->names[i] != 'R')
            continue;
        at += sprintf(at, "%s ", strcmp(list->names[i], "RZ") ? list->names[i] : "R255");
        ++*count;
    }
    return at;
}

static char *put_opcode(char *at, const struct ch_instruction *instruction, char *opcode)
{
    if (!instruction->space || ch_syntax_is(opcode, "LDSM STSM"))
        return at + sprintf(at, "%s ", opcode);
    for (char *sign = opcode; (sign = strstr(sign, ".S")); sign++)
        if (sign[2] >= '1' && sign[2] <= '9')
            sign[1] = 'U';
    char bits[16];
    snprintf(bits, sizeof bits, "U%u", 8 * instruction->width);
    if (instruction->width == 4 || ch_syntax_has_modifier(opcode, bits) ||
        ch_syntax_has_modifier(opcode, bits + 1))
        return at + sprintf(at, "%s ", opcode);
    return at + sprintf(at, "%s.%s ", opcode, bits + 1);
}

/* Fails if a register holds the barrier's id or its number of threads, which is 0 for all. */
static bool read_barrier(const char *text, long *id, long *threads)
{
    char *end;
    const char *operands = ch_syntax_operands(text);
    *id = strtol(operands, &end, 16);
    const char *next = end + strspn(end, ", ");
    *threads = strtol(next, NULL, 16);
    return end != operands && *next != 'R' && strncmp(next, "UR", 2) != 0;
}

/* What the simulator needs for this instruction and no trace holds, or NULL. */
static const char *find_lack(const char *text)
{
    long id, threads;
    if (ch_syntax_is(text, "UBLKCP UBLKPF UBLKRED UTMALDG UTMAPF UTMAREDG UTMASTG"))
        return "the addresses of bulk copies";
    if (ch_syntax_is(text, "SYNCS ARRIVES"))
        return "the addresses and counts of mbarriers";
    if (ch_syntax_is(text, "BAR") && !read_barrier(text, &id, &threads))
        return "the value of a register that describes a barrier";
    return NULL;
}

static void format_fixed(const struct ch_instruction *instruction, struct fixed_text *fixed)
{
    struct ch_operands operands;
    ch_operands_parse(instruction->text, &operands);
    char *at = put_registers(fixed->before, &operands.destinations, MOST_DESTINATIONS);
    at = put_opcode(at, instruction, operands.opcode);
    at = put_registers(at, &operands.sources, MOST_SOURCES);
    if (strstr(operands.opcode, "GMMA")) /* the one that ends a group names its scoreboard */
        at = stpcpy(at, strstr(instruction->text, "gsb") ? "1 " : "0 ");
    sprintf(at, "%u ", instruction->width);
    long first = operands.immediate, second = 0;
    if (ch_syntax_is(instruction->text, "BAR"))
        read_barrier(instruction->text, &first, &second);
    snprintf(fixed->after, sizeof fixed->after, "%d %d NoVal\n", (int)first, (int)second);
}

static bool has_one_stride(const struct ch_sass_record *record, int count)
{
    if (count < 2 ||
        record->accessed >> __builtin_ctz(record->accessed) != UINT32_MAX >> (32 - count))
        return false;
    uint64_t stride = record->addresses[1] - record->addresses[0];
    for (int i = 2; i < count; i++)
        if (record->addresses[i] - record->addresses[i - 1] != stride)
            return false;
    return (int64_t)stride == (int32_t)stride;
}

static char *put_addresses(char *at, const struct ch_sass_record *record)
{
    int count = __builtin_popcount(record->accessed);
    if (has_one_stride(record, count)) {
        at = ch_put_prefixed_hex(stpcpy(at, "1 "), record->addresses[0], 1, ' ');
        return at + sprintf(at, "%d ", (int)(record->addresses[1] - record->addresses[0]));
    }
    at = stpcpy(at, "0 ");
    for (int i = 0; i < count; i++)
        at = ch_put_prefixed_hex(at, record->addresses[i], 16, ' ');
    return at;
}

static void put_records(FILE *out, struct ch_sass_reader *reader, const struct fixed_text *fixed)
{
    for (struct ch_sass_record record; ch_sass_reader_next_record(reader, &record);) {
        bool has_space = reader->listing.instructions.items[record.index].space;
        char line[CH_LINE_BYTES];
        char *at = ch_put_bare_hex(line, (uint64_t)record.index * CH_INSTRUCTION_BYTES, 4);
        at = ch_put_bare_hex(stpcpy(at, " "), has_space ? record.accessed : record.guarded, 8);
        at = stpcpy(stpcpy(at, " "), fixed[record.index].before);
        at = stpcpy(has_space ? put_addresses(at, &record) : at, fixed[record.index].after);
        fwrite(line, 1, (size_t)(at - line), out);
    }
}

static void put_size(FILE *out, const char *before, const uint64_t size[3], const char *after)
{
    fprintf(out, "%s%" PRIu64 ",%" PRIu64 ",%" PRIu64 "%s", before, size[0], size[1], size[2],
            after);
}

static void put_header(FILE *out, const struct ch_launch_numbers *numbers, const char *symbol,
                       unsigned id)
{
    fprintf(out, "-kernel name = %s\n-kernel id = %u\n", symbol, id);
    put_size(out, "-grid dim = (", numbers->grid, ")\n");
    put_size(out, "-block dim = (", numbers->block, ")\n");
    fprintf(out,
            "-shmem = %" PRIu64 "\n-nregs = %" PRIu64 "\n-binary version = %" PRIu64 "\n"
            "-cuda stream id = %" PRIu64 "\n-shmem base_addr = 0x%016" PRIx64 "\n"
            "-local mem base_addr = 0x%016" PRIx64 "\n-nvbit version = none\n"
            "-accelsim tracer version = 6\n-enable lineinfo = 0\n\n"
            "#traces format = PC mask dest_num [reg_dests] opcode src_num [reg_srcs] "
            "[gmma_commit] mem_width [address_mode mem_addresses] immediate immediate2 NoVal\n\n",
            numbers->shared_bytes, numbers->registers, numbers->architecture, numbers->stream,
            numbers->shared_window, numbers->local_window);
}

static uint64_t count_next_warp(struct ch_sass_reader *scout)
{
    struct ch_sass_warp warp;
    struct ch_sass_record record;
    uint64_t count = 0;
    if (ch_sass_reader_next_warp(scout, &warp))
        while (ch_sass_reader_next_record(scout, &record))
            count++;
    return count;
}

/* A warp's length comes before its lines, so a second reader keeps one warp ahead. */
static ch_status put_blocks(FILE *out, struct ch_sass_reader *reader, struct ch_sass_reader *scout)
{
    size_t count = reader->listing.instructions.count;
    struct fixed_text *fixed = calloc(count + 1, sizeof *fixed);
    if (!fixed)
        return ch_fail_memory();
    for (size_t i = 0; i < count; i++)
        format_fixed(&reader->listing.instructions.items[i], &fixed[i]);
    const char *block_end = "";
    for (struct ch_sass_warp warp; !ferror(out) && ch_sass_reader_next_warp(reader, &warp);) {
        if (warp.warp == 0) {
            fputs(block_end, out);
            put_size(out, "#BEGIN_TB\n\nthread block = ", warp.block, "\n");
            block_end = "\n#END_TB\n\n";
        }
        fprintf(out, "\nwarp = %" PRIu64 "\ninsts = %" PRIu64 "\n", warp.warp,
                count_next_warp(scout));
        put_records(out, reader, fixed);
    }
    fputs(block_end, out);
    free(fixed);
    return ch_sass_reader_status(scout);
}

static void put_stats(FILE *out, const char *file, const char *symbol,
                      const struct ch_sass_reader *reader)
{
    const uint64_t *sizes[] = {reader->launch.numbers.grid, reader->launch.numbers.block};
    struct ch_output cell = {.file = out};
    fprintf(out, "%s, ", file);
    ch_put_csv_text(&cell, symbol);
    ch_output_flush(&cell);
    for (size_t i = 0; i < CH_COUNT_OF(sizes); i++)
        fprintf(out, ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64, sizes[i][0], sizes[i][1],
                sizes[i][2], sizes[i][0] * sizes[i][1] * sizes[i][2]);
    fprintf(out, ", %" PRIu64 ", %" PRIu64 "\n", reader->totals.numbers.executed,
            reader->totals.numbers.reported);
}

static ch_status put_kernel(struct export *export, struct ch_sass_reader *reader, const char *path,
                            const char *symbol)
{
    char name[32];
    FILE *out;
    snprintf(name, sizeof name, "kernel-%u.traceg", ++export->kernels);
    CH_TRY(create(export->folder, name, &out));
    put_header(out, &reader->launch.numbers, symbol, export->kernels);
    struct ch_sass_reader scout;
    ch_status status = ch_sass_reader_open(&scout, path);
    if (status == CH_OK)
        status = put_blocks(out, reader, &scout);
    ch_sass_reader_close(&scout);
    CH_TRY(finish(export->folder, out, status));
    CH_TRY(ch_sass_reader_status(reader));
    ch_uploads_write_before(&export->uploads, &reader->launch, export->list);
    fprintf(export->list, "%s\n", name);
    put_stats(export->stats, name, symbol, reader);
    return CH_OK;
}

/* Says why, if it would stop at one of the kernel's instructions. */
static bool suits_simulator(const struct ch_sass_reader *reader)
{
    for (size_t i = 0; i < reader->listing.instructions.count; i++) {
        const char *text = reader->listing.instructions.items[i].text, *lack = find_lack(text);
        if (!lack)
            continue;
        ch_log_once(reader->launch.symbol,
                    "%.160s is left out: Accel-Sim needs %s, which traces do not hold (%.100s)",
                    reader->launch.name, lack, text);
        return false;
    }
    return true;
}

static ch_status put_launch(void *export, struct ch_sass_reader *reader, const char *path)
{
    if (!suits_simulator(reader))
        return CH_OK;
    size_t size = (strlen(reader->launch.symbol) + 1) * sizeof "\\xNN";
    char *symbol = malloc(size);
    if (!symbol)
        return ch_fail_memory();
    ch_text_as_line(reader->launch.symbol, symbol, size);
    ch_status status = *reader->launch.refusal ? CH_OK : put_kernel(export, reader, path, symbol);
    free(symbol);
    CH_TRY(status);
    ch_sass_warn_of_gaps(reader);
    return CH_OK;
}

static ch_status put_launches(struct export *export, const char *folder)
{
    if (ch_uploads_load(folder, &export->uploads) != CH_OK)
        ch_log("MemcpyHtoD lines are missing: %s", ch_error_text());
    if (export->uploads.omitted)
        ch_log("there is no MemcpyHtoD line for %" PRIu64
               " of the copies to the GPU, whose addresses were not recorded",
               export->uploads.omitted);
    ch_status status = ch_sass_visit_all(folder, put_launch, export);
    ch_uploads_free(&export->uploads);
    if (status == CH_OK && !export->kernels)
        return ch_fail(CH_ENOSUPPORT, "Accel-Sim can run none of the traced kernels");
    return status;
}

ch_status ch_sass_export_accelsim(const char *folder, const char *out)
{
    CH_TRY(ch_sass_require_one(folder));
    if (mkdir(out, 0777) != 0 && errno != EEXIST)
        return ch_fail(CH_ESYSTEM, "cannot make %.400s: %s", out, strerror(errno));
    struct export export = {.folder = out};
    ch_status status = create(out, "kernelslist.g", &export.list);
    if (status == CH_OK)
        status = create(out, "stats.csv", &export.stats);
    if (status == CH_OK) {
        fputs(
            "kernel id, kernel mangled name, grid_dimX, grid_dimY, grid_dimZ, #blocks, block_dimX, "
            "block_dimY, block_dimZ, #threads, total_insts, total_reported_insts\n",
            export.stats);
        status = put_launches(&export, folder);
    }
    return finish(out, export.stats, finish(out, export.list, status));
}
