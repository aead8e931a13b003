/*
 * A consumer wants launches counted, and gets their values or the reason that there are none. Its
 * functions are called with the gate held, and must not enter the engine.
 */
#ifndef CH_CONSUMER_H
#define CH_CONSUMER_H

#include "counters/session.h"
#include "work/op.h"

enum { CH_MAX_CONSUMERS = 2 };

/* What one consumer wants of a launch. */
struct ch_share {
    uint64_t ticket;            /* the consumer's own name for it; 0 if it wants nothing */
    const struct ch_plan *plan; /* NULL only beside an inspection */
    bool is_single;             /* no other launch has this ticket, so it needs a range to itself */
    bool is_timed;              /* its time is shown as the program's own */
    bool wants_inspection;
    bool takes_estimate; /* where it cannot be counted */
};

struct ch_claim {
    struct ch_share shares[CH_MAX_CONSUMERS]; /* by the consumer's slot */
};

/* A range of counter data, and the launches in it. One that nobody claims is passed over. */
struct ch_range {
    struct ch_claim claim;
    size_t launches;
    const char *kernel; /* the first one's name */
};

typedef CH_VECTOR(struct ch_range) ch_range_list;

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

/* A launching call that the driver has taken, whoever has claimed it. */
struct ch_launched {
    int device; /* -1 if its context is not known */
    size_t launches;
    bool spans_contexts;
    const char *kernel, *cause; /* only if it is unmeasured */
};

struct ch_delivery {
    const ch_range_list *ranges;
    struct ch_image image; /* has them all */
    size_t first;          /* the first one's place in it */
    const struct ch_plan *plan;
    int device;
    const char *method;
    unsigned replay_passes;
    const double *metrics; /* the plan's, in place of a session, for one range of single shares */
    /* Above 0 for an estimate: the image then has one launch's worth, which stands for each launch,
     * and this share of such launches was counted. */
    double coverage;
};

static inline size_t ch_delivery_place(const struct ch_delivery *delivery, size_t range)
{
    return delivery->coverage > 0 ? delivery->first : delivery->first + range;
}

/* Lets a consumer run something in a launch's place, with the context current. */
struct ch_rerun {
    CUstream stream;
    /* Puts memory into the state that the launch started from, and waits for that. Whatever is run
     * afterwards may write only where the launch itself can reach, and is undone. */
    ch_status (*rewind)(const struct ch_rerun *rerun);
    void *method;
    size_t index;
};

enum ch_interest { CH_WANTS_NOTHING, CH_WANTS_LAUNCHES, CH_WANTS_COUNTERS };

struct ch_consumer {
    enum ch_interest (*interest)(void);
    struct ch_share (*claim)(const struct ch_offer *offer);
    /* Each share of a launch that was queued ends in one of these two, not always in order. */
    void (*deliver)(const struct ch_delivery *delivery, size_t slot);
    void (*refuse)(uint64_t ticket, const struct ch_range *range, int device, const char *cause);

    /* The rest may be NULL. */
    void (*expect)(uint64_t ticket, int device, size_t launches); /* they were queued */
    void (*cancel)(uint64_t ticket);                              /* the driver refused it */
    /* Before the end of a single share whose kernel nobody has traced. */
    void (*time)(uint64_t ticket, uint64_t start_ns, uint64_t end_ns);
    void (*launched)(const struct ch_launched *call);
    /* Settles the share if that has no plan. */
    void (*inspect)(struct ch_share share, const struct ch_launch *launch,
                    const struct ch_rerun *rerun);
    /* Before each pass. */
    void (*progress)(size_t launches, unsigned pass, unsigned passes);
    /* Our own time, for the device's batch and for that ticket, which may be 0. */
    void (*charge)(int device, uint64_t ns, uint64_t ticket);
    void (*end_batch)(int device);
};

#endif
