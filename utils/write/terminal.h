/* Names come from the profiled program and may hold any bytes, so they reach a terminal only here.
 */
#ifndef CH_WRITE_TERMINAL_H
#define CH_WRITE_TERMINAL_H

#include <stdbool.h>
#include <stdio.h>

struct ch_terminal {
    FILE *out;
    size_t top;      /* most rows in a table */
    size_t columns;  /* names are cut to fit these */
    bool full_names; /* unless this is set */
};

struct ch_terminal ch_terminal_of(FILE *out, size_t top);

/* Prints all of it, with control characters and invalid UTF-8 as \xNN. */
void ch_terminal_text(const struct ch_terminal *terminal, const char *text);

/* Prints a name that starts in the column `used`, cut to leave the line no wider than allowed. */
void ch_terminal_name(const struct ch_terminal *terminal, int used, const char *name);

/* The same for a name that begins with a path, whose first folders are dropped before anything
 * else. */
void ch_terminal_place(const struct ch_terminal *terminal, int used, const char *name);

/* Prints the heading of a table after a blank line, and returns how many rows are to be shown. */
size_t ch_terminal_table(const struct ch_terminal *terminal, const char *title, size_t rows);

#endif
