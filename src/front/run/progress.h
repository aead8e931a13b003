/* A passing note on the terminal, once replays have held the program up for a second. */
#ifndef CH_PROGRESS_H
#define CH_PROGRESS_H

#include <stddef.h>

void ch_progress_show(size_t launches, unsigned pass, unsigned passes);

/* For each launch that a replay has settled. */
void ch_progress_settle(void);

#endif
