#ifndef CH_SHELL_H
#define CH_SHELL_H

#include <stdio.h>

/* Quotes the argument if a shell would not take it as it is. */
void ch_print_for_shell(FILE *out, const char *argument);

#endif
