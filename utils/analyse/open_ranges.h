/* The report's ranges that a scope stands for, each once however deep it is nested in itself. A
 * program that never pops makes scopes as deep as it is long, so each is worked out only once. */
#ifndef CH_ANALYSE_OPEN_RANGES_H
#define CH_ANALYSE_OPEN_RANGES_H

#include "analyse/report.h"

struct ch_open_range {
    struct ch_report_range *range;
    const struct ch_open_range *outer;
};

/* Of one process. A zeroed one is empty. */
struct ch_open_ranges {
    struct ch_map by_scope;
    CH_VECTOR(struct ch_open_range *) owned;
    CH_VECTOR(const struct ch_record_scope *) unknown;
};

/* Gives NULL outside every range. */
ch_status ch_open_ranges_find(struct ch_open_ranges *known, struct ch_report *report,
                              const struct ch_process *process, ch_scope_id id,
                              const struct ch_open_range **innermost);
void ch_open_ranges_free(struct ch_open_ranges *known);

/* A part of the key, or the range, is NULL if memory ran out. */
struct ch_range_key ch_range_key_of(struct ch_report *report, const struct ch_process *process,
                                    ch_string_id domain, ch_string_id name);
struct ch_report_range *ch_report_find_range(struct ch_report *report, struct ch_range_key key);

#endif
