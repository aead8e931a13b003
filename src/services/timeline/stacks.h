/* Where the program's calls come from. Only addresses are taken here: the command names them. */
#ifndef CH_STACKS_H
#define CH_STACKS_H

#include "format/records.h"

/* The calling thread's stack, as ch_record_call has it; 0 unless stacks were asked for. */
ch_string_id ch_stacks_capture(void);

#endif
