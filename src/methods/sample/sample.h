/* Counting each launch from the GPU's periodic samples, with no backup and no replay. */
#ifndef CH_SAMPLE_H
#define CH_SAMPLE_H

#include "engine/method.h"

extern const struct ch_method ch_sample_method;

#endif
