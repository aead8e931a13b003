/* Estimates a class of launches that cannot be replayed, by counting each pass on other launches of
 * it. */
#ifndef CH_ROTATE_H
#define CH_ROTATE_H

#include "engine/method.h"

extern const struct ch_method ch_rotate_method;

#endif
