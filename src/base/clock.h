#ifndef CH_CLOCK_H
#define CH_CLOCK_H

#include <stdint.h>
#include <time.h>

#define CH_NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t ch_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * CH_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* A signal may cut it short. */
static inline void ch_sleep_ns(uint64_t ns)
{
    nanosleep(&(struct timespec){(time_t)(ns / CH_NS_PER_SECOND), (long)(ns % CH_NS_PER_SECOND)},
              NULL);
}

/* For the waits of pthreads. */
static inline struct timespec ch_deadline_in(clockid_t clock, uint64_t ns)
{
    struct timespec now;
    clock_gettime(clock, &now);
    ns += (uint64_t)now.tv_nsec;
    return (struct timespec){now.tv_sec + (time_t)(ns / CH_NS_PER_SECOND),
                             (long)(ns % CH_NS_PER_SECOND)};
}

#endif
