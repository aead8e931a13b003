/* What else in the process may write to CUDA's memory, for when the registry cannot tell. */
#ifndef CH_NEIGHBOURS_H
#define CH_NEIGHBOURS_H

#include <stdbool.h>
#include <stddef.h>

/* The driver has one such thread for each context that is not green. */
#define CH_CONTEXT_THREAD_NAME "cuda-EvtHandlr"

/* Looks up the symbols that the next function needs. Takes no lock of ours. */
void ch_neighbours_prepare(void);

/* The name of a library, network or asynchronous I/O that is in use, such as "MPI"; else NULL. */
const char *ch_neighbours_communication_library(void);

/* Whether another process can map memory that is pinned or registered here. Unless the registry
 * `knows_all`, any shared mapping may have been registered. */
bool ch_neighbours_share_host_memory(bool knows_all);

/* Among those that this user may look into, in the folder that stands for /proc. */
bool ch_neighbours_have_other_cuda_process(const char *proc);

/* Counts those threads, as no call lists contexts. */
size_t ch_neighbours_count_contexts(void);

/* Searches the address space. It can miss registered memory, and a small allocation whose older
 * neighbours have been freed. */
bool ch_neighbours_have_allocations(void);

/* Whether the process has managed memory, even from before the attach. It takes milliseconds. */
bool ch_neighbours_have_managed(void);

#endif
