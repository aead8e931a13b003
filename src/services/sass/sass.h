/* Instruction traces: runs a rewritten copy of a kernel in a launch's place, and stores what each
 * warp executed. Each launch, traced or refused, becomes one file in FOLDER/instructions. */
#ifndef CH_SASS_H
#define CH_SASS_H

#include "engine/consumer.h"

struct ch_sass_job {
    const char *folder; /* the run folder, which exists */
    uint64_t launch;    /* the launch's id in the run folder: unique within this process */
    uint64_t stream;    /* the id of the program's stream */
    uint64_t correlation, index_in_graph; /* as in its ch_record_launch */
    int device;
};

/* Checks the settings without starting anything, so the command can call it before the program. */
ch_status ch_sass_check_settings(void);

/* If PAPI_CUDAHOOK_SASS is set, call this before the program loads any code. It makes no CUDA call,
 * so it can be called from within cuInit. After a failure, go on without instruction traces. */
ch_status ch_sass_start(void);

/* For an observer's `inspect`. A kernel that cannot be traced is no failure: the reason is stored,
 * and printed once. It fails if the file cannot be written. */
ch_status ch_sass_trace(const struct ch_sass_job *job, const struct ch_launch *launch,
                        const struct ch_rerun *rerun);

/* Stores why a selected launch never reached `inspect`. `name` is the kernel's, demangled. */
ch_status ch_sass_refuse(const struct ch_sass_job *job, const char *name, const char *reason);

#endif
