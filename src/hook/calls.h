/* A call that the program makes to the driver, and what it means for an open window. */
#ifndef CH_CALLS_H
#define CH_CALLS_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

enum ch_role {
    CH_ROLE_OTHER,    /* closes the window */
    CH_ROLE_HARMLESS, /* touches neither the program's memory nor how a kernel runs */
    CH_ROLE_LAUNCH,
    CH_ROLE_TRANSFER,     /* a copy or fill that a window may be able to record */
    CH_ROLE_SYNC,         /* reports completion */
    CH_ROLE_WAIT_EVENT,   /* a blocker if the event is shared with another process */
    CH_ROLE_RECORD_EVENT, /* the order in which the driver took the calls respects every event */
    CH_ROLE_ATTRIBUTE,
    CH_ROLE_LOADER, /* harmless, but may load code, which must not happen during a replay */
    /* The rest change state that a later window depends on, so they are always followed. */
    CH_ROLE_MEMORY,
    CH_ROLE_BLOCKER, /* queues something that may wait for the outside world */
    CH_ROLE_GRAPH,
    CH_ROLE_BEGIN_CAPTURE,
    CH_ROLE_END_CAPTURE,
    CH_ROLE_DESTROY_STREAM,
    CH_ROLE_NAME_KERNEL,
    CH_ROLE_UNLOAD,
    CH_ROLE_END_CONTEXT,
};

enum ch_api {
    CH_API_OTHER,
#define CALL(name, role) CH_API_##name,
#include "hook/calls.def"
#undef CALL
};

struct ch_call_type {
    const char *name; /* the driver's, with its suffixes */
    enum ch_api api;
    enum ch_role role;
    bool per_thread_stream; /* stream 0 means the calling thread's stream */
};

/* Valid only during the callback. */
struct ch_call {
    const struct ch_call_type *type;
    bool is_exit;
    bool succeeded;     /* at exit */
    CUresult result;    /* at exit */
    const void *params; /* the call's struct of generated_cuda_meta.h */
    const char *symbol; /* of a launched kernel */
    CUcontext context;
    uint32_t correlation;
};

struct ch_call_type ch_call_classify(const char *name);

/* Replaces stream 0 by the handle that means the same in every form of a call. */
CUstream ch_call_stream(const struct ch_call *call, CUstream stream);

/* The stream of a call whose first parameter is one. */
CUstream ch_call_first_stream(const struct ch_call *call);

#define CH_PARAMS(call, name) ((const name##_params *)(call)->params)

#endif
