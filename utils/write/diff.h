/* The three forms of a comparison. The caller checks the stream for errors. */
#ifndef CH_WRITE_DIFF_H
#define CH_WRITE_DIFF_H

#include "analyse/diff.h"
#include "write/json_writer.h"
#include "write/terminal.h"

void ch_diff_print(const struct ch_diff *diff, const struct ch_terminal *terminal);

/* Fills an open object. Lists have at most `top` rows, and "row_counts" has their full lengths. */
void ch_diff_put_json(const struct ch_diff *diff, size_t top, struct ch_json *json);

/* `title` may be NULL. */
ch_status ch_diff_write_page(const struct ch_diff *diff, const char *title, size_t top, FILE *out);

#endif
