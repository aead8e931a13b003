/* The NVTX ranges that are open. Safe from any thread. */
#ifndef CH_RANGES_H
#define CH_RANGES_H

#include "format/records.h"

#include <stdbool.h>

/* Beyond these, a range is counted as dropped. */
enum { CH_MAX_PUSHED_RANGES = 4096, CH_MAX_STARTED_RANGES = 1 << 16 };

/* Each takes the domain, name, category, colour and payload from `attributes`. */
void ch_ranges_mark(const struct ch_record_range *attributes);

/* These return the range's depth in its domain and thread; a pop with none open returns -1. */
int ch_ranges_push(const struct ch_record_range *attributes);
int ch_ranges_pop(ch_string_id domain);

/* Whether, of this thread's pushed ranges in the two domains, the newest is in the first. */
bool ch_ranges_is_deeper(ch_string_id domain, ch_string_id other);

/* Ending an id that is not open does nothing. */
uint64_t ch_ranges_start(const struct ch_record_range *attributes);
void ch_ranges_end(uint64_t id);

/* Call it before any range opens, so that ch_scope_is_in_range() finds this name however many
 * others come in between. */
void ch_ranges_expect_search(const char *name);

/* The ranges that this thread has pushed or started. If it has started none that are still open,
 * those of other threads stand in for them. */
ch_scope_id ch_ranges_scope(void);

#endif
