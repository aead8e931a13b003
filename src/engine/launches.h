/* Decides how each launch, copy and fill is counted: live, in a window, or not at all. */
#ifndef CH_LAUNCHES_H
#define CH_LAUNCHES_H

#include "hook/calls.h"

/* At entry. These return whether the gate must stay locked until the exit. */
bool ch_launch_enter(const struct ch_call *call);
bool ch_transfer_enter(const struct ch_call *call);

/* At the exit of either. */
void ch_launch_exit(const struct ch_call *call);

void ch_launches_detach(void);

#endif
