/* For tests of the rules that keep replay sound. A case goes wrong if the engine drops its rule. */
#ifndef RULES_H
#define RULES_H

#include "fake/counting.h"
#include "fake/program.h"

static CUdeviceptr x;

static inline struct ch_set *begin(enum attach attach)
{
    start_program(attach);
    x = allocate_zeroed(BYTES);
    return start_counting(REPLAYED);
}

/* Leaves the thread in that mode. */
static inline void expect_capture_mode(CUstreamCaptureMode wanted)
{
    CUstreamCaptureMode mode = wanted;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    expect_equal(mode, wanted);
}

#endif
