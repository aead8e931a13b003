/* Finds files of the tree that this command belongs to, wherever that has been moved. */
#ifndef CH_LIBRARY_H
#define CH_LIBRARY_H

#include "base/status.h"

#include <limits.h>
#include <stdbool.h>

/* Gives the absolute path of a library that is installed, or was built, beside the command. */
bool ch_library_find_beside(const char *name, char path[PATH_MAX]);

/* That of libcudahook. */
ch_status ch_library_find(char path[PATH_MAX]);

#endif
