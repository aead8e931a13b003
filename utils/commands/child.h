/* Runs a program so that whoever started us cannot tell that we stand between them. */
#ifndef CH_CHILD_H
#define CH_CHILD_H

#include "base/status.h"

#include <stdbool.h>

struct ch_ending {
    bool has_started;
    int status; /* as from waitpid() */
};

/* Passes signals on until the program ends. If it cannot be started, the error text says why and
 * the status is a shell's: 127 or 126. The process must have no other thread. */
struct ch_ending ch_child_run(char **argv);

/* Gives the program's exit status, or dies of the signal that it died of. */
int ch_child_mirror(struct ch_ending ending);

/* Calls a function in a process of its own, so that the driver's threads and handlers stay out of
 * this one. Gives what it returns. */
int ch_child_call(int (*function)(const void *argument), const void *argument);

#endif
