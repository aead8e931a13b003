#include "engine/arbiter.h"

#include "base/clock.h"
#include "engine/captures.h"
#include "engine/lifetime.h"
#include "work/drain.h"
#include "base/process.h"

#include <stdio.h>

void ch_arbiter_give(struct ch_site *site, const struct ch_method *user)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        CH_FOR_EACH_METHOD (method)
            if (ch_sites.items[i]->context.device == site->context.device &&
                (ch_sites.items[i] != site || method != user))
                method->flush(ch_sites.items[i], "another use of the counters");
}

ch_status ch_arbiter_prepare_round(struct ch_site *site, const struct ch_plan *plan,
                                   bool per_kernel, size_t ranges)
{
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_site *other = ch_sites.items[i];
        if (other == site || other->context.device != site->context.device ||
            !other->session.object)
            continue;
        if (!ch_drain_is_blocked(&other->context) && ch_context_push(&other->context) == CH_OK) {
            ch_session_release(&other->session);
            ch_context_pop();
        }
    }
    return ch_session_prepare(&site->session, site->context.handle, plan, per_kernel, ranges);
}

ch_status ch_arbiter_start_pass(struct ch_site *site)
{
    ch_status status = ch_session_start(&site->session);
    ch_process_watch_exit(CH_WATCH_AFTER_COUNTERS);
    site->has_had_counters |= status == CH_OK;
    site->retry_at = 0;
    if (status == CH_EBUSY || status == CH_EPERM) {
        site->refusal = status;
        site->retry_at = ch_now_ns() + CH_NS_PER_SECOND;
        snprintf(site->refusal_text, sizeof site->refusal_text, "%s", ch_error_text());
    }
    return status;
}

ch_status ch_arbiter_check(const struct ch_site *site)
{
    if (site->retry_at && ch_now_ns() < site->retry_at)
        return ch_fail(site->refusal, "%s", site->refusal_text);
    return CH_OK;
}

static ch_status run_empty_pass(struct ch_site *site, const struct ch_plan *plan)
{
    CH_TRY(ch_context_push(&site->context));
    ch_status status = ch_arbiter_prepare_round(site, plan, false, 1);
    if (status == CH_OK)
        status = ch_arbiter_start_pass(site);
    ch_session_release(&site->session);
    ch_context_pop();
    return status;
}

ch_status ch_arbiter_try(const struct ch_plan *(*plan_for)(const void *user, int device),
                         const void *user)
{
    CUcontext context = NULL;
    struct ch_site *site = NULL;
    if (ch_engine.is_counting || ch_captures_active() ||
        CH_DRIVER_RAW(cuCtxGetCurrent, &context) != CUDA_SUCCESS ||
        ch_site_find(context, &site) != CH_OK)
        return CH_OK;
    const struct ch_plan *plan = plan_for(user, site->context.device);
    /* A capture that is older than the attach cannot be found, and a pass would end it. */
    bool may_be_capturing = site->context.has_past && !site->context.queued;
    if (!plan || may_be_capturing || (site->has_had_counters && !site->retry_at) ||
        !ch_drain_is_idle(&site->context))
        return CH_OK;
    uint64_t start = ch_now_ns();
    ch_status status = run_empty_pass(site, plan);
    ch_services_note(&(struct ch_own_work){"set up", &site->context, start, ch_now_ns()});
    return status == CH_EBUSY || status == CH_EPERM ? status : CH_OK;
}
