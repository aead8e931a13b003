/* What we keep in one of the program's CUDA contexts. The gate guards it. */
#ifndef CH_CONTEXT_H
#define CH_CONTEXT_H

#include "base/map.h"
#include "context/sweep_job.h"
#include "memory/storage.h"

/* Something queued on a stream that may wait for the outside world, and the event behind it. */
struct ch_blocker {
    CUstream stream; /* NULL if no later blocker can take its place */
    CUevent event;
};

/* A launch that may wait for the host or for another kernel, between two events. */
struct ch_waiter {
    uint64_t number;   /* among the context's launches, copies and fills */
    CUstream stream;   /* NULL once it is destroyed */
    CUfunction kernel; /* NULL for a graph that cannot be looked into */
    CUevent begun, ended;
    bool is_queued;
    uint64_t running_since; /* as far as we have seen, or 0 */
};

struct ch_context {
    CUcontext handle;
    uint64_t id; /* never used again, unlike the handle */
    CUdevice device;
    bool is_followed; /* we have seen everything it has allocated and loaded */
    bool has_past;    /* it, or memory that it can use, may be older than we are */
    size_t multiprocessors, cache_bytes;
    size_t most_local_bytes; /* that the driver has had to allocate for a launch */
    bool reaches_pageable;
    struct ch_map kernels, modules;
    uint64_t checked_generation; /* of cubins and names, when variables were last registered */
    struct ch_storage storage;
    CH_VECTOR(struct ch_blocker) blockers;
    bool may_be_blocked; /* a blocker has no event behind it */
    bool has_waited_in_vain;
    CH_VECTOR(struct ch_waiter) waiters;
    CH_VECTOR(CUevent) spare_events;
    uint64_t queued;      /* launches, copies and fills so far */
    bool has_unseen_work; /* that may wait, and has no waiter */
    bool has_stalled, has_stalled_in_graph;
    bool has_used_heap;
    CUevent drained;
    CUstream stream; /* private: all our work runs on it */
    CUmodule sweep_module;
    CUfunction sweep;
};

ch_status ch_context_init(struct ch_context *context, CUcontext handle);

/* The thread's, or NULL. One that has ended stays current, and is not given. */
CUcontext ch_context_current(void);

/* Makes it current. The functions of replay/ that are not given a handle expect that. */
ch_status ch_context_push(const struct ch_context *context);
void ch_context_pop(void);

/* Fails if the context is set up for a network card to use any of its memory. */
ch_status ch_context_check_private(void);

/* Whether kernels can use ordinary host memory, and the user has not vouched that they do not. */
bool ch_context_reaches_pageable(const struct ch_context *context);

#define CH_SWEEP_KERNEL "cudahook_sweep"

/* Creates the stream and loads our kernel, unless that has been done. */
ch_status ch_context_prepare(struct ch_context *context);
ch_status ch_context_sweep(struct ch_context *context, const struct ch_sweep_job *job);

/* Gives back all that we hold in the driver. Waits for the device. */
void ch_context_release(struct ch_context *context);

/* Frees the host's side, with no driver call. Its kernels must have been forgotten. */
void ch_context_forget(struct ch_context *context);

#endif
