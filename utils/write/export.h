/* The formats of `cudahook export` (docs/formats.md). */
#ifndef CH_WRITE_EXPORT_H
#define CH_WRITE_EXPORT_H

#include "read/reader.h"

#include <stdio.h>

struct ch_csv_table;

/* NULL if there is none. */
const struct ch_csv_table *ch_csv_table_named(const char *name);

/* `all` adds the kernels that a filter of `cudahook run` passed over. */
ch_status ch_export_csv(const struct ch_run *run, const struct ch_csv_table *table, bool all,
                        FILE *file);

ch_status ch_export_chrome(const struct ch_run *run, FILE *file);

/* Writes FOLDER/traces.otf2 and its companions. Fails in a build without libotf2. If the library
 * cannot write, it says so and ends the process. */
ch_status ch_export_otf2(const struct ch_run *run, const char *folder);

#endif
