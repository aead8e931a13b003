/* Names come from the profiled program, and may hold any bytes. Each of these writes valid UTF-8,
 * with \xNN for a byte that is not, or for a control character that the format cannot carry. */
#ifndef CH_WRITE_TEXT_H
#define CH_WRITE_TEXT_H

#include "write/output.h"

/* One cell, quoted if need be. Text that a spreadsheet would run as a formula gets a ' before it.
 */
void ch_put_csv_text(struct ch_output *out, const char *text);

/* The same for disassembly, where a leading @ starts a guard and is left as it is. */
void ch_put_csv_code(struct ch_output *out, const char *text);

/* With its quotes. */
void ch_put_json_text(struct ch_output *out, const char *text);

/* Text for one line, cut to fit `size`, which is at least 1. Returns `line`. */
char *ch_text_as_line(const char *text, char *line, size_t size);

#endif
