#include "write/terminal.h"

#include "analyse/wording.h"
#include "write/text.h"

#include <string.h>
#include <sys/ioctl.h>

enum { DEFAULT_COLUMNS = 132, SHORTEST_NAME = 24 };

struct ch_terminal ch_terminal_of(FILE *out, size_t top)
{
    struct winsize size;
    bool has_size = ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col;
    return (struct ch_terminal){out, top, has_size ? size.ws_col : DEFAULT_COLUMNS, false};
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

/* Prints valid UTF-8, with "..." in place of what would pass `room` characters. */
static void print_line(FILE *out, const char *line, size_t room)
{
    size_t width = 0;
    for (const char *at = line; *at; at++)
        width += starts_character(*at);
    size_t left = width > room ? room - strlen("...") : width;
    for (const char *at = line; *at && (!starts_character(*at) || left--); at++) {
        /* Some terminals obey the controls U+0080 to U+009F. */
        if (*at == '\xc2' && (unsigned char)at[1] < 0xa0)
            fprintf(out, "\\xc2\\x%02x", (unsigned char)*++at);
        else
            fputc(*at, out);
    }
    if (width > room)
        fputs("...", out);
}

static void print_escaped(FILE *out, const char *text, size_t room)
{
    size_t size = (strlen(text) + 1) * sizeof "\\xNN";
    char *line = malloc(size);
    print_line(out, line ? ch_text_as_line(text, line, size) : "(out of memory)", room);
    free(line);
}

void ch_terminal_text(const struct ch_terminal *terminal, const char *text)
{
    print_escaped(terminal->out, text, SIZE_MAX);
}

void ch_terminal_name(const struct ch_terminal *terminal, int used, const char *name)
{
    size_t room = (size_t)CH_MAX((int)terminal->columns - used, SHORTEST_NAME);
    if (terminal->full_names)
        room = SIZE_MAX;
    if (strlen(name) > room && !strncmp(name, "void ", strlen("void ")))
        name += strlen("void ");
    print_escaped(terminal->out, name, room);
}

void ch_terminal_place(const struct ch_terminal *terminal, int used, const char *name)
{
    const char *rest = name;
    while (!terminal->full_names && used + strlen(rest) + strlen(".../") > terminal->columns &&
           strchr(rest, '/'))
        rest = strchr(rest, '/') + 1;
    ch_terminal_name(terminal, used + fprintf(terminal->out, "%s", rest == name ? "" : ".../"),
                     rest);
}

size_t ch_terminal_table(const struct ch_terminal *terminal, const char *title, size_t rows)
{
    fprintf(terminal->out, "\n%s", title);
    if (rows > terminal->top)
        fprintf(terminal->out, " (the first %zu of %s)", terminal->top, ch_say_count(rows).text);
    fputc('\n', terminal->out);
    return CH_MIN(rows, terminal->top);
}
