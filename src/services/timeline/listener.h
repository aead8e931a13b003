/* Follows the program's calls: whose work they queue, and what the timeline shows of them. */
#ifndef CH_TIMELINE_LISTENER_H
#define CH_TIMELINE_LISTENER_H

#include "hook/subscriber.h"

extern const struct ch_listener ch_timeline_listener;

/* Whether the calls go to a timeline. The hook must be refreshed afterwards. */
void ch_listener_use_timeline(bool on);

#endif
