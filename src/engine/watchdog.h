/* A thread that notices when kernels which we have made run one at a time never end. */
#ifndef CH_WATCHDOG_H
#define CH_WATCHDOG_H

#include <stdbool.h>
#include <stdint.h>

/* Starts the thread ahead of need. TAU and Score-P wrap pthread_create and read their counters
 * there, unless they are the caller: from within a launch, that read would interrupt us. */
void ch_watchdog_start(void);

/* Starts or restarts the clock for work that took the program `own_ns`. If it is overdue, the
 * suspects are printed. */
void ch_watchdog_arm(const char *suspects, uint64_t own_ns);
void ch_watchdog_disarm(void);

/* Ends the thread. */
void ch_watchdog_stop(void);

/* For when the program's memory cannot be put back. */
_Noreturn void ch_stop_process(const char *cause);

#endif
