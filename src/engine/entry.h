/* Shared by the files that implement engine.h. */
#ifndef CH_ENTRY_H
#define CH_ENTRY_H

#include "engine/engine.h"

/* Takes the gate, and mutes the hook. */
ch_status ch_engine_enter(void);
void ch_engine_leave(void);

/* Loads what counting may need, before the gate is taken: a thread that is in the dynamic loader
 * may be waiting at the gate, in a library's constructor. */
void ch_engine_preload(void);

ch_status ch_engine_attach_locked(void);
void ch_set_destroy_locked(struct ch_set *set);

#endif
