/* Collects what the process writes to standard error between two calls. */
#ifndef STDERR_CAPTURE_H
#define STDERR_CAPTURE_H

#include "tap.h"

static FILE *capture_file;
static int capture_saved;

static inline void capture_begin(void)
{
    capture_file = tmpfile();
    capture_saved = dup(STDERR_FILENO);
    tap_require(capture_file && capture_saved >= 0);
    dup2(fileno(capture_file), STDERR_FILENO);
}

/* The text lasts until the next call. */
static inline const char *capture_end(void)
{
    static char text[8192];
    dup2(capture_saved, STDERR_FILENO);
    close(capture_saved);
    rewind(capture_file);
    text[fread(text, 1, sizeof text - 1, capture_file)] = '\0';
    fclose(capture_file);
    return text;
}

static inline bool is_one_line(const char *text)
{
    return *text && strchr(text, '\n') == text + strlen(text) - 1;
}

#endif
