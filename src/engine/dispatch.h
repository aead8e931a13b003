/* The engine's listener: what each role of driver call does to windows and to the registry. */
#ifndef CH_DISPATCH_H
#define CH_DISPATCH_H

#include "hook/subscriber.h"

extern const struct ch_listener ch_engine_listener;

/* Begins or ends counting, as the consumers need. */
void ch_engine_update_interest(void);

#endif
