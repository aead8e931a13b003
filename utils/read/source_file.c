#include "read/source_file.h"

#include "base/clock.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define SOURCE_NAMES                                                                               \
    "*.@(c|cc|cpp|cxx|c++|cu|h|hh|hpp|hxx|cuh|inl|inc|ipp|tpp|tcc|def|hip|ptx|f|for|f[0-9][0-9]|"  \
    "cuf|py|jl|rs|chpl|mojo)"

enum { MOST_BYTES = 16 << 20 };

static bool is_source(const char *path, struct stat *facts)
{
    return !fnmatch(SOURCE_NAMES, path, FNM_EXTMATCH | FNM_CASEFOLD) && stat(path, facts) == 0 &&
           S_ISREG(facts->st_mode) && facts->st_size <= MOST_BYTES;
}

static FILE *find(const char *path, const char *root, struct stat *facts)
{
    char moved[2 * PATH_MAX];
    for (const char *end = path; root && end; end = strchr(end + 1, '/')) {
        snprintf(moved, sizeof moved, "%s/%s", root, end);
        if (is_source(moved, facts))
            return fopen(moved, "re");
    }
    return is_source(path, facts) ? fopen(path, "re") : NULL;
}

ch_status ch_source_text_read(const char *path, const char *root, struct ch_source_text *text)
{
    *text = (struct ch_source_text){0};
    struct stat facts;
    FILE *file = *path ? find(path, root, &facts) : NULL;
    if (!file)
        return CH_OK;
    text->changed_realtime_ns =
        (uint64_t)facts.st_mtim.tv_sec * CH_NS_PER_SECOND + (uint64_t)facts.st_mtim.tv_nsec;
    char *rest = getdelim(&text->bytes, &(size_t){0}, '\0', file) > 0 ? text->bytes : NULL;
    fclose(file);
    while (rest && *rest) {
        char *line = strsep(&rest, "\n");
        size_t length = strlen(line);
        if (length && line[length - 1] == '\r')
            line[length - 1] = '\0';
        CH_TRY(ch_vector_push(&text->lines, line));
    }
    return CH_OK;
}

void ch_source_text_free(struct ch_source_text *text)
{
    ch_vector_free(&text->lines);
    free(text->bytes);
}
