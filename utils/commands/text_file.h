/* Reads a small text file that is UTF-8, or what its byte order mark says. */
#ifndef CH_TEXT_FILE_H
#define CH_TEXT_FILE_H

#include "base/status.h"

enum { CH_MAX_TEXT_FILE = 1 << 20 };

/* Gives UTF-8, to be freed. */
ch_status ch_text_file_read(const char *path, char **text);

#endif
