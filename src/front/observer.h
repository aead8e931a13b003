/*
 * The consumer that gives an observer values launch by launch, whatever event sets run beside it.
 * There is at most one. Its functions are called with the gate held, and must not call the
 * engine.
 */
#ifndef CH_OBSERVER_H
#define CH_OBSERVER_H

#include "engine/consumer.h"

struct ch_selection {
    uint64_t ticket; /* 0 to pass over the launch */
    bool wants_inspection;
    bool is_shared; /* other launches have the ticket too, and only their total is wanted */
};

struct ch_values {
    const double *items; /* unscaled, for each event: a NaN where the event names another device */
    size_t launches;     /* that they are the total of */
    const char *method;
    double coverage; /* 1 unless they are an estimate */
};

struct ch_observer {
    const struct ch_event *const *events; /* of CH_SOURCE_COUNTERS; there may be none */
    size_t event_count;
    struct ch_selection (*select)(const struct ch_offer *offer);
    void (*inspect)(uint64_t ticket, const struct ch_launch *launch, const struct ch_rerun *rerun);
    /* Each launch with a ticket ends in one of these three, not always in order. */
    void (*measured)(uint64_t ticket, const struct ch_values *values);
    void (*unmeasured)(uint64_t ticket, size_t launches, const char *cause);
    void (*cancelled)(uint64_t ticket); /* the driver refused the launch */
    /* Optional: the times of a kernel that has no activity record, before its ticket ends. */
    void (*timed)(uint64_t ticket, uint64_t start_ns, uint64_t end_ns);
    /* Optional: called before each pass of a replay. */
    void (*progress)(size_t launches, unsigned pass, unsigned passes);
    /* Optional: told of our own time. */
    void (*charge)(uint64_t ns);
};

/* Attaches, and starts offering launches. It starts the driver, so it cannot be called from within
 * cuInit; it can be from a listener of CH_LISTENER_COMMAND. The observer must be static. */
ch_status ch_observer_start(const struct ch_observer *wanted);

/* With the gate held. Settles every ticket first. Another observer can start afterwards. */
void ch_observer_stop(void);

#endif
