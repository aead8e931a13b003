/*
 * When the sampler takes the hardware from the counters. A change of hands and back costs a third
 * of a second, so after the first few it is rare. But a kernel's first launch is always the
 * sampler's: if that runs under counters or serial tracing, CUPTI never ties a sample to the kernel
 * afterwards. The gate guards all this.
 */
#ifndef CH_LINES_TURNS_H
#define CH_LINES_TURNS_H

#include "engine/service.h"

/* For a selected launch. `kernel` is any number that tells kernels apart. */
enum ch_need ch_turns_need(uint64_t kernel, bool has_hardware);

void ch_turns_note_launch(uint64_t kernel);
void ch_turns_note_yield(void);

#endif
