/*
 * A service records something beside the counters. Its functions are called with the gate held and
 * the hook muted, and any may be NULL.
 */
#ifndef CH_SERVICE_H
#define CH_SERVICE_H

#include "context/context.h"
#include "memory/calls.h"
#include "work/graph_calls.h"

/* Something that we did on a device, in the time of ch_now_ns(). */
struct ch_own_work {
    const char *what; /* a literal */
    const struct ch_context *context;
    uint64_t start_ns, end_ns; /* the start is the later if it held nobody up */
};

struct ch_request;
struct ch_site;

/* Why a service must stop using a context's counting hardware. Each includes those before it. */
enum ch_yield {
    CH_YIELD_TO_SETTLE,   /* its records are due, or what runs next is not the program's own work */
    CH_YIELD_TO_COUNTERS, /* a method needs the hardware */
    CH_YIELD_FOR_GOOD,    /* the context or the process may be about to end */
};

/* How much a service wants the hardware for the launch that is being routed. */
enum ch_need {
    CH_NEEDS_NO_HARDWARE,
    CH_NEEDS_OWN_RUN, /* if a method can count the launch without it */
    CH_NEEDS_ITS_TURN /* even if the launch then goes unmeasured */
};

struct ch_service {
    ch_status (*attach)(void);
    void (*detach)(void);
    /* Before hardware counters are first used, and again when no more will be. */
    void (*counters_in_use)(bool in_use);
    /* While they are in use, but nothing is counted for each launch, and only the program's own
     * kernels run. It is told of the end before that changes. */
    void (*counters_rest)(bool is_resting);
    /* Before a service gets the hardware, and when all have given it back. Nothing is counted
     * between. */
    void (*hardware_is_lent)(bool is_lent);
    /* Whether it times the program's kernels. Beside live counters, that runs them one at a time.
     */
    bool (*times_kernels)(void);
    /* Passes what times it has to ch_methods_note_times(), without waiting for any kernel. */
    void (*collect)(void);
    void (*own_work)(const struct ch_own_work *work);
    /* What the engine's followers have seen. */
    ch_memory_observer memory_changed;
    ch_graph_observer graph_changed;

    /* A service that watches the program's own runs with the counting hardware has all of these. */
    enum ch_need (*need)(void);
    /* Before every launch in a known context, once the methods have been served. To watch it, the
     * service gets the hardware from the arbiter. */
    void (*watch)(const struct ch_request *request);
    /* Fails, and keeps the hardware, if the context's work cannot be waited for. */
    ch_status (*yield)(struct ch_site *site, enum ch_yield why);
    /* For a context that is gone. Makes no driver call. */
    void (*forget)(struct ch_site *site);
};

#endif
