/* Whether nobody but the calling thread could see host memory being rolled back. */
#ifndef CH_SOLITUDE_H
#define CH_SOLITUDE_H

#include <stdbool.h>

/* Who else could, as a clause, or NULL. That holds for as long as the caller wakes nobody and
 * defers all signals. `knows_all`: the registry has all pinned and registered memory. */
const char *ch_solitude_company(bool knows_all);

/* The part of that which can change from one launch to the next, and is quicker to find out. */
bool ch_solitude_has_threads(void);

#endif
