/* CUPTI has one clock for a process. It is ours unless the program gives it another, which it
 * keeps: the times of records are then converted. */
#ifndef CH_CUPTI_CLOCK_H
#define CH_CUPTI_CLOCK_H

#include "base/status.h"
#include "format/records.h"

ch_status ch_cupti_clock_register(void);

/* Before this thread decodes a buffer. */
void ch_cupti_clock_compare(void);

/* Puts the span's times on our clock, or makes them 0 if they fit neither clock. */
void ch_cupti_clock_convert(struct ch_gpu_span *span);

#endif
