/*
 * A capture from before the attach. Waiting for its context would spoil it, and every call that
 * could tell of it does so too. But each capture makes a graph, and graphs are numbered. So a
 * context is in doubt while some older number is unexplained, until the program synchronises it.
 */
#ifndef CH_OLD_CAPTURES_H
#define CH_OLD_CAPTURES_H

#include "engine/site.h"

/* At attaching, once calls are followed, and within the last pair below. True if in doubt. */
bool ch_old_captures_attach(bool has_contexts);
void ch_old_captures_detach(void);

bool ch_old_captures_may_be_in(const struct ch_site *site);
bool ch_old_captures_may_exist(void); /* in any site */

/* The end of a capture whose start was not seen explains a number. A launch does not, as its graph
 * may be captured into again, which takes none. */
void ch_old_captures_note_end(void);

/* Between these, this thread spoils one only by waiting for its context. They need no lock. */
void ch_old_captures_spare(void);
void ch_old_captures_stop_sparing(void);

#endif
