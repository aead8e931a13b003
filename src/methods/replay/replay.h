/* Counting any plan by running a window of launches again, once for each pass. */
#ifndef CH_REPLAY_H
#define CH_REPLAY_H

#include "engine/method.h"

extern const struct ch_method ch_replay_method;

#endif
