/* When sites begin and end. */
#ifndef CH_LIFETIME_H
#define CH_LIFETIME_H

#include "engine/site.h"
#include "vendor/cupti.h"

/* At attaching: notes the contexts that are older than we are. */
void ch_lifetime_attach(void);
void ch_lifetime_detach(void);

/* Whether there were any. Needs no lock. */
bool ch_lifetime_is_late(void);

/* Takes only leaf locks. */
void ch_lifetime_on_resource(CUpti_CallbackIdResource id, const CUpti_ResourceData *data);

/* Adds the site if it is new. */
ch_status ch_site_find(CUcontext handle, struct ch_site **site);

/* At the exit of a call that has succeeded, even while nobody counts. Takes only a leaf lock. */
void ch_lifetime_note_use(const struct ch_call *call);

/* A context may have work queued, and no site yet. These add one for each that has been used since
 * the attach, and for each primary context from before it. The second needs no call to be under
 * way. */
ch_status ch_lifetime_add_used_sites(void);
ch_status ch_lifetime_add_old_sites(void);

/* After the second: whether one from cuCtxCreate() may still lack a site. Only a call of the
 * program's in it gives its handle away. */
bool ch_lifetime_has_unknown_context(void);

/* At the entry of a call that may destroy a context; whether one is under way; and at its exit. */
void ch_lifetime_expect_end(void);
bool ch_lifetime_expects_end(void);
void ch_lifetime_drop_destroyed(void);

#endif
