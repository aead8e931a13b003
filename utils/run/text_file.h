/* Reads a small text file in whatever encoding an editor or a spreadsheet gave it. */
#ifndef CH_TEXT_FILE_H
#define CH_TEXT_FILE_H

#include "base/status.h"

enum { CH_MAX_TEXT_FILE = 1 << 20 };

/* Gives UTF-8, to be freed. The bytes of an 8-bit encoding are left as they are. */
ch_status ch_text_file_read(const char *path, char **text);

#endif
