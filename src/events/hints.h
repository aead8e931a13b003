/* Why a name that another tool knows is not an event here, and what to use instead. */
#ifndef CH_HINTS_H
#define CH_HINTS_H

/* For a name that is not an event. NULL if it is of no known kind, and so probably mistyped. */
const char *ch_hint_for(const char *name);

#endif
