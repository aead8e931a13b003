/*
 * Which kinds of activity CUPTI records.
 *
 * Concurrent-kernel tracing adds instructions to a kernel, which counters would see; the other kind
 * runs kernels one at a time, which hangs those that wait for each other. CUPTI chooses at each
 * launch. So while counters are in use, kernel tracing is off except inside the program's own
 * launch calls, and serialises only a launch that is counted live. Replays run untraced.
 *
 * A graph must never be launched with copies traced and kernels not: CUPTI then has the GPU write a
 * copy node's timestamp to an address that it has not set, and the context dies.
 */
#ifndef CH_MODES_H
#define CH_MODES_H

#include "base/status.h"

#include <stdbool.h>

enum ch_tracing_user { CH_USER_SETS, CH_USER_TIMELINE, CH_USER_COUNT };

enum ch_kernel_mode { CH_KERNELS_OFF, CH_KERNELS_CONCURRENT, CH_KERNELS_SERIAL };

ch_status ch_modes_need(enum ch_tracing_user user, bool need);
void ch_modes_counters_in_use(bool in_use);

/* Switching takes 4 us a launch, so concurrent-kernel tracing then stays on. */
void ch_modes_counters_rest(bool is_resting);

/* CUPTI refuses to turn concurrent-kernel tracing on while it samples PCs, so it then stays on. */
void ch_modes_sampler_in_use(bool in_use);

/* Whether the program's work is being recorded. */
bool ch_modes_are_on(void);

/* Whether a launch must be put between the next two. A graph's always must, since counters may come
 * into use before its call returns. */
bool ch_modes_are_per_launch(void);
void ch_modes_enter_launch(enum ch_kernel_mode mode);
void ch_modes_exit_launch(enum ch_kernel_mode mode);

#endif
