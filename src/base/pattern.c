#include "base/pattern.h"

#include <stdio.h>
#include <string.h>

static const char *skip(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? text : text + strlen(prefix);
}

bool ch_pattern_matches_kernel(const regex_t *pattern, const char *name, const char *symbol)
{
    char bare[512];
    const char *start = skip(skip(name, "void "), "(anonymous namespace)::");
    snprintf(bare, sizeof bare, "%.*s", (int)strcspn(start, "(<"), start);
    return !regexec(pattern, name, 0, NULL, 0) || !regexec(pattern, symbol, 0, NULL, 0) ||
           (*bare && !regexec(pattern, bare, 0, NULL, 0));
}
