/*
 * What the engine tells the trace sub-component, and asks of it. All of these are called with the
 * engine's lock held and the hook muted. A build with no tracing links no_tracing.c.
 */
#ifndef CH_TRACING_H
#define CH_TRACING_H

#include "engine/engine.h"

ch_status ch_tracing_attach(void);
void ch_tracing_detach(void);

/* For every set, whether or not it has trace events. Starting is on the set's own thread. */
ch_status ch_tracing_start(const struct ch_set *set, const struct ch_event *const *events,
                           size_t count);
void ch_tracing_stop(const struct ch_set *set);

/* Drops everything, or only what the last read gave. Returns how many calls it dropped unread. */
uint64_t ch_tracing_reset(const struct ch_set *set, bool keeps_unread);

/* Writes the unscaled values of the set's trace events, at their places among its events. */
ch_status ch_tracing_read(const struct ch_set *set, double *values);

/* Called before hardware counters are first used, and again when no more will be. */
void ch_tracing_counters_in_use(bool in_use);

/* Whether a launch that could be counted live had better be replayed. Live, it must be traced by
 * serialising, which cannot time a graph's kernels, and adds to a metric of elapsed time. */
bool ch_tracing_prefers_replay(bool is_graph, bool is_timed);

/* A span of our own work, in the time of ch_now_ns(). `what` is a literal. */
void ch_tracing_overhead(const char *what, int device, uint64_t start_ns, uint64_t end_ns);

/* Launches of an event set that went unmeasured. */
void ch_tracing_unmeasured(const char *kernel, size_t launches, const char *cause);

#endif
