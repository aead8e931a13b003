/* Reads a run folder back for a test in C or C++, which sees only the records' layouts. */
#ifndef RECORDED_H
#define RECORDED_H

#include "format/records.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes an empty folder, and names it in PAPI_CUDAHOOK_TRACE. It goes when this process exits. */
const char *recorded_folder(void);

/* Reads the folder that was made last, and returns its number of processes; 0 if there is no run.
 * The rest are about the one with the most records. */
size_t recorded_load(void);

bool recorded_is_complete(void);
uint64_t recorded_dropped(void);
size_t recorded_count(enum ch_record_type type);

/* A struct ch_record_*, in the order of the file; zeros past the last. */
const void *recorded_at(enum ch_record_type type, size_t index);

const char *recorded_string(ch_string_id id);
const char *recorded_scope(ch_scope_id id); /* good until the next call */
const char *recorded_name(enum ch_name_kind kind, uint32_t id, ch_string_id domain);

/* The first range or mark with this name, or zeros. */
const struct ch_record_range *recorded_range(const char *name);

#ifdef __cplusplus
}
#endif

#endif
