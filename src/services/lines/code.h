/* The cubins that have line information, by the checksum that a sample names them with. */
#ifndef CH_LINES_CODE_H
#define CH_LINES_CODE_H

#include "base/status.h"
#include "format/records.h"

/* Keeps each such cubin that is loaded from now on, for the life of the process. */
ch_status ch_lines_code_watch(void);

/* Fills in the file and line where they are known, and then also puts the cubin into the run
 * folder. Needs the gate. */
void ch_lines_code_locate(const char *symbol, struct ch_record_pc *pc);

#endif
