/* A kernel's rewritten copy, loaded and ready to run in a launch's place. */
#ifndef CH_SASS_COPY_H
#define CH_SASS_COPY_H

#include "services/sass/modules.h"
#include "services/sass/rewrite.h"
#include "work/op.h"

struct ch_kernel_copy {
    const struct ch_kernel_code *code;
    struct ch_rewritten image;
    CUmodule module;
    CUfunction function;
};

/* Fails, saying why, if the copy could not run as the launch did. Unload it either way. */
ch_status ch_kernel_copy_load(struct ch_kernel_copy *copy, const struct ch_kernel_code *code,
                              const struct ch_launch *launch, const struct ch_probe_plan *plan);

/* Gives the copy the present values of the program's __constant__ variables. */
ch_status ch_kernel_copy_take_constants(const struct ch_kernel_copy *copy, CUstream stream);

void ch_kernel_copy_unload(struct ch_kernel_copy *copy);

#endif
