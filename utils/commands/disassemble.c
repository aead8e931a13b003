#include "commands/disassemble.h"

#include "analyse/keyed.h"
#include "read/disassembly.h"
#include "services/sass/nvdisasm.h"
#include "services/sass/syntax.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Each function costs a run of nvdisasm. */
enum { MOST_FUNCTIONS = 64, THREADS = 8 };

struct function {
    uint64_t key, code, samples;
    const char *symbol;
    char *rows; /* of the file */
    char failure[256];
};

struct job {
    const char *folder;
    struct ch_keyed functions;
    atomic_size_t next;
};

static ch_status count_samples(void *context, const struct ch_process *process,
                               const struct ch_record *record)
{
    struct job *job = context;
    if (!record->pc.file)
        return CH_OK;
    const char *symbol = ch_process_string(process, record->pc.symbol);
    uint64_t key = record->pc.code ^ ch_hash_text(symbol);
    struct function *function = CH_KEYED_FIND(&job->functions, key, struct function);
    if (!function)
        return ch_fail_memory();
    function->code = record->pc.code;
    function->symbol = symbol;
    const struct ch_stall_count *counts = record->tail;
    for (size_t i = 0; i < record->tail_size / sizeof *counts; i++)
        function->samples += counts[i].samples;
    return CH_OK;
}

static int compare_samples(const void *left, const void *right)
{
    const struct function *a = left, *b = right;
    return (a->samples < b->samples) - (a->samples > b->samples);
}

/* Since Volta, an instruction with a late result names one of six counters that tracks it, and
 * another waits for a set of those. */
struct scoreboard {
    unsigned sets, waits_for;
};

static struct scoreboard scoreboard_at(const struct ch_elf *elf, const struct ch_elf_kernel *kernel,
                                       size_t index)
{
    enum { LAST_WORD = 12, SETS_AT = 14, WAITS_AT = 20, ALL_SIX = 0x3f };
    uint32_t control =
        ch_elf_word(elf, kernel->text.sh_offset + index * CH_INSTRUCTION_BYTES + LAST_WORD);
    return (struct scoreboard){1U << (control >> SETS_AT & 7) & ALL_SIX,
                               control >> WAITS_AT & ALL_SIX};
}

static bool is_slow_load(const struct ch_instruction *instruction)
{
    return (instruction->space && instruction->space != CH_SPACE_SHARED) ||
           ch_syntax_is(instruction->text, "TEX TLD TLD4 TXD SULD");
}

/* The nearest load above that it waits for, and that nothing between has waited for; or -1. */
static int64_t find_load(const struct ch_elf *elf, const struct ch_elf_kernel *kernel,
                         const struct ch_sass_listing *listing, size_t index)
{
    for (unsigned pending = scoreboard_at(elf, kernel, index).waits_for; pending && index--;) {
        struct scoreboard earlier = scoreboard_at(elf, kernel, index);
        if (earlier.sets & pending && is_slow_load(&listing->instructions.items[index]))
            return (int64_t)index;
        pending &= ~earlier.waits_for;
    }
    return -1;
}

static ch_status format_rows(struct function *function, const struct ch_elf *elf,
                             const struct ch_elf_kernel *kernel,
                             const struct ch_sass_listing *listing)
{
    size_t size;
    FILE *out = open_memstream(&function->rows, &size);
    if (!out)
        return ch_fail_memory();
    fprintf(out, "function\t%016" PRIx64 "\t%s\n", function->code, function->symbol);
    const char *file = NULL;
    for (size_t i = 0; i < listing->instructions.count; i++) {
        const struct ch_instruction *instruction = &listing->instructions.items[i];
        if (instruction->file != file)
            fprintf(out, "file\t%s\n", instruction->file ? instruction->file : "");
        file = instruction->file;
        fprintf(out, "%zx\t%u\t", i * CH_INSTRUCTION_BYTES, instruction->line);
        int64_t load = find_load(elf, kernel, listing, i);
        if (load >= 0)
            fprintf(out, "%" PRIx64, load * CH_INSTRUCTION_BYTES);
        fprintf(out, "\t%s\n", instruction->text);
    }
    return fclose(out) == 0 ? CH_OK : ch_fail_memory();
}

