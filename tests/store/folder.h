/* Run folders for tests, with files made byte by byte: those of other hosts, or other releases. */
#ifndef FOLDER_H
#define FOLDER_H

#include "read/rows.h"
#include "record/writer.h"
#include "tap.h"

#include <ftw.h>
#include <limits.h>

static inline const char *folder_new(void)
{
    static char path[PATH_MAX / 2];
    const char *parent = getenv("TMPDIR");
    snprintf(path, sizeof path, "%s/cudahook-test-XXXXXX", parent ? parent : "/tmp");
    tap_require(mkdtemp(path));
    return path;
}

static inline int remove_entry(const char *path, const struct stat *found, int type, struct FTW *at)
{
    (void)found, (void)type, (void)at;
    return remove(path);
}

static inline void folder_remove(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static inline FILE *file_new(const char *folder, const char *name, uint32_t version)
{
    char path[PATH_MAX];
    struct ch_file_header header = {CH_STORE_MAGIC, version, sizeof header};
    snprintf(path, sizeof path, "%s/%s" CH_STORE_SUFFIX, folder, name);
    FILE *file = fopen(path, "w");
    tap_require(file && fwrite(&header, sizeof header, 1, file));
    return file;
}

static inline void file_put_raw(FILE *file, unsigned type, const void *record, size_t size,
                                const void *tail, size_t tail_size)
{
    struct ch_record_header header = {(uint16_t)type, (uint16_t)size, (uint32_t)(size + tail_size)};
    fwrite(&header, sizeof header, 1, file);
    fwrite((const char *)record + sizeof header, 1, size - sizeof header, file);
    fwrite(tail ? tail : "", 1, tail_size, file);
    fwrite("\0\0\0\0\0\0\0", 1, -tail_size % CH_RECORD_ALIGNMENT, file);
}

#define PUT_WITH(file, tail, tail_size, name, ...)                                                 \
    file_put_raw(file, CH_RECORD_TYPE_OF((struct ch_record_##name){0}),                            \
                 &(struct ch_record_##name){__VA_ARGS__}, sizeof(struct ch_record_##name), tail,   \
                 tail_size)
#define PUT(file, name, ...) PUT_WITH(file, NULL, 0, name, __VA_ARGS__)

static inline ch_string_id file_string(FILE *file, const char *text)
{
    static ch_string_id last;
    last++;
    PUT_WITH(file, text, strlen(text), string, .id = last);
    return last;
}

static inline struct ch_run *run_of(const char *folder)
{
    struct ch_run *run = NULL;
    if (ch_run_open(folder, &run) != CH_OK)
        tap_note("%s", ch_error_text());
    tap_require(run);
    return run;
}

#endif
