/* Files of other releases and other hosts, cut files, and the join of records into rows. */
#include "read/sorter.h"
#include "store/sample.h"
#include "unit/seeded.h"

#include <sys/stat.h>

static const char *folder;

static FILE *begin_file(void)
{
    FILE *file = file_new(folder, "only", CH_STORE_VERSION);
    PUT(file, process, .monotonic_ns = 1, .realtime_ns = 1);
    return file;
}

static struct ch_run *end_file(FILE *file)
{
    PUT(file, end, .time_ns = 2);
    fclose(file);
    return run_of(folder);
}

static void test_refusals(void)
{
    struct ch_run *run = NULL;
    tap_equal(ch_run_open(folder, &run), CH_EFORMAT, "an empty folder is refused");
    tap_contains(ch_error_text(), "holds no run", "as holding no run");
    fclose(file_new(folder, "only", CH_STORE_VERSION + 1));
    tap_equal(ch_run_open(folder, &run), CH_EFORMAT, "a newer version is refused");
    tap_contains(ch_error_text(), "only.cudahook has format version 2", "by its file and version");
    tap_contains(ch_error_text(), "use a newer cudahook", "with the remedy");
    tap_equal(ch_run_open("/proc/self/exe", &run), CH_EFORMAT, "another kind of file is refused");
}

static ch_status keep_record(void *kept, const struct ch_process *process,
                             const struct ch_record *record)
{
    (void)process;
    *(struct ch_record *)kept = *record;
    return CH_OK;
}

static void test_other_releases(void)
{
    struct {
        struct ch_record_string known;
        uint64_t added;
    } longer = {{.id = 9}, UINT64_MAX};
    struct ch_record_call call = {.start_ns = 5, .end_ns = 6, .correlation = 7};
    struct ch_record found;
    FILE *file = begin_file();
    file_put_raw(file, 4000, &longer, sizeof longer, "x", 1);
    file_put_raw(file, CH_RECORD_STRING, &longer, sizeof longer, "tail", 4);
    PUT(file, call, .correlation = 3);
    file_put_raw(file, CH_RECORD_CALL, &call, offsetof(struct ch_record_call, correlation), NULL,
                 0);
    PUT(file, device, .device = 1, .name = 9, .sm_count = 1, .peak_fp32 = 3);
    PUT(file, device, .device = 1, .sm_count = 132, .peak_fp64 = 4);
    struct ch_run *run = end_file(file);
    const struct ch_process *process = run->processes.items;
    const struct ch_record_device *device = ch_process_device(process, 1);
    tap_ok(process->complete, "a type from a later release is passed over");
    tap_ok(!strcmp(ch_process_string(process, 9), "tail"), "so is a field, and the tail is found");
    tap_require(ch_run_each(run, CH_RECORD_CALL, keep_record, &found) == CH_OK);
    tap_ok(found.call.end_ns == 6 && found.call.correlation == 0, "a field that is missing is 0");
    tap_ok(device->name == 9 && device->sm_count == 132 && device->peak_fp32 == 3 &&
               device->peak_fp64 == 4,
           "a device's records add up");
    ch_run_close(run);
}

