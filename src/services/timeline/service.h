/*
 * The timeline service: CUPTI records only while a timeline or an event set needs it to. The sets'
 * functions are called with the gate held. A build with no timeline links front/no_timeline.c.
 */
#ifndef CH_TIMELINE_SERVICE_H
#define CH_TIMELINE_SERVICE_H

#include "engine/service.h"
#include "events/event.h"

extern const struct ch_service ch_timeline_service;

struct ch_set; /* only a key here */

/* For every set, whether or not it has trace events. Starting is on the set's own thread. */
ch_status ch_tracing_start(const struct ch_set *set, const struct ch_event *const *events,
                           size_t count);
void ch_tracing_stop(const struct ch_set *set);

/* How many launches, copies and fills this thread has asked for while a set had trace events. */
uint64_t ch_tracing_thread_calls(void);

/* Drops everything, or only what the last read gave. Returns how many calls it dropped unread. */
uint64_t ch_tracing_reset(const struct ch_set *set, bool keeps_unread);

/* Writes the unscaled values of the set's trace events, at their places among its events. */
ch_status ch_tracing_read(const struct ch_set *set, double *values);

/* With the gate held. Attaching begins the timeline if one is wanted; these let a process have
 * several, one after the other. Ending writes what CUPTI still holds, and leaves the file open. */
ch_status ch_timeline_begin(void);
void ch_timeline_end(void);

#endif
