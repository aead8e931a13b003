/* A thread that notices when kernels which we have made run one at a time never end. */
#ifndef CH_WATCHDOG_H
#define CH_WATCHDOG_H

#include <stdint.h>

/* Starts or restarts the clock. After the timeout, the suspects are printed. If `fatal_after_ns` is
 * not 0, memory is rolled back meanwhile: after that much longer, the process is stopped. */
void ch_watchdog_arm(const char *suspects, uint64_t fatal_after_ns);
void ch_watchdog_disarm(void);

/* Ends the thread. */
void ch_watchdog_stop(void);

/* For when the program's memory cannot be put back. */
_Noreturn void ch_stop_process(const char *cause);

#endif
