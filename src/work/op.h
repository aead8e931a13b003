/* One step of a recording: a kernel launch, a copy or a fill. */
#ifndef CH_OP_H
#define CH_OP_H

#include "base/status.h"
#include "code/kernel.h"

enum ch_op_kind {
    CH_OP_KERNEL,
    CH_OP_COPY,
    CH_OP_FILL,
    CH_OP_OPAQUE, /* a launch that cannot be looked into, such as a graph built before we came */
};

enum { CH_MAX_LAUNCH_ATTRIBUTES = 32, CH_MAX_ARGUMENT_BYTES = 32768 };

struct ch_launch {
    CUfunction handle; /* as the program gave it */
    struct ch_kernel *kernel;
    CUlaunchConfig config; /* with no stream, and only the attributes that a replay keeps */
    void *arguments;       /* laid out as kernel->parameters says */
};

enum ch_copy_way { CH_COPY_ON_DEVICE, CH_COPY_UPLOAD, CH_COPY_DOWNLOAD };

struct ch_copy {
    struct ch_copy_end {
        CUdeviceptr address;
        size_t pitch, rows; /* of the allocation, where the copy has a height or a depth */
    } to, from;
    size_t width, height, depth;
    enum ch_copy_way way; /* these two after ch_copy_find_way() */
    bool is_pinned;       /* its end on the host */
    void *bytes;          /* of an upload, in a clone: what a replay copies */
};

struct ch_fill {
    CUdeviceptr address;
    size_t pitch;
    unsigned value, element_size;
    size_t width, height; /* in elements */
};

struct ch_op {
    enum ch_op_kind kind;
    union {
        struct ch_launch launch;
        struct ch_copy copy;
        struct ch_fill fill;
    };
};

struct ch_staging {
    CUlaunchAttribute attributes[CH_MAX_LAUNCH_ATTRIBUTES];
    char arguments[CH_MAX_ARGUMENT_BYTES];
};

/* Describes a launch without allocating: `op` borrows the staging area. */
ch_status ch_op_from_launch(struct ch_kernel *kernel, const CUlaunchConfig *config,
                            void **parameters, void **extra, struct ch_staging *staging,
                            struct ch_op *op);

/* For an operation made by ch_op_from_launch(). A stream's L2 policy holds unless it has its own.
 */
void ch_op_make_cooperative(struct ch_op *op);
ch_status ch_op_inherit_cache_policy(struct ch_op *op, CUstream stream);

/* False if an end is an array. */
bool ch_op_from_copy_2d(const CUDA_MEMCPY2D *copy, struct ch_op *op);
bool ch_op_from_copy_3d(const CUDA_MEMCPY3D *copy, struct ch_op *op);

/* Any copy that is neither a plain upload nor a download counts as one on the device, whose ends a
 * backup must then check. */
void ch_copy_find_way(struct ch_copy *copy);

static inline bool ch_op_copies(const struct ch_op *op, enum ch_copy_way way)
{
    return op->kind == CH_OP_COPY && op->copy.way == way;
}

/* A clone owns its arguments and attributes, or room for an upload's bytes, until it is released.
 */
ch_status ch_op_clone(const struct ch_op *op, struct ch_op *clone);
void ch_op_release(struct ch_op *clone);

ch_status ch_op_run(const struct ch_op *op, CUstream stream);

/* Runs another function with this launch's geometry and arguments. */
ch_status ch_launch_run_as(const struct ch_launch *launch, CUfunction function, CUstream stream);

#endif
