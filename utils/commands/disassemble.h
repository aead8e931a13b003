/* After `run --lines`: gives the sampled functions their instructions' text, while the toolkit is
 * at hand, so that the folder can be read anywhere. */
#ifndef CH_DISASSEMBLE_H
#define CH_DISASSEMBLE_H

#include "base/status.h"

/* Does nothing for a run in which no sampled code has line information. */
ch_status ch_disassemble_run(const char *folder);

#endif
