/*
 * When the sampler takes the hardware from the counters. A change of hands and back costs a third
 * of a second, so after the first few it is rare, except for a kernel that has no samples yet. The
 * gate guards all this.
 */
#ifndef CH_LINES_TURNS_H
#define CH_LINES_TURNS_H

#include "engine/service.h"

/* For a selected launch of the kernel with that hash of its symbol. */
enum ch_need ch_turns_need(uint64_t kernel, bool has_hardware);

/* What came of such a launch. With `is_owed`, the counters had it, and its next launch is ours. */
void ch_turns_note_launch(uint64_t kernel, bool is_owed);

void ch_turns_note_yield(void);

#endif
