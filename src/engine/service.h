/*
 * A service records something beside the counters. Its functions are called with the gate held and
 * the hook muted, and any may be NULL.
 */
#ifndef CH_SERVICE_H
#define CH_SERVICE_H

#include "context/context.h"

/* Something that we did on a device, in the time of ch_now_ns(). */
struct ch_own_work {
    const char *what; /* a literal */
    const struct ch_context *context;
    uint64_t start_ns, end_ns; /* the start is the later if it held nobody up */
};

struct ch_service {
    ch_status (*attach)(void);
    void (*detach)(void);
    /* Before hardware counters are first used, and again when no more will be. */
    void (*counters_in_use)(bool in_use);
    /* Whether it times the program's kernels. Beside live counters, that runs them one at a time.
     */
    bool (*times_kernels)(void);
    void (*own_work)(const struct ch_own_work *work);
};

#endif
