#include "engine/site.h"

#include "base/clock.h"
#include "engine/gate.h"
#include "engine/lifetime.h"
#include "engine/live.h"
#include "engine/window.h"
#include "replay/drain.h"

#include <stdio.h>

ch_site_list ch_sites;

ch_status ch_site_find(CUcontext handle, struct ch_site **site)
{
    for (size_t i = 0; i < ch_sites.count; i++) {
        *site = ch_sites.items[i];
        if ((*site)->context.handle == handle)
            return CH_OK;
    }
    *site = NULL;
    return handle ? ch_lifetime_add_site(handle, site) : ch_fail(CH_EINVAL, "there is no context");
}

ch_status ch_site_prepare_round(struct ch_site *site, const struct ch_plan *plan, bool per_kernel,
                                size_t ranges)
{
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_site *other = ch_sites.items[i];
        if (other == site || other->context.device != site->context.device ||
            !other->session.object)
            continue;
        ch_live_close(other);
        if (!ch_drain_is_blocked(&other->context) && ch_context_push(&other->context) == CH_OK) {
            ch_session_release(&other->session);
            ch_context_pop();
        }
    }
    return ch_session_prepare(&site->session, site->context.handle, plan, per_kernel, ranges);
}

ch_status ch_site_start_pass(struct ch_site *site)
{
    ch_status status = ch_session_start(&site->session);
    ch_engine_watch_exit(CH_EXIT_AFTER_COUNTERS);
    site->has_had_counters |= status == CH_OK;
    site->retry_at = 0;
    if (status == CH_EBUSY || status == CH_EPERM) {
        site->refusal = status;
        site->retry_at = ch_now_ns() + CH_NS_PER_SECOND;
        snprintf(site->refusal_text, sizeof site->refusal_text, "%s", ch_error_text());
    }
    return status;
}

ch_status ch_site_check_refusal(const struct ch_site *site)
{
    if (site->retry_at && ch_now_ns() < site->retry_at)
        return ch_fail(site->refusal, "%s", site->refusal_text);
    return CH_OK;
}

static ch_status check_blockers(const struct ch_site *only)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        if ((!only || ch_sites.items[i] == only) &&
            ch_drain_stays_blocked(&ch_sites.items[i]->context))
            return ch_fail(CH_ESTATE, "an excluded or waiting kernel, a host function or a wait on "
                                      "a value or semaphore was pending, and those are never "
                                      "waited for: synchronise before the launches to be counted");
    return CH_OK;
}

static ch_status drain_unless_blocked(struct ch_site *site)
{
    CH_TRY(check_blockers(site));
    for (size_t i = 0; i < ch_sites.count; i++)
        if (!site || ch_sites.items[i] == site)
            CH_TRY(ch_drain(&ch_sites.items[i]->context));
    return CH_OK;
}

ch_status ch_sites_drain(struct ch_site *site)
{
    /* A call in flight may itself be waiting for a kernel that waits, or be about to queue one. */
    if (!ch_gate_is_quiet())
        CH_TRY(drain_unless_blocked(site));
    CH_TRY(ch_gate_quiesce());
    return drain_unless_blocked(site);
}

void ch_site_interrupt(struct ch_site *site, const char *why)
{
    ch_window_close(site, why);
    ch_live_pause(site);
}

void ch_sites_interrupt(const char *why)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_site_interrupt(ch_sites.items[i], why);
}

void ch_site_flush(struct ch_site *site, const char *why)
{
    ch_window_close(site, why);
    ch_live_close(site);
}

void ch_sites_flush(const char *why)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        ch_site_flush(ch_sites.items[i], why);
}
