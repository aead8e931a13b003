/* Counting a plan of one pass on the program's own launches, with no backup and no replay. */
#ifndef CH_LIVE_H
#define CH_LIVE_H

#include "engine/method.h"

extern const struct ch_method ch_live_method;

#endif
