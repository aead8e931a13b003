/*
 * What recorded work points to, through its arguments and its modules' variables. That proves
 * nothing about the rest. It decides what to save first, and what to refuse before it costs a
 * window.
 */
#ifndef CH_REACH_H
#define CH_REACH_H

#include "context/context.h"
#include "memory/registry.h"
#include "work/op.h"

struct ch_reach {
    CH_VECTOR(struct ch_allocation *) roots; /* the context's own device memory */
    bool host;                               /* memory that the host can change under it */
    bool scratch;                            /* memory that a graph both allocates and frees */
    bool may_print, uses_heap;
    const char *doubt; /* why the registry may lack some of what it uses */
};

/* Fails, naming the cause, if the work points to memory that must not be rolled back. `backup_id`
 * is the open window's, whose finds are taken into account, or 0. The vector is kept from call to
 * call. */
ch_status ch_reach_scan(const struct ch_context *context, const struct ch_op *ops, size_t count,
                        uint64_t backup_id, struct ch_reach *reach);

/* Why no kernel that uses the allocation can be replayed, or NULL. */
const char *ch_reach_obstacle(const struct ch_context *context,
                              const struct ch_allocation *allocation);

/* Device memory that nobody but this context can use. */
bool ch_reach_is_own(const struct ch_context *context, const struct ch_allocation *allocation);

/* Whether it is still mapped, as memory of the context's own GPU. */
ch_status ch_reach_is_here(const struct ch_context *context, const struct ch_allocation *allocation,
                           bool *is_here);

/* Whether any such memory is shared with another process, GPU or network card. */
ch_status ch_reach_has_shared_here(const struct ch_context *context, bool *has_shared);

/* Whether the context's kernels can use this host memory. It must be current. */
bool ch_reach_is_mapped(const struct ch_context *context, const struct ch_allocation *allocation);

/* The worst that a pointer in the bytes leads to. "Shared" stands for any such obstacle. */
enum ch_lead { CH_LEADS_NOWHERE, CH_LEADS_TO_HOST, CH_LEADS_TO_SHARED };
enum ch_lead ch_reach_lead_of(const struct ch_context *context, const void *bytes, size_t size);

void ch_reach_free(struct ch_reach *reach);

#endif
