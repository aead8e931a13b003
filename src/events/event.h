/* Looks events up, and encodes their values. Safe from any thread. */
#ifndef CH_EVENT_H
#define CH_EVENT_H

#include "events/types.h"

/* The event lasts as long as the process, and one name always gives the same one. */
ch_status ch_event_lookup(const char *name, const struct ch_event **event);

/* Whether the name has the form of one of ours. Touches nothing of CUDA, and neither does
 * ch_event_lookup() for a name that has not. */
bool ch_event_name_is_ours(const char *name);

/* Fails if it is known, even with no context, that this machine cannot count the event. */
ch_status ch_event_check_machine(const struct ch_event *event);

/* Scales a value and gives it as PAPI carries it: rounded to nearest, or the bits of a double. */
int64_t ch_event_encode(const struct ch_event *event, double value);

#endif
