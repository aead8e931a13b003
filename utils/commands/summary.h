/* The few lines that end `cudahook run`. */
#ifndef CH_COMMANDS_SUMMARY_H
#define CH_COMMANDS_SUMMARY_H

#include "base/status.h"

#include <stdio.h>

/* Prints the top kernels, the copies, our overhead, and what went unmeasured and why. Fails, having
 * printed nothing, if the run folder cannot be read. */
ch_status ch_report_print_summary(const char *folder, FILE *out);

#endif
