/* A source file that a run names, as it is on this machine now. */
#ifndef CH_READ_SOURCE_FILE_H
#define CH_READ_SOURCE_FILE_H

#include "base/vector.h"

#include <stdint.h>

struct ch_source_text {
    char *bytes;
    CH_VECTOR(char *) lines; /* none if the file is not at hand */
    uint64_t changed_realtime_ns;
};

/* Looks first for the longest end of the path that exists under `root`, which may be NULL. A run
 * can name any file and its report is passed on, so only one that is named like source code is
 * read. */
ch_status ch_source_text_read(const char *path, const char *root, struct ch_source_text *text);
void ch_source_text_free(struct ch_source_text *text);

/* The first is 1. NULL if there is none. */
static inline const char *ch_source_text_line(const struct ch_source_text *text, size_t line)
{
    return line && line <= text->lines.count ? text->lines.items[line - 1] : NULL;
}

#endif
