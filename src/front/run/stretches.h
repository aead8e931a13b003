/*
 * For --per-range. A stretch is one thread's launches on one device while no NVTX range opens or
 * closes. They share the first one's ticket, so that one range of counters can cover them. Safe
 * from any thread.
 */
#ifndef CH_STRETCHES_H
#define CH_STRETCHES_H

#include <stdbool.h>
#include <stdint.h>

/* Gives the ticket of the stretch that the launch is now in, or 0 for a lack of memory. */
uint64_t ch_stretches_join(uint64_t ticket, int device);

/* For a launch that the driver has refused. */
void ch_stretches_leave(uint64_t stretch, uint64_t ticket);

/* Takes out the oldest launch that has no values yet. Gives 0 if there is none. */
uint64_t ch_stretches_take(uint64_t stretch);

void ch_stretches_clear(void);

#endif
