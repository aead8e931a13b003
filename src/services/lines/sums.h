/* The samples of each instruction that have not been written yet. One thread at a time uses them.
 */
#ifndef CH_LINES_SUMS_H
#define CH_LINES_SUMS_H

#include "services/lines/sampler.h"

void ch_lines_sums_add(const struct ch_pc_samples *samples);

/* Writes a record for each instruction that has any. */
void ch_lines_sums_write(void);

/* The same, but ever more rarely, so that a long run's file stays small. */
void ch_lines_sums_write_if_due(void);

#endif
