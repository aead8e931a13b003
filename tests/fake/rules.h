/* For tests of the rules that keep replay sound. A case goes wrong if the engine drops its rule. */
#ifndef RULES_H
#define RULES_H

#include "fake/counting.h"
#include "fake/program.h"

#include "hook/subscriber.h"

static CUdeviceptr x;

static inline struct ch_set *begin(enum attach attach)
{
    start_program(attach);
    x = allocate_zeroed(BYTES);
    return start_counting(REPLAYED);
}

/* The engine does not hear of the call that gives the address. */
static inline CUdeviceptr unseen_variable(CUmodule module, const char *name)
{
    CUdeviceptr address;
    ch_hook_mute();
    OK(cuModuleGetGlobal(&address, NULL, module, name));
    ch_hook_unmute();
    return address;
}

/* The words there must be zeros. */
static inline void count_a_hidden_increment(struct ch_set *set, CUdeviceptr address)
{
    launch(kernels.hidden, NULL, ~address, 0);
    expect_exact(set);
    expect_words(address, 1);
}

/* Leaves the thread in that mode. */
static inline void expect_capture_mode(CUstreamCaptureMode wanted)
{
    CUstreamCaptureMode mode = wanted;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    expect_equal(mode, wanted);
}

#endif
