/* Chooses the layout of a round's passes by cost, of which setting a session up is a large part. */
#ifndef CH_CHOICE_H
#define CH_CHOICE_H

#include "events/layouts.h"
#include "methods/replay/state.h"

struct ch_demand {
    const struct ch_plan *plan;
    bool per_kernel, has_tensor_work;
    size_t ranges;
};

struct ch_choice {
    const struct ch_layout *layout;
    size_t capacity;    /* of a round */
    uint64_t cost_us;   /* of counting them all */
    uint64_t regret_us; /* to keep, if the choice is followed */
    bool is_new;
};

struct ch_choice ch_choose_layout(const struct ch_replay *self, struct ch_demand demand);

#endif
