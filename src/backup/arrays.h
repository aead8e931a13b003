/* The tracked backup's copies of CUDA arrays. A kernel writes to one through a surface object,
 * which no scan can follow, so every array that has one is saved. */
#ifndef CH_ARRAYS_H
#define CH_ARRAYS_H

#include "context/context.h"

enum ch_array_state { CH_ARRAY_START, CH_ARRAY_END };

struct ch_array_copy {
    CUarray array;
    size_t row_bytes, rows, layers;
    CUdeviceptr states[2];
};

struct ch_arrays {
    CH_VECTOR(struct ch_array_copy) copies;
};

/* Lists the arrays, and takes storage for both states. */
ch_status ch_arrays_find(struct ch_arrays *arrays, struct ch_context *context);

/* These queue the copies on our stream. */
ch_status ch_arrays_save(const struct ch_arrays *arrays, struct ch_context *context,
                         enum ch_array_state state);
ch_status ch_arrays_restore(const struct ch_arrays *arrays, struct ch_context *context,
                            enum ch_array_state state);

#endif
