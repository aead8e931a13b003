/* What recorded work can reach directly: through its arguments, and its modules' variables. */
#ifndef CH_REACH_H
#define CH_REACH_H

#include "replay/context.h"
#include "replay/op.h"
#include "replay/registry.h"

struct ch_reach {
    CH_VECTOR(struct ch_allocation *) roots;
    /* Next to where a pointer leads. It may be their end, or their start less one, so they are
     * saved if that is cheap; but they are not searched, and never cause a refusal. */
    CH_VECTOR(struct ch_allocation *) neighbours;
    CH_VECTOR(struct ch_module *) modules;
    bool host;         /* memory that the host can change under it */
    bool unregistered; /* memory that only the driver knows of */
    bool may_print;
};

/* Fails, naming the cause, if the work can reach memory that must not or cannot be rolled back.
 * `backup_id` is the open window's, or 0. The vectors are kept from call to call. */
ch_status ch_reach_scan(const struct ch_context *context, const struct ch_op *ops, size_t count,
                        uint64_t backup_id, struct ch_reach *reach);

/* Adds an allocation that a pointer leads to, or fails as above. */
ch_status ch_reach_add(const struct ch_context *context, struct ch_allocation *allocation,
                       struct ch_reach *reach);

ch_status ch_reach_add_neighbour(const struct ch_context *context, struct ch_allocation *allocation,
                                 struct ch_reach *reach);

void ch_reach_free(struct ch_reach *reach);

#endif
