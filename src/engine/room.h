/* When sites give back the memory that they hold. */
#ifndef CH_ROOM_H
#define CH_ROOM_H

#include "memory/calls.h"

/* Gives back everything, in each site where that cannot block or disturb a capture. */
void ch_room_release_all(void);

/* Gives back what the program would otherwise miss in the allocation that it is about to make. */
void ch_room_make(struct ch_memory_need need);

/* Before a time in which nothing can be given back: does it now if much is held. */
void ch_room_free_large_backups(void);

/* Releases all unless someone is counting. While sessions are kept, which spares the next user a
 * fifth of a second, it releases only the backups. */
void ch_room_release_unused(void);
void ch_room_keep_sessions(void);

/* False if a device was too busy for its session to be released. */
bool ch_room_stop_keeping(void);

#endif
