/* As much of a window's recording as one image of counter data can hold. */
#ifndef CH_ROUND_H
#define CH_ROUND_H

#include "events/layouts.h"
#include "methods/replay/state.h"

struct ch_round {
    struct ch_replay *self;
    const struct ch_plan *plan;
    const struct ch_layout *layout;
    size_t first, end; /* entries; those before `first` run with the counters off */
    size_t room;       /* to ask the session for, in ranges */
    bool per_kernel;
    bool holds_back, is_for_held; /* see tensors.h */
    struct ch_sweep_job eviction; /* run before each counted kernel, if it has pages */
    ch_range_list ranges;
    const char *suspects;
};

static inline struct ch_claim ch_round_claim(const struct ch_round *round, size_t index)
{
    const struct ch_entry *entry = &round->self->window.entries.items[index];
    return (entry->held != NULL) == round->is_for_held ? ch_claim_part(entry->claim, round->plan)
                                                       : (struct ch_claim){0};
}

static inline bool ch_round_claims(const struct ch_round *round, size_t index)
{
    return !ch_claim_is_empty(ch_round_claim(round, index));
}

#endif
