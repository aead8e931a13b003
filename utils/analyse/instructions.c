#include "analyse/instructions.h"

#include "read/sass_operands.h"
#include "read/sass_reader.h"

#include <string.h>

enum { SECTOR_BYTES = 32 };

/* Shared memory's window holds that of all the blocks of a cluster. */
static const uint64_t shared_window_bytes = 1 << 28, local_window_bytes = 1 << 24;

static bool is_same_kernel(const struct ch_sass_kernel *kernel, const struct ch_sass_reader *reader)
{
    const struct ch_sass_listing *listing = &reader->listing;
    if (strcmp(kernel->name, reader->launch.name) != 0 ||
        strcmp(kernel->refusal ? kernel->refusal : "", reader->launch.refusal) != 0 ||
        kernel->lines.count != listing->instructions.count)
        return false;
    for (size_t i = 0; i < kernel->lines.count; i++)
        if (strcmp(kernel->lines.items[i].text, listing->instructions.items[i].text) != 0)
            return false;
    return true;
}

static ch_status add_line(struct ch_sass_kernel *kernel, const struct ch_instruction *instruction)
{
    struct ch_operands operands;
    ch_operands_parse(instruction->text, &operands);
    CH_TRY(ch_vector_reserve(&kernel->lines, 1));
    struct ch_sass_line *line = &kernel->lines.items[kernel->lines.count];
    *line = (struct ch_sass_line){.pc = (uint32_t)kernel->lines.count++ * CH_INSTRUCTION_BYTES,
                                  .opcode = strdup(operands.opcode),
                                  .text = strdup(instruction->text),
                                  .file = strdup(instruction->file),
                                  .line = instruction->line,
                                  .space = ch_space_name(instruction->space),
                                  .width = instruction->width};
    return line->opcode && line->text && line->file ? CH_OK : ch_fail_memory();
}

static ch_status find_kernel(struct ch_sass_analysis *analysis, const struct ch_sass_reader *reader,
                             struct ch_sass_kernel **found)
{
    for (size_t i = 0; i < analysis->kernels.count; i++) {
        *found = &analysis->kernels.items[i];
        if (is_same_kernel(*found, reader))
            return CH_OK;
    }
    CH_TRY(ch_vector_push(&analysis->kernels, (struct ch_sass_kernel){0}));
    struct ch_sass_kernel *kernel = *found = &analysis->kernels.items[analysis->kernels.count - 1];
    const char *refusal = reader->launch.refusal;
    kernel->name = strdup(reader->launch.name);
    kernel->refusal = *refusal ? strdup(refusal) : NULL;
    if (!kernel->name || (*refusal && !kernel->refusal))
        return ch_fail_memory();
    for (size_t i = 0; i < reader->listing.instructions.count; i++)
        CH_TRY(add_line(kernel, &reader->listing.instructions.items[i]));
    return CH_OK;
}

static bool is_global(const struct ch_launch_numbers *launch, enum ch_space space, uint64_t address)
{
    if (space != CH_SPACE_GENERIC)
        return space == CH_SPACE_GLOBAL;
    return address - launch->shared_window >= shared_window_bytes &&
           address - launch->local_window >= local_window_bytes;
}

/* An access is aligned to its width, so it lies in one sector. */
static void add_sectors(struct ch_sass_line *line, const struct ch_sass_reader *reader,
                        const struct ch_sass_record *record)
{
    const struct ch_instruction *instruction = &reader->listing.instructions.items[record->index];
    uint64_t sorted[CH_LANES];
    int count = 0;
    for (int lane = 0; lane < __builtin_popcount(record->accessed); lane++) {
        uint64_t address = record->addresses[lane];
        if (!is_global(&reader->launch.numbers, instruction->space, address))
            continue;
        int place = count++;
        for (; place && sorted[place - 1] > address; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = address;
    }
    uint64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        line->sectors += !i || sorted[i] / SECTOR_BYTES != sorted[i - 1] / SECTOR_BYTES;
        bytes += !i || sorted[i] != sorted[i - 1] ? instruction->width : 0;
    }
    line->requests += count > 0;
    line->ideal_sectors += (bytes + SECTOR_BYTES - 1) / SECTOR_BYTES;
}

static void add_warp(struct ch_sass_line *sums, struct ch_sass_reader *reader, uint32_t lanes)
{
    for (struct ch_sass_record record; ch_sass_reader_next_record(reader, &record);) {
        struct ch_sass_line *line = &sums[record.index];
        line->executed++;
        line->active_lanes += (unsigned)__builtin_popcount(record.active);
        line->guarded_lanes += (unsigned)__builtin_popcount(record.guarded);
        line->idle_lanes += (unsigned)__builtin_popcount(lanes & ~record.active);
        if (record.accessed)
            add_sectors(line, reader, &record);
    }
}

