#ifndef CH_ANALYSE_CONCLUDE_H
#define CH_ANALYSE_CONCLUDE_H

#include "analyse/report.h"

/* Once all records are summed: sorts the tables, settles the short names, and applies the rules. */
ch_status ch_report_conclude(struct ch_report *report);

void ch_report_sort_problems(struct ch_keyed *problems);

#endif
