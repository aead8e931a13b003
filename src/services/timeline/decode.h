/* Turns CUPTI's activity records into sums for the event sets, and records for the timeline. */
#ifndef CH_DECODE_H
#define CH_DECODE_H

#include "services/timeline/buffers.h"

void ch_decode_record(const CUpti_Activity *record);
void ch_decode_dropped(size_t count);

/* How many kernels outside graphs have had a record on the timeline, or been counted as dropped. */
uint64_t ch_decode_kernels_seen(void);

extern const struct ch_buffer_reader ch_decoder;

#endif
