#include "read/shell.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

void ch_print_for_shell(FILE *out, const char *argument)
{
    bool is_plain = *argument;
    for (const char *at = argument; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at);
    fputs(is_plain ? "" : "'", out);
    for (; *argument; argument++)
        if (*argument == '\'')
            fputs("'\\''", out);
        else
            fputc(*argument, out);
    fputs(is_plain ? "" : "'", out);
}
