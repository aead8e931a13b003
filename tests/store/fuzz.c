/*
 * Damaged files must be refused or read, and never crash or hang the reader or an export. This is a
 * short seeded run; with -DLIBFUZZER and -fsanitize=fuzzer it is a target for libFuzzer.
 */
#include "store/sample.h"
#include "unit/seeded.h"
#include "write/export.h"

enum { ROUNDS = 1000, OTF2_EVERY = 16, MAX_SIZE = 16384 };

static const char *folder;
static char input_path[PATH_MAX];
static size_t opened, refused, failed_exports;

static void export_text(const struct ch_run *run)
{
    static const char *const tables[] = {"kernels", "copies", "ranges", "overhead",
                                         "errors",  "calls",  "memory", "processes"};
    FILE *sink = fopen("/dev/null", "w");
    tap_require(sink);
    for (size_t i = 0; i < CH_COUNT_OF(tables); i++)
        failed_exports += ch_export_csv(run, ch_csv_table_named(tables[i]), true, sink) != CH_OK;
    failed_exports += ch_export_chrome(run, sink) != CH_OK;
    fclose(sink);
}

static void export_otf2(const struct ch_run *run)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/otf2", folder);
    ch_status status = ch_export_otf2(run, path);
    failed_exports += status != CH_OK && status != CH_ENOSUPPORT;
    folder_remove(path);
}

static void try_input(const uint8_t *bytes, size_t size)
{
    struct ch_run *run = NULL;
    FILE *file = fopen(input_path, "w");
    tap_require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    if (ch_run_open(folder, &run) != CH_OK) {
        refused++;
        return;
    }
    export_text(run);
    if (opened++ % OTF2_EVERY == 0)
        export_otf2(run);
    ch_run_close(run);
}

static void remove_folder(void)
{
    folder_remove(folder);
}

static void prepare(void)
{
    folder = folder_new();
    atexit(remove_folder);
    snprintf(input_path, sizeof input_path, "%s/first" CH_STORE_SUFFIX, folder);
    sample_first_rank(folder);
    sample_second_rank(folder);
}

#ifdef LIBFUZZER
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!folder)
        prepare();
    try_input(bytes, size);
    if (failed_exports)
        abort();
    return 0;
}
#else
static void damage(uint8_t *bytes, size_t size)
{
    static const uint32_t edges[] = {0,     1,         2,          7,          255,
                                     65535, INT32_MAX, 0x80000000, 0x7ff00000, UINT32_MAX};
    uint8_t *word = bytes + 4 * seeded_below(size / 4 - 1);
    size_t way = seeded_below(4);
    if (way == 0)
        word[seeded_below(4)] ^= (uint8_t)(1 << seeded_below(8));
    else if (way == 1)
        memcpy(word, &edges[seeded_below(CH_COUNT_OF(edges))], 4);
    else if (way == 2)
        memmove(word, bytes + 4 * seeded_below(size / 4 - 1), 8);
    else
        word[0] = (uint8_t)seeded_below(CH_RECORD_TYPE_COUNT + 1);
}

int main(void)
{
    static uint8_t sound[MAX_SIZE], damaged[MAX_SIZE];
    prepare();
    FILE *file = fopen(input_path, "r");
    tap_require(file);
    size_t size = fread(sound, 1, sizeof sound, file);
    tap_require(feof(file) && fclose(file) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(damaged, sound, size);
        for (size_t i = 1 + seeded_below(24); i > 0; i--)
            damage(damaged, size);
        try_input(damaged, seeded_below(8) ? size : size - seeded_below(size - 256));
    }
    tap_ok(opened > ROUNDS / 2 && refused > 0, "%zu files were read, and %zu refused", opened,
           refused);
    tap_equal(failed_exports, 0, "all that were read could be exported");
    return tap_done();
}
#endif
