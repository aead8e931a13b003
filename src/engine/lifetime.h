/* When sites begin and end, and when they give back what they hold. */
#ifndef CH_LIFETIME_H
#define CH_LIFETIME_H

#include "engine/site.h"
#include "hook/memory.h"

/* At attaching: notes the contexts that are older than we are. */
void ch_lifetime_attach(void);
void ch_lifetime_detach(void);

/* Takes only leaf locks. */
void ch_lifetime_on_resource(CUpti_CallbackIdResource id, const CUpti_ResourceData *data);

ch_status ch_lifetime_add_site(CUcontext handle, struct ch_site **site);

/* At the exit of a call that may have destroyed a context. */
void ch_lifetime_bury(void);

/* Gives back everything, in each site where that cannot block or disturb a capture. */
void ch_lifetime_release(void);

/* Gives back what the program would otherwise miss in the allocation that it is about to make. */
void ch_lifetime_make_room(struct ch_memory_need need);

/* Before a time in which nothing can be given back: does it now if much is held. */
void ch_lifetime_shed(void);

#endif
