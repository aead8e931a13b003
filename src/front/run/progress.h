/* A passing note on the terminal, once replays have held the program up for a second. */
#ifndef CH_PROGRESS_H
#define CH_PROGRESS_H

#include <stddef.h>
#include <stdint.h>

void ch_progress_show(size_t launches, unsigned pass, unsigned passes);

/* For each launch that a replay has settled. */
void ch_progress_settle(void);

/* Adds to our own time. Once that is long, says how to be quicker, and then how far the run is. */
void ch_progress_charge(uint64_t ns);

#endif