static ch_status list_function(struct function *function, const char *bytes, size_t size)
{
    struct ch_elf elf;
    struct ch_elf_kernel kernel;
    struct ch_sass_listing listing;
    CH_TRY(ch_elf_open(&elf, bytes, size));
    CH_TRY(ch_elf_find_kernel(&elf, function->symbol, &kernel));
    ch_status status = ch_nvdisasm_list(&elf, &kernel, &listing);
    if (status == CH_OK)
        status = format_rows(function, &elf, &kernel, &listing);
    ch_sass_listing_free(&listing);
    return status;
}

static ch_status disassemble(const char *folder, struct function *function)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, CH_CODE_PATH_FORMAT, folder, function->code);
    struct stat facts;
    FILE *file = fopen(path, "re");
    char *bytes =
        file && fstat(fileno(file), &facts) == 0 ? malloc((size_t)facts.st_size + 1) : NULL;
    ch_status status =
        bytes ? list_function(function, bytes, fread(bytes, 1, (size_t)facts.st_size, file))
              : ch_fail(CH_ESYSTEM, "cannot read %.200s: %s", path, strerror(errno));
    free(bytes);
    if (file)
        fclose(file);
    return status;
}

static size_t count_wanted(const struct job *job)
{
    return CH_MIN(job->functions.list.count, MOST_FUNCTIONS);
}

static void *work(void *context)
{
    struct job *job = context;
    for (size_t index; (index = job->next++) < count_wanted(job);) {
        struct function *function = job->functions.list.items[index];
        if (disassemble(job->folder, function) != CH_OK)
            snprintf(function->failure, sizeof function->failure, "%s", ch_error_text());
    }
    return NULL;
}

static void work_together(struct job *job)
{
    pthread_t threads[THREADS - 1];
    size_t started = 0;
    while (started < CH_COUNT_OF(threads) &&
           pthread_create(&threads[started], NULL, work, job) == 0)
        started++;
    work(job);
    while (started)
        pthread_join(threads[--started], NULL);
}

static ch_status write_rows(const struct job *job)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/" CH_CODE_SUBFOLDER "/" CH_DISASSEMBLY_FILE, job->folder);
    FILE *out = fopen(path, "we");
    ch_status status = CH_OK;
    for (size_t i = 0; out && i < count_wanted(job); i++) {
        const struct function *function = job->functions.list.items[i];
        if (*function->failure)
            status = ch_fail(CH_EFORMAT, "%s", function->failure);
        else
            fputs(function->rows, out);
    }
    if (!out || (ferror(out) | fclose(out)))
        return ch_fail(CH_ESYSTEM, "cannot write %.300s: %s", path, strerror(errno));
    return status;
}

static ch_status disassemble_all(struct job *job, const struct ch_run *run)
{
    char nvdisasm[PATH_MAX];
    CH_TRY(ch_run_each(run, CH_RECORD_PC, count_samples, job));
    if (!job->functions.list.count)
        return CH_OK;
    CH_TRY(ch_nvdisasm_find(nvdisasm));
    ch_keyed_sort(&job->functions, compare_samples);
    work_together(job);
    return write_rows(job);
}

static void release_function(void *function)
{
    free(((struct function *)function)->rows);
}

ch_status ch_disassemble_run(const char *folder)
{
    struct ch_run *run;
    CH_TRY(ch_run_open_without_ranges(folder, &run));
    struct job job = {.folder = folder};
    ch_status status = disassemble_all(&job, run);
    ch_keyed_free(&job.functions, release_function);
    ch_run_close(run);
    return status;
}
