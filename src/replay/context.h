/* What we keep in one of the program's CUDA contexts. The engine's lock guards it. */
#ifndef CH_CONTEXT_H
#define CH_CONTEXT_H

#include "base/map.h"
#include "replay/storage.h"
#include "replay/sweep_job.h"

/* Something queued on a stream that may wait for the outside world, and the event behind it. */
struct ch_blocker {
    CUstream stream; /* NULL if no later blocker can take its place */
    CUevent event;
};

struct ch_context {
    CUcontext handle;
    uint64_t id; /* never used again, unlike the handle */
    CUdevice device;
    bool is_followed; /* we have seen everything it has allocated and loaded */
    bool has_past;    /* it, or another context, is older than we are */
    size_t multiprocessors, cache_bytes;
    size_t most_local_bytes; /* that the driver has had to allocate for a launch */
    bool reaches_pageable, uses_host_page_tables;
    struct ch_map kernels, modules;
    uint64_t checked_generation; /* of the cubins, when their variables were last registered */
    struct ch_storage storage;
    CH_VECTOR(struct ch_blocker) blockers;
    bool may_be_blocked; /* a blocker has no event behind it */
    bool has_waited_in_vain;
    CUevent drained;
    CUstream stream; /* private: all our work runs on it */
    CUmodule sweep_module;
    CUfunction sweep;
};

ch_status ch_context_init(struct ch_context *context, CUcontext handle);

/* Makes it current. The functions of replay/ that are not given a handle expect that. */
ch_status ch_context_push(const struct ch_context *context);
void ch_context_pop(void);

/* Fails if the context is set up for a network card to use any of its memory. */
ch_status ch_context_check_private(void);

/* Creates the stream and loads our kernel, unless that has been done. */
ch_status ch_context_prepare(struct ch_context *context);
ch_status ch_context_sweep(struct ch_context *context, const struct ch_sweep_job *job);

/* Gives back all that we hold in the driver. Waits for the device. */
void ch_context_release(struct ch_context *context);

/* Frees the host's side, with no driver call. */
void ch_context_forget(struct ch_context *context);

#endif
