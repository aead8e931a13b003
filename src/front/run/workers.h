/* A process that was forked and never called exec, such as a worker of Python's multiprocessing,
 * tends to end with _exit, of which we hear nothing. So it saves all that it has whenever it has
 * waited for the GPU. */
#ifndef CH_WORKERS_H
#define CH_WORKERS_H

#include "hook/calls.h"

bool ch_worker_is_this_process(void);
bool ch_worker_saves_after(const struct ch_call_type *type);

/* Ends the open window, and hands every record to the operating system. */
void ch_worker_save(void);

#endif
