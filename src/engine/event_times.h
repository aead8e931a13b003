/* Takes our own time out of what the program measures with CUDA events, as autotuners do. */
#ifndef CH_EVENT_TIMES_H
#define CH_EVENT_TIMES_H

#include "hook/calls.h"

/* We have kept the device from the program for so long. */
void ch_event_times_charge(int device, uint64_t ns);

/* After the program has recorded an event, in a stream that is not captured. */
void ch_event_times_record(CUevent event, int device, bool is_beside_capture);

/* After any call that reports completion. */
void ch_event_times_correct(const struct ch_call *call);

/* Whether the program has recorded an event that keeps time. */
bool ch_event_times_are_used(void);

void ch_event_times_forget(void);

#endif
