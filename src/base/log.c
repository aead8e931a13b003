#include "base/log.h"

#include "base/hash.h"
#include "base/settings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINE = 1280, MAX_KEYS = 512 };

static void print_line(const char *format, va_list args)
{
    int saved_errno = errno;
    char line[MAX_LINE] = "cudahook: ";
    size_t length = strlen(line);
    vsnprintf(line + length, sizeof line - length - 1, format, args);
    /* Names come from the user or from a binary, and must not break the line. */
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ')
            line[length] = '?';
    line[length++] = '\n';
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR)
        continue;
    errno = saved_errno;
}

/* Lock-free, so that it also works in a forked child. A full table prints again. */
static bool is_first_use(const char *key)
{
    static _Atomic uint64_t seen[MAX_KEYS];
    uint64_t hash = ch_hash_text(key) | 1;
    for (size_t i = 0; i < MAX_KEYS; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&seen[i], &found, hash))
            return true;
        if (found == hash)
            return false;
    }
    return true;
}

void ch_log(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
}

void ch_log_once(const char *key, const char *format, ...)
{
    if (!is_first_use(key))
        return;
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
}

void ch_log_debug(const char *format, ...)
{
    if (!ch_setting_number(CH_SETTING_VERBOSE))
        return;
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
}
