#ifndef CH_PREFIX_H
#define CH_PREFIX_H

#include <stdbool.h>
#include <string.h>

static inline bool ch_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static inline bool ch_starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ch_starts_with(text, prefixes[i]))
            return true;
    return false;
}

#endif
