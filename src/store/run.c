/* The files of a folder as one run: in one order, on one clock, with one list of events. */
#include "base/clock.h"
#include "base/log.h"
#include "store/process.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Takes over the path, which is NULL if there was no memory for it. */
static ch_status add_file(struct ch_run *run, char *path)
{
    struct ch_process process = {0};
    process.path = path;
    ch_status status = path ? ch_process_load(&process) : ch_fail_memory();
    if (status == CH_OK && !process.command)
        ch_log("%s is incomplete: it ends before its first record", path);
    else if (status == CH_OK && (status = ch_vector_push(&run->processes, process)) == CH_OK)
        return CH_OK;
    ch_process_free(&process);
    return status;
}

static bool has_our_suffix(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return name[0] != '.' && suffix && !strcmp(suffix, CH_STORE_SUFFIX);
}

static ch_status add_files(struct ch_run *run, const char *path)
{
    DIR *folder = opendir(path);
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

static ch_status load(struct ch_run *run, const char *path)
{
    CH_TRY(add_files(run, path));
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
    return CH_OK;
}

ch_status ch_run_open(const char *path, struct ch_run **run)
{
    *run = calloc(1, sizeof **run);
    ch_status status = *run ? load(*run, path) : ch_fail_memory();
    if (status != CH_OK) {
        ch_run_close(*run);
        *run = NULL;
    }
    return status;
}

void ch_run_close(struct ch_run *run)
{
    if (!run)
        return;
    for (size_t i = 0; i < run->processes.count; i++)
        ch_process_free(&run->processes.items[i]);
    ch_vector_free(&run->processes);
    ch_vector_free(&run->events);
    free(run);
}

void ch_run_warn(const struct ch_run *run)
{
    for (size_t i = 0; i < run->processes.count; i++) {
        const struct ch_process *process = &run->processes.items[i];
        if (!process->complete)
            ch_log("%s is incomplete: " CH_INCOMPLETE_REASON, process->path);
        if (process->dropped)
            ch_log("%s lacks %" PRIu64 " records, which were dropped", process->path,
                   process->dropped);
    }
}
