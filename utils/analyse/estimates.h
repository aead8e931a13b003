/*
 * Under --per-class and the methods "rotate" and "sample", some launches of a class stand for the
 * rest. Each tally then has, beside what was counted, an estimate in which every missing value is
 * its class's mean.
 */
#ifndef CH_ANALYSE_ESTIMATES_H
#define CH_ANALYSE_ESTIMATES_H

#include "analyse/report.h"

/* Whether the row's values may stand for other launches of its class. */
bool ch_row_is_model(const struct ch_kernel_row *row);

/* Notes the values that a row of `class`, which was added to `tally`, lacks. */
ch_status ch_estimates_note(struct ch_report *report, struct ch_tally *tally,
                            const struct ch_report_class *class, const struct ch_kernel_row *row);

/* Makes the tallies' estimates, and the rates of their classes and kernels. */
ch_status ch_estimates_make(struct ch_report *report);

#endif
