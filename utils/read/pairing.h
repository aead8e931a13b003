/* Which of the kernels that one call ran, such as a graph's launch, belongs to which launch record.
 */
#ifndef CH_PAIRING_H
#define CH_PAIRING_H

#include "read/reader.h"

struct ch_paired_launch {
    struct ch_record_launch record;
    uint64_t offset, measurement_offset; /* the second is 0 if there is none */
    bool is_paired;
};

struct ch_paired_kernel {
    struct ch_record_kernel record;
    const struct ch_paired_launch *launch;
    struct ch_paired_kernel *next_alike;
};

struct ch_pairing {
    const struct ch_process *process;
    CH_VECTOR(struct ch_paired_launch) launches; /* by index in the graph */
    CH_VECTOR(struct ch_paired_kernel) kernels;
};

/* Sorts the kernels by their start, and gives each the launch that it came from, if any. */
ch_status ch_pairing_solve(struct ch_pairing *pairing);

#endif
