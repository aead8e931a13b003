#include "methods/replay/watch.h"

#include "base/settings.h"
#include "engine/arbiter.h"
#include "events/event.h"
#include "events/plans.h"
#include "methods/replay/choice.h"
#include "vendor/device.h"

enum { HOST, PEER, EVENTS };

static const char *const names[][EVENTS] = {
    {CH_BLACKWELL_TRAFFIC_TO("sysmem"), CH_BLACKWELL_TRAFFIC_TO("peer")},
    {CH_TRAFFIC_TO("sysmem"), CH_TRAFFIC_TO("peer")},
};

static ch_status make_plan(struct ch_replay *self, const char *const chosen[EVENTS])
{
    const char *chip = NULL;
    const struct ch_event *events[EVENTS];
    CH_TRY(ch_device_chip(self->site->context.device, &chip));
    for (size_t i = 0; i < EVENTS; i++)
        CH_TRY(ch_event_lookup(chosen[i], &events[i]));
    return ch_plans_acquire(chip, events, EVENTS, &self->watch_plan);
}

static ch_status prepare_own_session(struct ch_replay *self)
{
    if (!self->watch_plan && make_plan(self, names[0]) != CH_OK)
        CH_TRY(make_plan(self, names[1]));
    return ch_arbiter_prepare_round(self->site, self->watch_plan, false, 1);
}

/* A session that has a range for each kernel cannot have one around the own run. */
static bool can_share_session(const struct ch_request *request, const struct ch_plan *plan)
{
    if (!plan || ch_claim_is_per_kernel(request->claim, plan) || ch_registry.reaches_peers ||
        ch_setting_is(CH_SETTING_CACHE, "flush"))
        return false;
    const struct ch_layouts *probing = ch_plans_probing_layouts(plan);
    return probing && probing->items->round_us < CH_WATCH_US;
}

/* The own run takes the probe's pass of a round whose other passes are empty. */
static ch_status prepare_shared_session(struct ch_replay *self, const struct ch_plan *plan)
{
    self->probes_host = true;
    self->window.guard.watched_beside = plan;
    const struct ch_layout *layout =
        ch_choose_layout(self, (struct ch_demand){plan, false, false, 1}).layout;
    return ch_arbiter_prepare_pass(self->site, &layout->plan, false, 1, layout->probe_pass);
}

static ch_status start(struct ch_replay *self, const struct ch_request *request)
{
    const struct ch_plan *plan = ch_claim_plan(request->claim);
    CH_TRY(can_share_session(request, plan) ? prepare_shared_session(self, plan)
                                            : prepare_own_session(self));
    CH_TRY(ch_arbiter_start_pass(self->site));
    return ch_session_push(&self->site->session);
}

ch_status ch_watch_begin(struct ch_replay *self, const struct ch_request *request)
{
    ch_status status = start(self, request);
    if (status != CH_OK)
        ch_session_abandon(&self->site->session);
    return status;
}

static ch_status stop(struct ch_session *session, bool is_shared)
{
    CH_TRY(ch_session_pop(session));
    CH_TRY(ch_session_stop(session));
    return is_shared ? ch_session_collect_pass(session, 1) : ch_session_collect(session, 1);
}

ch_status ch_watch_end(struct ch_replay *self, struct ch_traffic *traffic)
{
    struct ch_session *session = &self->site->session;
    double sectors[EVENTS];
    const struct ch_plan *shared = self->window.guard.watched_beside;
    ch_status status = stop(session, shared);
    if (status != CH_OK) {
        ch_session_abandon(session);
        return status;
    }
    if (shared) {
        *traffic = (struct ch_traffic){
            .to_host = ch_plan_has_host_traffic(shared, ch_session_image(session), session->first)};
        return CH_OK;
    }
    CH_TRY(ch_plan_evaluate(self->watch_plan, session->image, session->image_size, session->first,
                            sectors));
    *traffic = (struct ch_traffic){sectors[HOST] != 0, sectors[PEER] != 0}; /* or is a NaN */
    return CH_OK;
}
