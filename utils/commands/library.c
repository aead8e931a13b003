#include "commands/library.h"

#include "base/vector.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libcudahook.so.0"

static bool find_in(const char *base, const char *folder, const char *name, char path[PATH_MAX])
{
    char guess[PATH_MAX];
    return snprintf(guess, sizeof guess, "%s/%s/%s", base, folder, name) < (int)sizeof guess &&
           realpath(guess, path);
}

/* The way from the configured bindir to the configured libdir, such as "../lib64". */
static void way_to_libdir(char way[PATH_MAX])
{
    const char *from = CH_BINDIR "/", *to = CH_LIBDIR "/";
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    char *end = way;
    for (const char *at = from + shared; *at; at++)
        end = *at == '/' ? stpcpy(end, "../") : end;
    snprintf(end, PATH_MAX - (size_t)(end - way), "%s", to + shared);
}

bool ch_library_find_beside(const char *name, char path[PATH_MAX])
{
    char home[PATH_MAX], way[PATH_MAX];
    char *slash = realpath("/proc/self/exe", home) ? strrchr(home, '/') : NULL;
    if (!slash)
        return false;
    *slash = '\0';
    way_to_libdir(way);
    const char *const folders[] = {".libs", way, "../lib", "../lib64", "."};
    for (size_t i = 0; i < CH_COUNT_OF(folders); i++)
        if (find_in(home, folders[i], name, path))
            return true;
    return false;
}

ch_status ch_library_find(char path[PATH_MAX])
{
    if (ch_library_find_beside(LIBRARY, path) || find_in(CH_LIBDIR, ".", LIBRARY, path))
        return CH_OK;
    return ch_fail(CH_ESYSTEM, "there is no " LIBRARY " in the lib folder beside this command, or "
                               "in " CH_LIBDIR ": move the whole install tree, or install again");
}
