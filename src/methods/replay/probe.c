#include "methods/replay/probe.h"

#include "events/plans.h"
#include "methods/replay/guard.h"

static bool is_in_a_range(const struct ch_round *round, size_t index)
{
    return index >= round->first && (round->per_kernel || ch_round_claims(round, index));
}

bool ch_probe_covers(const struct ch_round *round)
{
    const struct ch_window *window = &round->self->window;
    for (size_t i = window->guard.unproven_from; i < round->end; i++)
        if (window->entries.items[i].op.kind == CH_OP_KERNEL &&
            !(is_in_a_range(round, i) && ch_plans_probing_layouts(round->plan)))
            return false;
    return true;
}

ch_status ch_probe_check(const struct ch_round *round)
{
    const struct ch_session *session = &round->self->site->session;
    struct ch_guard *guard = &round->self->window.guard;
    if (guard->unproven_from >= round->end)
        return CH_OK;
    for (size_t i = 0; i < round->ranges.count; i++)
        if (round->ranges.items[i].launches &&
            ch_plan_has_host_traffic(round->plan, ch_session_image(session), session->first + i))
            return ch_guard_blame_window(round->self);
    guard->unproven_from = round->end;
    return CH_OK;
}
