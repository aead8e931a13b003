/* Finds a run folder's instruction traces. */
#include "read/sass_reader.h"

#include "base/hash.h"
#include "base/log.h"
#include "services/sass/sass.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct found {
    char *path;
    uint64_t time_ns;
    bool is_unfinished;
};

typedef CH_VECTOR(struct found) found_list;

static bool is_trace(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && !strcmp(suffix, CH_SASS_SUFFIX);
}

static ch_status add_trace(found_list *list, const char *folder, const char *name)
{
    CH_TRY(ch_vector_reserve(list, 1));
    struct found *found = &list->items[list->count];
    if (asprintf(&found->path, "%s/%s", folder, name) < 0)
        return ch_fail_memory();
    list->count++;
    found->is_unfinished = !is_trace(name);
    struct ch_sass_reader reader;
    /* A file that cannot be opened fails again when it is visited. */
    found->time_ns =
        ch_sass_reader_open(&reader, found->path) == CH_OK ? reader.launch.numbers.time_ns : 0;
    ch_sass_reader_close(&reader);
    return CH_OK;
}

static int compare_times(const void *left, const void *right)
{
    const struct found *a = left, *b = right;
    if (a->time_ns == b->time_ns)
        return strverscmp(a->path, b->path);
    return a->time_ns < b->time_ns ? -1 : 1;
}

static bool is_one_file(const char *run)
{
    struct stat facts;
    return stat(run, &facts) == 0 && !S_ISDIR(facts.st_mode);
}

static void warn_of_traces_beside(const char *file)
{
    const char *slash = strrchr(file, '/');
    char folder[PATH_MAX];
    struct stat facts;
    snprintf(folder, sizeof folder, "%.*s" CH_SASS_SUBFOLDER, slash ? (int)(slash + 1 - file) : 0,
             file);
    if (stat(folder, &facts) == 0)
        ch_log_once("traces beside",
                    "the traces in %.400s are left out: name the run's folder to read them",
                    folder);
}

static ch_status find_traces(const char *run_folder, found_list *list)
{
    if (is_one_file(run_folder)) {
        warn_of_traces_beside(run_folder);
        return CH_OK;
    }
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/" CH_SASS_SUBFOLDER, run_folder);
    DIR *directory = opendir(folder);
    if (!directory && errno == ENOENT)
        return CH_OK;
    if (!directory)
        return ch_fail(CH_ESYSTEM, "cannot read %.400s: %s", folder, strerror(errno));
    ch_status status = CH_OK;
    for (struct dirent *entry; status == CH_OK && (entry = readdir(directory));)
        if (is_trace(entry->d_name) || strstr(entry->d_name, CH_SASS_SUFFIX ".part"))
            status = add_trace(list, folder, entry->d_name);
    closedir(directory);
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_times);
    return status;
}

struct walk {
    ch_sass_visitor *visit;
    ch_status (*skip)(void *data, const char *why); /* or NULL, to fail instead */
    void *data;
};

static ch_status pass_over_unfinished(const struct walk *walk, const char *path)
{
    ch_error_set("%.400s is left out: its process ended while writing it", path);
    if (walk->skip)
        return walk->skip(walk->data, ch_error_text());
    ch_log_once(path, "%s", ch_error_text());
    return CH_OK;
}

static ch_status visit_file(const struct walk *walk, const char *path)
{
    struct ch_sass_reader reader;
    ch_status status = ch_sass_reader_open(&reader, path);
    if (status == CH_OK)
        status = walk->visit(walk->data, &reader, path);
    if (status == CH_OK)
        status = ch_sass_reader_status(&reader);
    ch_sass_reader_close(&reader);
    if (status != CH_OK && status != CH_ENOMEM && walk->skip)
        return walk->skip(walk->data, ch_error_text());
    return status;
}

ch_status ch_sass_visit_readable(const char *folder, ch_sass_visitor *visit,
                                 ch_status (*skip)(void *data, const char *why), void *data)
{
    struct walk walk = {visit, skip, data};
    found_list list = {0};
    ch_status status = find_traces(folder, &list);
    for (size_t i = 0; i < list.count; i++) {
        const struct found *found = &list.items[i];
        if (status == CH_OK)
            status = found->is_unfinished ? pass_over_unfinished(&walk, found->path)
                                          : visit_file(&walk, found->path);
        free(found->path);
    }
    ch_vector_free(&list);
    return status;
}

ch_status ch_sass_visit_all(const char *folder, ch_sass_visitor *visit, void *data)
{
    return ch_sass_visit_readable(folder, visit, NULL, data);
}

struct survey {
    bool has_trace;
    char refusal[400];
};

static ch_status survey_one(void *data, struct ch_sass_reader *reader, const char *path)
{
    (void)path;
    struct survey *survey = data;
    survey->has_trace |= !*reader->launch.refusal;
    if (!*survey->refusal)
        snprintf(survey->refusal, sizeof survey->refusal, "%.120s was not traced: %s",
                 reader->launch.name, reader->launch.refusal);
    return CH_OK;
}

ch_status ch_sass_require_one(const char *folder)
{
    struct survey survey = {0};
    CH_TRY(ch_sass_visit_all(folder, survey_one, &survey));
    if (survey.has_trace)
        return CH_OK;
    if (is_one_file(folder))
        return ch_fail(CH_EINVAL,
                       "%.200s is one process's file: instruction traces need the run's folder",
                       folder);
    return ch_fail(CH_EINVAL, "%.200s has no instruction trace; %s", folder,
                   *survey.refusal ? survey.refusal : "record one with `cudahook run --sass`");
}

void ch_sass_warn_of_gaps(const struct ch_sass_reader *reader)
{
    const struct ch_sass_launch *launch = &reader->launch;
    const char *reason = *launch->refusal ? launch->refusal : reader->totals.cut;
    char key[32];
    snprintf(key, sizeof key, "gap %" PRIx64, ch_hash_text(launch->name) ^ ch_hash_text(reason));
    if (*reason)
        ch_log_once(key, "%.160s has %s instruction trace: %s", launch->name,
                    *launch->refusal ? "no" : "a cut", reason);
}
