/* The top of a report in a terminal: where the time went, and what to do about it. */
#ifndef CH_WRITE_REPORT_ANSWERS_H
#define CH_WRITE_REPORT_ANSWERS_H

#include "analyse/report.h"
#include "write/terminal.h"

void ch_report_print_wall(const struct ch_report *report, const struct ch_terminal *terminal);
void ch_report_print_findings(const struct ch_report *report, const struct ch_terminal *terminal);

/* Ends a line that is `used` columns wide with a kernel's number and name, or a range's. */
void ch_terminal_end_with_kernel(const struct ch_terminal *terminal, int used,
                                 const struct ch_report_kernel *kernel);
void ch_terminal_end_with_range(const struct ch_terminal *terminal, int used,
                                const struct ch_report_range *range);

#endif
