/* Checks the events of `cudahook run` before the program starts. */
#ifndef CH_CHECK_H
#define CH_CHECK_H

#include "commands/request.h"

/* Also fits the request's events to the chip. Prints what is wrong, and gives an exit status. */
int ch_run_check_events(struct ch_run_request *request);

#endif
