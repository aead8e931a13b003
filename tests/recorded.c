#include "recorded.h"

#include "read/reader.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char folder[PATH_MAX / 2];
static pid_t owner;
static struct ch_run *run;
static const struct ch_process *process;
static CH_VECTOR(struct ch_record) records[CH_RECORD_TYPE_COUNT];
static bool has_records;

static void remove_folder(void)
{
    char pattern[PATH_MAX];
    glob_t files = {0};
    if (owner != getpid())
        return;
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
    rmdir(folder);
}

const char *recorded_folder(void)
{
    const char *parent = getenv("TMPDIR");
    remove_folder();
    snprintf(folder, sizeof folder, "%s/cudahook-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(folder) || (owner != getpid() && atexit(remove_folder)))
        abort();
    owner = getpid();
    setenv("PAPI_CUDAHOOK_TRACE", folder, 1);
    return folder;
}

static uint64_t size_of(const struct ch_process *candidate)
{
    uint64_t size = 0;
    for (int type = 0; type < CH_RECORD_TYPE_COUNT; type++)
        size += candidate->counts[type];
    return size;
}

size_t recorded_load(void)
{
    if (run)
        ch_run_close(run);
    run = NULL;
    process = NULL;
    has_records = false;
    for (int type = 0; type < CH_RECORD_TYPE_COUNT; type++)
        records[type].count = 0;
    if (ch_run_open(folder, &run) != CH_OK)
        return 0;
    for (size_t i = 0; i < run->processes.count; i++)
        if (!process || size_of(&run->processes.items[i]) > size_of(process))
            process = &run->processes.items[i];
    return run->processes.count;
}

bool recorded_is_complete(void)
{
    return process && process->complete;
}

uint64_t recorded_dropped(void)
{
    return process ? process->dropped : 0;
}

size_t recorded_count(enum ch_record_type type)
{
    return process ? process->counts[type] : 0;
}

static ch_status keep(void *context, const struct ch_process *from, const struct ch_record *record)
{
    (void)context, (void)from;
    return ch_vector_push(&records[record->header.type], *record);
}

const void *recorded_at(enum ch_record_type type, size_t index)
{
    static const struct ch_record none;
    if (process && !has_records && ch_process_each(process, 0, keep, NULL) != CH_OK)
        abort();
    has_records = true;
    return index < records[type].count ? &records[type].items[index] : &none;
}

const char *recorded_string(ch_string_id id)
{
    return process ? ch_process_string(process, id) : "";
}

const char *recorded_scope(ch_scope_id id)
{
    static char path[1024];
    return process ? ch_process_scope_path(process, id, path, sizeof path) : "";
}

const char *recorded_name(enum ch_name_kind kind, uint32_t id, ch_string_id domain)
{
    return process ? ch_process_name(process, kind, id, domain) : "";
}

const struct ch_record_range *recorded_range(const char *name)
{
    for (size_t i = 0;; i++) {
        const struct ch_record_range *range = recorded_at(CH_RECORD_RANGE, i);
        if (i == recorded_count(CH_RECORD_RANGE) || !strcmp(recorded_string(range->name), name))
            return range;
    }
}
