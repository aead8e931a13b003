/* The raw values of a report's events, in a terminal. */
#ifndef CH_WRITE_REPORT_COUNTERS_H
#define CH_WRITE_REPORT_COUNTERS_H

#include "analyse/report.h"
#include "write/terminal.h"

/* Of a long list of events, those that the kernels' lines and the findings are made from are left
 * out unless `all` are wanted. */
size_t ch_report_count_shown_events(const struct ch_report *report, bool all);
void ch_report_print_whole_run(
    const struct ch_report *report, bool all,
    const struct ch_terminal *terminal); /* if it has estimates, or totals of ranges */
void ch_report_print_kernel_counters(const struct ch_report *report, bool all,
                                     const struct ch_terminal *terminal);
void ch_report_print_range_counters(const struct ch_report *report, bool all,
                                    const struct ch_terminal *terminal);

/* Explains the mark of a partial figure, if there is any. */
void ch_report_print_legend(const struct ch_report *report, bool all,
                            const struct ch_terminal *terminal);

#endif
