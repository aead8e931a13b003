/*
 * Event sets that count what the program launches. Every
 * function may be called from any thread, and fails with CH_ESTATE in a forked child.
 */
#ifndef CH_CONTROL_H
#define CH_CONTROL_H

#include "events/event.h"

#include <stddef.h>

struct ch_set;

/* Stops and destroys every set, and gives up CUPTI's subscriber slot. Attaching again works. */
void ch_library_shutdown(void);

ch_status ch_set_create(struct ch_set **set);

/* Stops the set if it runs. */
void ch_set_destroy(struct ch_set *set);

/* Replaces the events of a stopped set; on failure it keeps the old ones. Cheap, and free when
 * the list is unchanged. */
ch_status ch_set_assign(struct ch_set *set, const struct ch_event *const *events, size_t count);

/* Lets launches that cannot be counted be estimated, until the set's events change. */
ch_status ch_set_allow_estimates(struct ch_set *set, bool allows);

/* Counts from zero. The set belongs to the calling thread. */
ch_status ch_set_start(struct ch_set *set);

/* Writes one value for each event, as ch_event_encode() gives it. */
ch_status ch_set_read(struct ch_set *set, int64_t *values);
ch_status ch_set_reset(struct ch_set *set);

/* Does nothing to a set that is not running. */
ch_status ch_set_stop(struct ch_set *set);

#endif
