/* Fits a list of events to a chip. */
#ifndef CH_FIT_H
#define CH_FIT_H

#include "commands/event_list.h"
#include "events/catalogue.h"

/* Whether it starts with "regex:", or has a star. */
bool ch_name_is_pattern(const char *name);

/* Puts each pattern's matches in its place, and leaves out, with a message, the events of a group
 * that the chip lacks. A pattern with no match is an error, or if `keeps_going` only a message. */
ch_status ch_event_list_fit(ch_event_list *list, const struct ch_catalogue *catalogue,
                            bool keeps_going);

#endif
