/* Runs a kernel's copy until the records of all its warps are stored. */
#ifndef CH_SASS_PASSES_H
#define CH_SASS_PASSES_H

#include "engine/consumer.h"
#include "services/sass/modules.h"
#include "services/sass/writer.h"

struct ch_sass_request {
    const char *folder;
    const struct ch_launch *launch;
    const struct ch_rerun *rerun;
    const struct ch_kernel_code *code;
    size_t begin, end; /* of the static instructions */
    uint64_t limit;
    size_t buffer_bytes;
};

struct ch_sass_outcome {
    struct ch_sass_launch launch;  /* given; the windows are added */
    struct ch_sass_writer *writer; /* NULL if it failed before there was anything to store */
    struct ch_total_numbers totals;
    bool is_limited, has_overflowed;
};

ch_status ch_sass_run_passes(const struct ch_sass_request *request,
                             struct ch_sass_outcome *outcome);

#endif