static void test_layouts(void)
{
    static const size_t released[] = {176, 16, 24, 16,  136, 24, 16, 24, 64, 144, 80, 72,
                                      48,  64, 32, 160, 40,  40, 40, 32, 0,  16,  16, 48,
                                      0,   0,  0,  56,  0,   0,  0,  32, 16, 48};
#define X(number, NAME, name)                                                                      \
    tap_ok(sizeof(struct ch_record_##name) == released[(number)-1],                                \
           "type %d is " #name ", of %zu bytes", number, sizeof(struct ch_record_##name));
    CH_RECORD_TYPES(X)
#undef X
}

static void test_every_cut(void)
{
    char path[PATH_MAX];
    struct stat whole;
    struct ch_run *run = NULL;
    size_t wrong = 0;
    uint64_t kernels = UINT64_MAX;
    sample_first_rank(folder);
    snprintf(path, sizeof path, "%s/first.cudahook", folder);
    tap_require(stat(path, &whole) == 0);
    for (off_t size = whole.st_size - 1; size >= 256; size--) {
        tap_require(truncate(path, size) == 0);
        run = run_of(path);
        uint64_t found = run->processes.items->counts[CH_RECORD_KERNEL];
        wrong += run->processes.items->complete ||
                 (kernels == UINT64_MAX ? found != 9 : kernels - found > 1);
        kernels = found;
        ch_run_close(run);
    }
    tap_equal(wrong, 0, "cut at any byte, a file is incomplete and keeps its whole records");
    tap_require(truncate(path, 0) == 0);
    run = run_of(folder);
    tap_equal(run->processes.count, 1, "an empty file does not spoil the others");
    ch_run_close(run);
    unlink(path);
}

static void test_clocks(void)
{
    static const struct ch_record_process processes[] = {
        {.monotonic_ns = 1000, .realtime_ns = 9000000000, .rank = 0, .boot_id = "a"},
        {.monotonic_ns = 2000, .realtime_ns = 9000001300, .rank = 1, .boot_id = "a"},
        {.monotonic_ns = 5, .realtime_ns = 9000000700, .rank = 2, .boot_id = "b"},
        {.monotonic_ns = 7000000000, .realtime_ns = 9000000050, .rank = 10, .boot_id = "a"},
    };
    static const char *const names[] = {"the first", "a drifted date", "another host",
                                        "another time namespace"};
    static const uint64_t expected[] = {0, 1000, 700, 50};
    for (size_t i = 0; i < CH_COUNT_OF(processes); i++) {
        FILE *file = file_new(folder, i ? names[i] : "only", CH_STORE_VERSION);
        file_put_raw(file, CH_RECORD_PROCESS, &processes[i], sizeof *processes, NULL, 0);
        fclose(file);
    }
    struct ch_run *run = run_of(folder);
    for (size_t i = 0; i < CH_COUNT_OF(processes); i++)
        tap_equal(ch_process_time(&run->processes.items[i], processes[i].monotonic_ns), expected[i],
                  "one clock: %s", names[i]);
    ch_run_close(run);
}

static void test_sorter(size_t count, size_t chunk_size)
{
    struct ch_sorter sorter = {.chunk_size = chunk_size};
    struct ch_sort_entry entry, last = {0};
    size_t found = 0, wrong = 0;
    for (size_t i = 1; i <= count; i++)
        tap_require(ch_sorter_add(&sorter, (uint64_t)seeded_below(50) << 8 * seeded_below(8), i) ==
                    CH_OK);
    tap_require(ch_sorter_sort(&sorter) == CH_OK);
    for (; ch_sorter_next(&sorter, &entry); last = entry, found++)
        wrong += entry.key < last.key || (entry.key == last.key && entry.value <= last.value);
    tap_ok(found == count && !wrong, "%zu entries in chunks of %zu are sorted, and ties keep order",
           count, chunk_size);
    ch_sorter_free(&sorter);
}

struct seen {
    uint64_t rows, wrong;
    char text[256];
};

static ch_status check_joined(void *context, const struct ch_kernel_row *row)
{
    struct seen *seen = context;
    uint64_t i = ++seen->rows;
    seen->wrong += !row->kernel || !row->launch || !row->call || !row->values ||
                   row->span.start_ns != i || row->launch->time_ns != i || row->thread != i ||
                   row->values[0] != (double)i;
    return CH_OK;
}

static void put_part(FILE *file, uint32_t i, size_t part)
{
    double value = i;
    if (part == 0)
        PUT(file, call, .correlation = i, .thread = i);
    else if (part == 1)
        PUT(file, launch, .correlation = i, .time_ns = i);
    else if (part == 2)
        PUT(file, kernel, .span = {.correlation = i, .start_ns = i});
    else
        PUT_WITH(file, &value, sizeof value, measurement, .correlation = i);
}

/* Enough records that the index does not fit in memory. The stride is prime, so it visits all. */
static void test_scattered_records(void)
{
    enum { LAUNCHES = 70000, PARTS = 4, STRIDE = 104729 };
    struct seen seen = {0};
    FILE *file = begin_file();
    PUT(file, event, .name = file_string(file, "event"));
    for (uint64_t i = 0; i < LAUNCHES * PARTS; i++) {
        uint64_t place = i * STRIDE % (LAUNCHES * PARTS);
        put_part(file, (uint32_t)(place / PARTS + 1), place % PARTS);
    }
    struct ch_run *run = end_file(file);
    tap_require(ch_run_rows(run, &(struct ch_row_visitor){.kernel = check_joined}, &seen) == CH_OK);
    tap_ok(seen.rows == LAUNCHES && !seen.wrong, "records in any order are joined, in call order");
    ch_run_close(run);
}

static ch_status list_row(void *context, const struct ch_kernel_row *row)
{
    struct seen *seen = context;
    size_t length = strlen(seen->text);
    snprintf(seen->text + length, sizeof seen->text - length, "%s%s%d=%g ",
             row->is_in_whole_graph ? "in " : "", row->name, (int)row->span.start_ns,
             row->values ? row->values[0] : -1);
    return CH_OK;
}

/* `ran` has a letter for each kernel, in the order of their starts. `selected` has one for each
 * index in the graph, or a dot; the value that is measured is the index. */
static void test_graph(const char *ran, const char *selected, const char *rows, const char *name)
{
    struct seen seen = {0};
    FILE *file = begin_file();
    PUT(file, event, .name = file_string(file, "event"));
    for (size_t i = strlen(ran); i-- > 0;)
        PUT(file, kernel, .span = {.correlation = 4, .start_ns = i + 1, .graph_node = i + 1},
            .shape = sample_shape(file, (char[]){ran[i], 0}, 1));
    for (uint32_t i = (uint32_t)strlen(selected); i-- > 0;) {
        double value = i;
        if (selected[i] == '.')
            continue;
        PUT_WITH(file, &value, sizeof value, measurement, .correlation = 4, .index_in_graph = i);
        PUT(file, launch, .correlation = 4, .index_in_graph = i,
            .flags = selected[i] == 'G' ? CH_LAUNCH_WHOLE_GRAPH : CH_LAUNCH_IN_GRAPH,
            .shape = sample_shape(file, (char[]){selected[i], 0}, 1));
    }
    struct ch_run *run = end_file(file);
    tap_require(ch_run_rows(run, &(struct ch_row_visitor){.kernel = list_row}, &seen) == CH_OK);
    if (!tap_ok(!strcmp(seen.text, rows), "graph: %s", name))
        tap_note("got %s", seen.text);
    ch_run_close(run);
}

static ch_status keep_cause(void *cause, const struct ch_kernel_row *row)
{
    *(const char **)cause = row->cause;
    return CH_OK;
}

static void test_lost_measurement(void)
{
    const char *cause = NULL;
    FILE *file = begin_file();
    PUT(file, event, .name = file_string(file, "event"));
    PUT(file, launch, .correlation = 1);
    struct ch_run *run = end_file(file);
    tap_require(ch_run_rows(run, &(struct ch_row_visitor){.kernel = keep_cause}, &cause) == CH_OK);
    tap_contains(cause, "not recorded", "a launch whose measurement was lost says so");
    ch_run_close(run);
}

int main(void)
{
    folder = folder_new();
    test_layouts();
    test_refusals();
    test_other_releases();
    test_every_cut();
    test_sorter(0, 10);
    test_sorter(1000, 1000);
    test_sorter(10000, 1000);
    test_sorter(10001, 7);
    test_scattered_records();
    test_graph("aba", "aba", "a1=0 b2=1 a3=2 ", "a chain");
    test_graph("aaa", ".a.", "a1=-1 a2=1 a3=-1 ", "one of three alike was selected");
    test_graph("baa", "aab", "b1=2 a2=0 a3=1 ", "branches ran in another order");
    test_graph("a", "ab", "a1=0 b0=1 ", "a launch whose kernel was lost keeps its row");
    test_graph("a", "G", "in a1=-1 G0=0 ", "values of a whole graph go to none of its kernels");
    test_lost_measurement();
    test_clocks();
    folder_remove(folder);
    return tap_done();
}
