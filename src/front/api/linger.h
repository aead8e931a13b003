/* Setting the counters up takes a fifth of a second, which a loop must not pay for each step. So
 * after a counter or a profile they are kept for PAPI_CUDAHOOK_LINGER_MS. */
#ifndef CH_LINGER_H
#define CH_LINGER_H

/* With the gate held, just before the stop. */
void ch_linger_renew(void);

#endif
