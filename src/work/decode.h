/* Turns launches, copies and fills into operations that can be replayed. */
#ifndef CH_WORK_DECODE_H
#define CH_WORK_DECODE_H

#include "hook/calls.h"
#include "work/op.h"

/* What a call of CH_ROLE_LAUNCH asks for. With neither a function nor a graph, it is one of the
 * driver's obsolete forms. */
struct ch_launch_call {
    CUstream stream;
    CUgraphExec graph;
    CUfunction function;
    CUlaunchConfig config;
    bool is_cooperative;
    void **parameters, **extra;
};

struct ch_launch_call ch_decode_launch(const struct ch_call *call);

/* A library's kernel runs in its stream's context, which need not be the current one. */
CUcontext ch_decode_context(const struct ch_call *call, CUstream stream);

/* False for a copy that names an array. */
bool ch_decode_transfer(const struct ch_call *call, struct ch_op *op);

struct ch_attribute_call {
    CUfunction function;
    CUfunction_attribute attribute;
    int value;
};

struct ch_attribute_call ch_decode_attribute(const struct ch_call *call);

#endif
