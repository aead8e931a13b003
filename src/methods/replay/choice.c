#include "methods/replay/choice.h"

#include "events/plans.h"

static const struct ch_layout *find_current(const struct ch_session *session,
                                            const struct ch_layouts *layouts,
                                            struct ch_demand demand)
{
    for (const struct ch_layout *each = layouts->items; each < layouts->items + layouts->count;
         each++)
        if (ch_session_is_for(session, &each->plan, demand.per_kernel) &&
            !(each->skips_tensors && demand.has_tensor_work))
            return each;
    return NULL;
}

static uint64_t cost_of(const struct ch_layout *layout, size_t ranges, size_t capacity,
                        uint64_t work_us)
{
    size_t rounds = (ranges + capacity - 1) / capacity; /* each runs the whole recording */
    return ch_layout_cost_us(layout, ranges, capacity) + rounds * layout->plan.passes * work_us;
}

/* The session is kept until that has lost as much as a new one costs, which is never more than
 * twice what hindsight would pay. */
struct ch_choice ch_choose_layout(const struct ch_replay *self, struct ch_demand demand)
{
    const struct ch_layouts *probing =
        self->probes_host ? ch_plans_probing_layouts(demand.plan) : NULL;
    const struct ch_layouts *layouts = probing ? probing : ch_plans_layouts(demand.plan);
    const struct ch_session *session = &self->site->session;
    uint64_t work_us = self->window.own_ns / 1000;
    size_t ranges = CH_MAX(demand.ranges, 1);
    /* A new session is for windows like this one, and not only for what is left of it. */
    size_t whole = demand.per_kernel ? CH_MAX(ranges, self->window.ranges) : ranges;
    size_t round = CH_MIN(whole, demand.plan->most_ranges);
    struct ch_choice anew = {ch_layouts_cheapest(layouts, round, work_us, demand.has_tensor_work),
                             ch_session_capacity_for(demand.plan, round), 0, 0, true};
    uint64_t least = cost_of(anew.layout, ranges, anew.capacity, work_us);
    anew.cost_us = least + ch_session_cost_us(anew.capacity);
    struct ch_choice kept = {find_current(session, layouts, demand), session->capacity, 0, 0,
                             false};
    if (!kept.layout)
        return anew;
    kept.cost_us = cost_of(kept.layout, ranges, kept.capacity, work_us);
    kept.regret_us = self->regret_us + kept.cost_us - CH_MIN(least, kept.cost_us);
    return kept.cost_us > least && kept.regret_us > anew.cost_us - least ? anew : kept;
}
