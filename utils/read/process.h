/* One file of a run folder, as the reader keeps it. */
#ifndef CH_READ_PROCESS_H
#define CH_READ_PROCESS_H

#include "read/reader.h"

/* Scans the file at `process->path`. Fails with CH_ENOSUPPORT if it is of a newer version. */
ch_status ch_process_load(struct ch_process *process, bool omits_ranges);

/* Once the events have their columns. */
ch_status ch_process_parse_recipes(struct ch_process *process);

void ch_process_free(struct ch_process *process);

#endif
