/* Applies the rules of rules.def to a report whose sums are complete. */
#ifndef CH_ANALYSE_FINDINGS_H
#define CH_ANALYSE_FINDINGS_H

#include "analyse/report.h"

/* Fills in the report's `findings`, `conclusions` and `next_steps`. */
ch_status ch_findings_find(struct ch_report *report);

#endif
