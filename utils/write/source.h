/* Samples and executions by function, source line and instruction, in each form. */
#ifndef CH_WRITE_SOURCE_H
#define CH_WRITE_SOURCE_H

#include "analyse/report.h"
#include "write/json_writer.h"
#include "write/terminal.h"

/* Prints nothing, and returns false, if the run has nothing to show at that level. */
bool ch_report_print_source(const struct ch_report *report, enum ch_source_level level,
                            const struct ch_terminal *terminal);

/* Adds "source" to an open object, unless the run has none. */
void ch_report_put_source(const struct ch_report *report, size_t top, struct ch_json *json);

/* `export --table lines` */
ch_status ch_export_source(const struct ch_source *source, enum ch_source_level level, FILE *file);

/* NULL for a function that kernels call. */
static inline const struct ch_report_kernel *ch_spot_kernel(const struct ch_report *report,
                                                            const struct ch_spot *spot)
{
    return ch_keyed_get(&report->kernels, &spot->key.function, sizeof spot->key.function);
}

#endif
