/* Waiting until the program has no work on the device, and no call under way that may queue some.
 */
#ifndef CH_QUIET_H
#define CH_QUIET_H

#include "engine/site.h"

/* Waits for the site's device, whatever is pending there. */
ch_status ch_site_drain(struct ch_site *site);

/* Waits for other threads' calls and for the device: this site's, or with NULL every context's, for
 * which it adds sites. Fails at once if there is anything that must not be waited for. */
ch_status ch_sites_drain(struct ch_site *site);

/* Whether the work of all sites has ended, apart from that of `except`, which may be NULL. */
bool ch_sites_are_idle(const struct ch_site *except);

/* Whether the site's has. Even while nobody counts, no call then begins until the gate is unlocked.
 */
bool ch_site_hold_idle(struct ch_site *site);

#endif
