/*
 * A class is the launches of one kernel with one grid, block and shared memory. In a cycle, each
 * pass is counted on some of them, and the mean of each counter then stands for every launch.
 * Cycles get rarer as the class runs on, and launches between them run at full speed.
 */
#ifndef CH_CLASSES_H
#define CH_CLASSES_H

#include "counters/combiner.h"
#include "engine/claims.h"
#include "events/layouts.h"

struct ch_class {
    char *kernel, *cause; /* why it is not counted exactly */
    struct ch_sum cycle, estimate;
    uint64_t passes_seen; /* in this cycle, a bit for each */
    ch_range_list waiting;
    size_t launches, cycles, next_cycle_at,
        next_retry_at;    /* the last two in launches and in cycles */
    bool is_taken;        /* its passes are being counted */
    unsigned strikes;     /* how often the other methods have failed it */
    uint64_t given_up_in; /* the batch in which another method last gave up on it */
    uint64_t missed_in;   /* the run of a pass that it last came to and had no use for */
    unsigned misses;
    uint64_t own_ns; /* of a launch that was not counted, if the program keeps time with events */
};

/* Those of one plan on one site. */
struct ch_classes {
    const struct ch_plan *plan; /* good only while a launch is waiting or being made */
    uint64_t plan_id;
    const struct ch_layout *layout;
    int device;
    struct ch_map by_key;
    CH_VECTOR(struct ch_class *) all;
    size_t waiting; /* launches */
};

struct ch_class *ch_classes_find(const struct ch_classes *classes, const struct ch_launch *launch);
ch_status ch_classes_add(struct ch_classes *classes, const struct ch_launch *launch,
                         const char *cause, struct ch_class **class);

/* Needs room in `waiting`. */
void ch_class_wait(struct ch_classes *classes, struct ch_class *class, struct ch_claim claim);

/* Adds a range that one pass has counted. */
ch_status ch_class_take(struct ch_class *class, struct ch_image image, size_t range);
void ch_class_restart(struct ch_class *class);

/* Starts every cycle anew, with the passes for tensor cores. */
void ch_classes_count_tensors(struct ch_classes *classes);

/* Ends the cycles that have every pass. */
void ch_classes_end_cycles(struct ch_classes *classes);

/* Gives the waiting launches the last estimate, where there is one. */
void ch_class_deliver(struct ch_classes *classes, struct ch_class *class);

/* Leaves the others unmeasured. */
void ch_classes_settle(struct ch_classes *classes);
void ch_classes_free(struct ch_classes *classes);

#endif
