/* Shared by the files that implement engine.h. */
#ifndef CH_ENTRY_H
#define CH_ENTRY_H

#include "engine/engine.h"

/* Takes the gate, and mutes the hook. */
ch_status ch_engine_enter(void);
void ch_engine_leave(void);

ch_status ch_engine_attach_locked(void);
void ch_set_destroy_locked(struct ch_set *set);

#endif
