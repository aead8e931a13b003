/* The files of a folder as one run: in one order, on one clock, with one list of events. */
#include "base/clock.h"
#include "base/log.h"
#include "read/process.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static ch_status add_gap(struct ch_run *run, const char *subject, const char *message)
{
    struct ch_run_gap gap = {strdup(subject), strdup(message)};
    if (gap.subject && gap.message && ch_vector_push(&run->gaps, gap) == CH_OK)
        return CH_OK;
    free(gap.subject);
    free(gap.message);
    return ch_fail_memory();
}

/* Takes over the path, which is NULL if there was no memory for it. */
static ch_status add_file(struct ch_run *run, char *path)
{
    struct ch_process process = {0};
    process.path = path;
    ch_status status = path ? ch_process_load(&process, run->omits_ranges) : ch_fail_memory();
    if (status == CH_OK && (status = ch_vector_push(&run->processes, process)) == CH_OK)
        return CH_OK;
    if (path && (status == CH_EFORMAT || status == CH_ESYSTEM))
        status = add_gap(run, path, ch_error_text());
    ch_process_free(&process);
    return status == CH_ENOSUPPORT ? CH_EFORMAT : status;
}

static bool has_our_suffix(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return name[0] != '.' && suffix && !strcmp(suffix, CH_STORE_SUFFIX);
}

static int compare_gaps(const void *left, const void *right)
{
    return strverscmp(((const struct ch_run_gap *)left)->subject,
                      ((const struct ch_run_gap *)right)->subject);
}

static ch_status add_files(struct ch_run *run, const char *path, bool *is_folder)
{
    DIR *folder = opendir(path);
    *is_folder = folder;
    if (!folder && errno == ENOTDIR)
        return add_file(run, strdup(path));
    if (!folder)
        return ch_fail(CH_ESYSTEM, "cannot read %s: %s", path, strerror(errno));
    ch_status status = CH_OK;
    for (const struct dirent *entry; status == CH_OK && (entry = readdir(folder));) {
        char *file = NULL;
        if (has_our_suffix(entry->d_name))
            status = add_file(run, asprintf(&file, "%s/%s", path, entry->d_name) < 0 ? NULL : file);
    }
    closedir(folder);
    if (run->gaps.count)
        qsort(run->gaps.items, run->gaps.count, sizeof *run->gaps.items, compare_gaps);
    return status;
}

static int compare_processes(const void *left, const void *right)
{
    const struct ch_process *a = left, *b = right;
    int order = COMPARE(a->info.rank, b->info.rank);
    if (!order)
        order = strcmp(a->info.host, b->info.host);
    if (!order)
        order = COMPARE(a->info.realtime_ns, b->info.realtime_ns);
    return order ? order : strcmp(a->path, b->path);
}

static uint64_t own_date_shift(const struct ch_process *process)
{
    return process->info.realtime_ns - process->info.monotonic_ns;
}

/* Processes of one boot share the monotonic clock exactly, whatever was done to the date between
 * their starts; unless they are far apart, as in different time namespaces. */
static uint64_t date_shift(const struct ch_run *run, const struct ch_process *process)
{
    uint64_t own = own_date_shift(process);
    for (const struct ch_process *other = run->processes.items; other != process; other++) {
        uint64_t shared = own_date_shift(other);
        bool is_near = own - shared + CH_NS_PER_SECOND < 2 * CH_NS_PER_SECOND;
        if (is_near && other->info.boot_id[0] &&
            !strcmp(other->info.boot_id, process->info.boot_id))
            return shared;
    }
    return own;
}

static void merge_clocks(struct ch_run *run)
{
    run->start_realtime_ns = UINT64_MAX;
    for (size_t i = 0; i < run->processes.count; i++) {
        struct ch_process *process = &run->processes.items[i];
        process->clock_shift = date_shift(run, process);
        run->start_realtime_ns =
            CH_MIN(run->start_realtime_ns, ch_process_time(process, process->first_ns));
    }
    for (size_t i = 0; i < run->processes.count; i++) {
        struct ch_process *process = &run->processes.items[i];
        process->clock_shift -= run->start_realtime_ns;
        run->duration_ns = CH_MAX(run->duration_ns, ch_process_time(process, process->last_ns));
    }
}

/* A name that one process lists twice has one column. */
static ch_status find_column(struct ch_run *run, struct ch_run_event event, size_t *column)
{
    for (*column = 0; *column < run->events.count; ++*column) {
        struct ch_run_event *known = &run->events.items[*column];
        if (strcmp(known->name, event.name) != 0)
            continue;
        if (known->flags & CH_EVENT_UNKNOWN)
            *known = event;
        return CH_OK;
    }
    return ch_vector_push(&run->events, event);
}

static ch_status merge_events(struct ch_run *run, struct ch_process *process)
{
    for (size_t i = 0; i < process->events.count; i++) {
        const struct ch_record_event *record = &process->events.items[i];
        struct ch_run_event event = {ch_process_string(process, record->name),
                                     ch_process_string(process, record->unit), record->flags};
        size_t column = SIZE_MAX;
        if (record->header.type)
            CH_TRY(find_column(run, event, &column));
        CH_TRY(ch_vector_push(&process->event_columns,
                              event.flags & CH_EVENT_UNKNOWN ? SIZE_MAX : column));
    }
    return CH_OK;
}

