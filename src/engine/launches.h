/* Decides how each launch, copy and fill is counted: by which method, or not at all. */
#ifndef CH_LAUNCHES_H
#define CH_LAUNCHES_H

#include "hook/calls.h"

/* At entry. These return whether the gate must stay locked until the exit. */
bool ch_launch_enter(const struct ch_call *call);
bool ch_transfer_enter(const struct ch_call *call);

/* At the exit of either. */
void ch_launch_exit(const struct ch_call *call);

/* For a service, between the entry and the exit of this thread's launch. */
struct ch_launch_now {
    bool is_counted_live, may_wait;
    bool is_timed; /* by the method, if it is not traced */
};

struct ch_launch_now ch_launch_now(void);

void ch_launches_detach(void);

#endif
