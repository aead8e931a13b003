/* Who is counting. */
#ifndef CH_STATE_H
#define CH_STATE_H

#include "base/vector.h"
#include "engine/observer.h"
#include "engine/set.h"

#include <stdatomic.h>

struct ch_engine {
    CH_VECTOR(struct ch_set *) sets;
    CH_VECTOR(struct ch_set *) running; /* the longest running first */
    const struct ch_observer *observer;
    struct ch_set *observed; /* holds the observer's plans; never running */
    bool is_attached, is_pinned, is_exiting;
    atomic_bool is_counting;      /* someone wants to hear of launches */
    atomic_bool follows_launches; /* lags behind that while calls are in flight */
    atomic_bool uses_driver, is_forked;
    atomic_uint attachments;
    _Atomic uint64_t calls; /* of the program, that we have acted on */
};

extern struct ch_engine ch_engine;

/* How many this thread has made while anyone was counting. */
extern _Thread_local uint64_t ch_thread_launches;

/* Never 0, and never used again by another thread. */
uint64_t ch_thread_id(void);

/* The set that gets this thread's launches, or NULL. */
struct ch_set *ch_engine_owner(void);

/* Turns the launch callbacks on or off as the running sets and the observer need. */
ch_status ch_engine_update_hooks(void);

/* Makes sure that we hear of the process's exit before CUDA and CUPTI shut down. Handlers run in
 * reverse, so it is called again after each of their stages of start-up. */
enum ch_exit_stage { CH_EXIT_AFTER_CONTEXT, CH_EXIT_AFTER_COUNTERS, CH_EXIT_STAGE_COUNT };
void ch_engine_watch_exit(enum ch_exit_stage stage);

#endif
