/* Which launches are selected. The caller sees to it that only one thread is in here at a time. */
#ifndef CH_FILTER_H
#define CH_FILTER_H

#include "base/status.h"
#include "format/records.h"

#include <stdbool.h>

/* Reads the settings, and notes in the store if they leave any launch out. */
ch_status ch_filter_load(void);
bool ch_filter_is_set(void);

/* The first step: whether the calling thread is where launches are wanted. */
bool ch_filter_is_in_scope(void);

/* The second: whether the kernel is wanted. Both names are NULL where they cannot be known. */
bool ch_filter_wants_kernel(const char *name, const char *symbol);

/* What the last step did, so that it can be undone. */
struct ch_verdict {
    enum { CH_PASSED_OVER, CH_SKIPPED, CH_SELECTED } outcome;
    uint64_t class_key;
};

/* The last: counts the launch against --skip, --per-class and --count, in that order. */
struct ch_verdict ch_filter_count(int device, const struct ch_kernel_shape *shape);

/* For a launch that the driver then refused. */
void ch_filter_undo(struct ch_verdict verdict);

/* Between these, launches are counted from zero, and afterwards as if there had been none. */
void ch_filter_set_counts_aside(void);
void ch_filter_restore_counts(void);

#endif
