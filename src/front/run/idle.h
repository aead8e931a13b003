/* Settles and saves what an idle program has launched, so that killing it loses nothing. */
#ifndef CH_IDLE_H
#define CH_IDLE_H

/* Starts a thread that lasts as long as the process. */
void ch_idle_start(void);

#endif