/* Adds the ranks from `first` to just before `end`. Returns how many those are. */
static int64_t list_ranks(char *text, size_t size, int64_t first, int64_t end)
{
    size_t length = strlen(text);
    const char *comma = length ? ", " : "";
    if (end <= first)
        return 0;
    if (size - length < sizeof ", 2147483647-4294967295, ...")
        snprintf(text + length, size - length, "%s", strchr(text, '.') ? "" : ", ...");
    else if (end == first + 1)
        snprintf(text + length, size - length, "%s%" PRId64, comma, first);
    else
        snprintf(text + length, size - length, "%s%" PRId64 "-%" PRId64, comma, first, end - 1);
    return end - first;
}

/* The processes are in order. Where the launcher did not give the job's size, its end may be lost
 * unnoticed. */
static ch_status find_missing_ranks(struct ch_run *run)
{
    char list[160] = "", subject[sizeof list + 8], message[sizeof subject + 128];
    int64_t next = 0, count = 0, missing = 0;
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct ch_record_process *info = &run->processes.items[i].info;
        missing += list_ranks(list, sizeof list, next, info->rank);
        next = CH_MAX(next, (int64_t)info->rank + 1);
        count = CH_MAX(count, info->rank_count);
    }
    missing += list_ranks(list, sizeof list, next, count);
    snprintf(subject, sizeof subject, "rank%s %s", missing > 1 ? "s" : "", list);
    snprintf(message, sizeof message,
             "there are no records of %s, which never started CUDA, ran without cudahook, or lost "
             "%s",
             subject, missing > 1 ? "their files" : "its file");
    return missing ? add_gap(run, subject, message) : CH_OK;
}

static ch_status load(struct ch_run *run, const char *path)
{
    bool is_folder = false;
    CH_TRY(add_files(run, path, &is_folder));
    if (!run->processes.count && run->gaps.count)
        return ch_fail(CH_EFORMAT, "%s", run->gaps.items[0].message);
    if (!run->processes.count)
        return ch_fail(CH_EFORMAT,
                       "%s holds no run: there is no *" CH_STORE_SUFFIX " file with records", path);
    qsort(run->processes.items, run->processes.count, sizeof *run->processes.items,
          compare_processes);
    merge_clocks(run);
    for (size_t i = 0; i < run->processes.count; i++) {
        run->processes.items[i].index = i;
        CH_TRY(merge_events(run, &run->processes.items[i]));
        CH_TRY(ch_process_parse_recipes(&run->processes.items[i]));
    }
    return is_folder ? find_missing_ranks(run) : CH_OK;
}

static ch_status open_run(const char *path, bool omits_ranges, struct ch_run **run)
{
    *run = calloc(1, sizeof **run);
    if (*run)
        (*run)->omits_ranges = omits_ranges;
    ch_status status = *run ? load(*run, path) : ch_fail_memory();
    if (status != CH_OK) {
        ch_run_close(*run);
        *run = NULL;
    }
    return status;
}

ch_status ch_run_open(const char *path, struct ch_run **run)
{
    return open_run(path, false, run);
}

ch_status ch_run_open_without_ranges(const char *path, struct ch_run **run)
{
    return open_run(path, true, run);
}

const struct ch_process *ch_run_main_process(const struct ch_run *run)
{
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct ch_process *process = &run->processes.items[i];
        if (process->counts[CH_RECORD_KERNEL] || process->counts[CH_RECORD_LAUNCH])
            return process;
    }
    return run->processes.items;
}

void ch_run_close(struct ch_run *run)
{
    if (!run)
        return;
    for (size_t i = 0; i < run->processes.count; i++)
        ch_process_free(&run->processes.items[i]);
    ch_vector_free(&run->processes);
    ch_vector_free(&run->events);
    for (size_t i = 0; i < run->gaps.count; i++) {
        free(run->gaps.items[i].subject);
        free(run->gaps.items[i].message);
    }
    ch_vector_free(&run->gaps);
    free(run);
}

#define ANY_PROCESS(field)                                                                         \
    bool ch_run_##field(const struct ch_run *run)                                                  \
    {                                                                                              \
        for (size_t i = 0; i < run->processes.count; i++)                                          \
            if (run->processes.items[i].field)                                                     \
                return true;                                                                       \
        return false;                                                                              \
    }

ANY_PROCESS(lacks_page_faults)
ANY_PROCESS(has_patched_kernels)
ANY_PROCESS(has_range_values)

#define MOVED                                                                                      \
    "cudahook's backup moved managed memory to the GPU, so they lack page faults and migrations "  \
    "that the program has alone"
#define PATCHED                                                                                    \
    "some launches ran with counting instructions patched in, and took longer than alone"

const char *ch_run_time_caveat(const struct ch_run *run)
{
    if (ch_run_has_patched_kernels(run))
        return ch_run_lacks_page_faults(run) ? MOVED "; and " PATCHED : PATCHED;
    return ch_run_lacks_page_faults(run) ? MOVED : NULL;
}

void ch_run_warn(const struct ch_run *run)
{
    if (ch_run_time_caveat(run))
        ch_log("the kernels' times are not the program's own: %s", ch_run_time_caveat(run));
    for (size_t i = 0; i < run->gaps.count; i++)
        ch_log("the run is incomplete: %s", run->gaps.items[i].message);
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct ch_process *process = &run->processes.items[i];
        if (!process->complete)
            ch_log("%s is incomplete: " CH_INCOMPLETE_REASON, process->path);
        if (process->dropped)
            ch_log("%s lacks %" PRIu64 " records, which were dropped", process->path,
                   process->dropped);
    }
}
