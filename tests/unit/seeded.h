/* Repeatable random numbers for property tests. TEST_SEED picks another sequence. */
#ifndef SEEDED_H
#define SEEDED_H

#include "tap.h"

#include <stdint.h>

static inline size_t seeded_below(size_t limit)
{
    static uint64_t state;
    if (!state) {
        const char *seed = getenv("TEST_SEED");
        state = seed ? strtoull(seed, NULL, 10) : 1;
        tap_note("TEST_SEED=%llu", (unsigned long long)state);
    }
    state = state * 6364136223846793005U + 1442695040888963407U;
    return limit ? (size_t)(state >> 33) % limit : 0;
}

#endif
