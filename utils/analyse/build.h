/* Makes a report from a run folder. */
#ifndef CH_ANALYSE_BUILD_H
#define CH_ANALYSE_BUILD_H

#include "analyse/report.h"

/* The report is to be freed after a failure too. It has no instructions until they are added. */
ch_status ch_report_build(const char *folder, struct ch_report_options options,
                          struct ch_report *report);

/* Reads the instruction traces. Each that cannot be read becomes one of the errors. */
ch_status ch_report_add_instructions(struct ch_report *report, const char *folder);

/* Sums PC samples, and any instructions that were added, by source line. `root` is where else to
 * look for source files, or NULL. */
ch_status ch_report_add_source(struct ch_report *report, const char *root);

/* NULL stands for a fill. */
struct ch_transfer_key ch_transfer_key_of(const struct ch_record_copy *copy);

#endif
