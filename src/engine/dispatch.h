/* The engine's listener: what each role of driver call does to windows and to the registry. */
#ifndef CH_DISPATCH_H
#define CH_DISPATCH_H

#include "hook/subscriber.h"

extern const struct ch_listener ch_engine_listener;

/* Turns the launch callbacks on or off as the consumers need. */
ch_status ch_engine_update_hooks(void);

#endif
