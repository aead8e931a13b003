#include "methods/replay/watch.h"

#include "engine/arbiter.h"
#include "events/event.h"
#include "events/plans.h"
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

static ch_status start(struct ch_replay *self)
{
    if (!self->watch_plan && make_plan(self, names[0]) != CH_OK)
        CH_TRY(make_plan(self, names[1]));
    CH_TRY(ch_arbiter_prepare_round(self->site, self->watch_plan, false, 1));
    CH_TRY(ch_arbiter_start_pass(self->site));
    return ch_session_push(&self->site->session);
}

ch_status ch_watch_begin(struct ch_replay *self)
{
    ch_status status = start(self);
    if (status != CH_OK)
        ch_session_abandon(&self->site->session);
    return status;
}

static ch_status stop(struct ch_session *session)
{
    CH_TRY(ch_session_pop(session));
    CH_TRY(ch_session_stop(session));
    return ch_session_collect(session, 1);
}

ch_status ch_watch_end(struct ch_replay *self, struct ch_traffic *traffic)
{
    struct ch_session *session = &self->site->session;
    double sectors[EVENTS];
    ch_status status = stop(session);
    if (status != CH_OK) {
        ch_session_abandon(session);
        return status;
    }
    CH_TRY(ch_plan_evaluate(self->watch_plan, session->image, session->image_size, session->first,
                            sectors));
    *traffic = (struct ch_traffic){sectors[HOST] != 0, sectors[PEER] != 0}; /* or is a NaN */
    return CH_OK;
}
