/*
 * An observer gets values launch by launch, whatever event sets run beside it. There is at most
 * one. Its functions are called with the engine's lock held, and must not call the engine.
 */
#ifndef CH_OBSERVER_H
#define CH_OBSERVER_H

#include "events/event.h"
#include "replay/op.h"

/* A launch that is about to be queued. Good only during the call. */
struct ch_offer {
    const struct ch_op *op; /* CH_OP_KERNEL, or CH_OP_OPAQUE for a graph that cannot be replayed */
    CUcontext context;
    int device;
    CUstream stream;
    uint32_t correlation; /* CUPTI's id of the launching call */
    bool is_in_graph;
    unsigned index_in_graph; /* among its kernels, in an order that respects its edges */
};

/* Lets an observer run something in a launch's place, with the context current. */
struct ch_rerun {
    CUstream stream;
    /* Puts memory into the state that the launch started from, and waits for that. Whatever is run
     * afterwards may write only where the launch itself can reach, and is undone. */
    ch_status (*rewind)(const struct ch_rerun *rerun);
    void *site;
    size_t index;
};

struct ch_observer {
    const struct ch_event *const *events; /* of CH_SOURCE_COUNTERS; there may be none */
    size_t event_count;
    /* Returns a ticket, or 0 to pass over the launch. May ask for `inspect` to be called. */
    uint64_t (*select)(const struct ch_offer *offer, bool *inspect);
    void (*inspect)(uint64_t ticket, const struct ch_launch *launch, const struct ch_rerun *rerun);
    /* Each ticket ends in one of these three, not always in order. `values` has one unscaled value
     * for each event: a NaN where the event names another device. `method` is "live" or "replay".
     */
    void (*measured)(uint64_t ticket, const double *values, const char *method);
    void (*unmeasured)(uint64_t ticket, const char *cause);
    void (*cancelled)(uint64_t ticket); /* the driver refused the launch */
    /* Optional: called before each pass of a replay. */
    void (*progress)(size_t launches, unsigned pass, unsigned passes);
};

/* Attaches for the life of the process: ch_engine_shutdown() will then only destroy the sets. It
 * must come before the first context, makes no driver call, and can be called from within cuInit.
 */
ch_status ch_engine_pin(void);

/* Attaches, and starts offering launches. It starts the driver, so it cannot be called from within
 * cuInit; it can be from a listener of CH_LISTENER_COMMAND. The observer must be static. */
ch_status ch_engine_observe(const struct ch_observer *observer);

/* Ends every ticket that is out. The engine also does it at exit. */
void ch_engine_flush(void);

/* The same from a thread of our own, as far as the GPU is idle, and `then` before a signal can end
 * the process. It does nothing if there has been more activity. False if it is worth trying again.
 */
bool ch_engine_flush_in_background(uint64_t activity, void (*then)(void));

/* Changes whenever the program gives the GPU work. Takes no lock. */
uint64_t ch_engine_activity(void);

#endif