static void add_sums(struct ch_sass_line *line, const struct ch_sass_line *sums)
{
    line->executed += sums->executed;
    line->active_lanes += sums->active_lanes;
    line->guarded_lanes += sums->guarded_lanes;
    line->idle_lanes += sums->idle_lanes;
    line->requests += sums->requests;
    line->sectors += sums->sectors;
    line->ideal_sectors += sums->ideal_sectors;
}

struct results {
    struct ch_sass_analysis *analysis;
    struct ch_sass_gaps *gaps;
};

static ch_status add_launch(struct results *results, const struct ch_sass_reader *reader,
                            const struct ch_sass_line *sums)
{
    struct ch_sass_kernel *kernel;
    CH_TRY(find_kernel(results->analysis, reader, &kernel));
    for (size_t i = 0; i < kernel->lines.count; i++)
        add_sums(&kernel->lines.items[i], &sums[i]);
    kernel->launches++;
    kernel->executed += reader->totals.numbers.executed;
    kernel->reported += reader->totals.numbers.reported;
    results->gaps->cut_launches += *reader->totals.cut != '\0';
    if (*reader->totals.cut && !kernel->cut && !(kernel->cut = strdup(reader->totals.cut)))
        return ch_fail_memory();
    return CH_OK;
}

/* A launch is summed apart, since only the checksum at its end shows that its records are sound. */
static ch_status read_launch(void *results, struct ch_sass_reader *reader, const char *path)
{
    (void)path;
    struct ch_sass_line *sums = calloc(reader->listing.instructions.count + 1, sizeof *sums);
    if (!sums)
        return ch_fail_memory();
    for (struct ch_sass_warp warp; ch_sass_reader_next_warp(reader, &warp);)
        add_warp(sums, reader, (uint32_t)warp.lanes);
    ch_status status = ch_sass_reader_status(reader);
    if (status == CH_OK)
        status = add_launch(results, reader, sums);
    free(sums);
    return status;
}

static ch_status note_unreadable(void *results, const char *why)
{
    struct ch_sass_gaps *gaps = ((struct results *)results)->gaps;
    CH_TRY(ch_vector_reserve(&gaps->unreadable, 1));
    char *kept = gaps->unreadable.items[gaps->unreadable.count++] = strdup(why);
    return kept ? CH_OK : ch_fail_memory();
}

static ch_status count_opcode(struct ch_sass_kernel *kernel, const struct ch_sass_line *line)
{
    struct ch_sass_opcode opcode = {.executed = line->executed};
    memcpy(opcode.name, line->opcode, CH_MIN(strcspn(line->opcode, "."), sizeof opcode.name - 1));
    for (size_t i = 0; i < kernel->opcodes.count; i++) {
        if (strcmp(kernel->opcodes.items[i].name, opcode.name) == 0) {
            kernel->opcodes.items[i].executed += line->executed;
            return CH_OK;
        }
    }
    return ch_vector_push(&kernel->opcodes, opcode);
}

static int compare_opcodes(const void *left, const void *right)
{
    const struct ch_sass_opcode *a = left, *b = right;
    if (a->executed == b->executed)
        return strcmp(a->name, b->name);
    return a->executed > b->executed ? -1 : 1;
}

static ch_status count_opcodes(struct ch_sass_kernel *kernel)
{
    for (size_t i = 0; i < kernel->lines.count; i++)
        if (kernel->lines.items[i].executed)
            CH_TRY(count_opcode(kernel, &kernel->lines.items[i]));
    if (kernel->opcodes.count)
        qsort(kernel->opcodes.items, kernel->opcodes.count, sizeof *kernel->opcodes.items,
              compare_opcodes);
    return CH_OK;
}

ch_status ch_sass_analyse(const char *folder, struct ch_sass_analysis *analysis,
                          struct ch_sass_gaps *gaps)
{
    *analysis = (struct ch_sass_analysis){0};
    *gaps = (struct ch_sass_gaps){0};
    CH_TRY(ch_sass_visit_readable(folder, read_launch, note_unreadable,
                                  &(struct results){analysis, gaps}));
    for (size_t i = 0; i < analysis->kernels.count; i++)
        CH_TRY(count_opcodes(&analysis->kernels.items[i]));
    return CH_OK;
}

void ch_sass_gaps_free(struct ch_sass_gaps *gaps)
{
    for (size_t i = 0; i < gaps->unreadable.count; i++)
        free(gaps->unreadable.items[i]);
    ch_vector_free(&gaps->unreadable);
}

static void free_kernel(struct ch_sass_kernel *kernel)
{
    for (size_t i = 0; i < kernel->lines.count; i++) {
        free(kernel->lines.items[i].opcode);
        free(kernel->lines.items[i].text);
        free(kernel->lines.items[i].file);
    }
    ch_vector_free(&kernel->lines);
    ch_vector_free(&kernel->opcodes);
    free(kernel->name);
    free(kernel->refusal);
    free(kernel->cut);
}

void ch_sass_analysis_free(struct ch_sass_analysis *analysis)
{
    for (size_t i = 0; i < analysis->kernels.count; i++)
        free_kernel(&analysis->kernels.items[i]);
    ch_vector_free(&analysis->kernels);
}
