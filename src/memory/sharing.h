/* Follows the calls that share memory or events with another process, GPU or network card. */
#ifndef CH_SHARING_H
#define CH_SHARING_H

#include "hook/calls.h"

/* For a call that has succeeded. */
void ch_sharing_follow(const struct ch_call *call);

/* Whether another process can record any event, and this one. The first needs no lock. */
bool ch_sharing_has_events(void);
bool ch_sharing_has_event(CUevent event);

void ch_sharing_forget(void);

#endif
