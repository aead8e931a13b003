#include "engine/quiet.h"

#include "base/settings.h"
#include "engine/captures.h"
#include "engine/gate.h"
#include "engine/lifetime.h"
#include "engine/old_captures.h"
#include "engine/stragglers.h"
#include "work/drain.h"
#include "work/waiters.h"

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

static bool neighbour_waits(const struct ch_site *site, bool or_may_unseen)
{
    bool waits = false;
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_context *other = &ch_sites.items[i]->context;
        waits |= other != &site->context &&
                 (ch_waiters_are_pending(other) || ch_drain_is_blocked(other) ||
                  (or_may_unseen && ch_drain_may_wait_unseen(other)));
    }
    return waits;
}

/* Through an event, its work may be behind a kernel of another context that waits. */
ch_status ch_site_drain(struct ch_site *site)
{
    bool may_get_more = ch_stragglers_exist();
    ch_status status = ch_drain(&site->context, neighbour_waits(site, false));
    site->context.has_unseen_work |= may_get_more;
    return status;
}

static ch_status drain_unless_blocked(struct ch_site *site)
{
    /* One may have come to light with a new site. */
    CH_TRY(ch_captures_check_none());
    CH_TRY(check_blockers(site));
    for (size_t i = 0; i < ch_sites.count; i++)
        if (!site || ch_sites.items[i] == site)
            CH_TRY(ch_site_drain(ch_sites.items[i]));
    return CH_OK;
}

static ch_status fail_slow_call(enum ch_setting limit)
{
    return ch_fail(
        CH_ETIMEOUT,
        "another thread's driver call did not return in time: if it is just long, raise %s",
        ch_setting_variable(limit));
}

static ch_status wait_for_calls(struct ch_site *site)
{
    /* A call may be behind a kernel that waits for the caller, which a drain finds out. But a
     * context that is being destroyed must not be touched. */
    bool may_drain = !ch_lifetime_expects_end();
    if (may_drain && (!ch_gate_is_quiet() || ch_stragglers_exist())) {
        CH_TRY(ch_lifetime_add_used_sites());
        CH_TRY(drain_unless_blocked(site));
    }
    bool may_be_stuck =
        !ch_gate_is_quiet() && (!may_drain || (site && neighbour_waits(site, true)));
    enum ch_setting limit = may_be_stuck ? CH_SETTING_WAIT_MS : CH_SETTING_TIMEOUT_MS;
    if (!ch_gate_quiesce(ch_setting_ns(limit)))
        return fail_slow_call(limit);
    return ch_stragglers_wait() ? CH_OK : fail_slow_call(CH_SETTING_WAIT_MS);
}

ch_status ch_sites_drain(struct ch_site *site)
{
    CH_TRY(wait_for_calls(site));
    if (!site) {
        CH_TRY(ch_lifetime_add_used_sites());
        CH_TRY(ch_lifetime_add_old_sites());
    }
    return drain_unless_blocked(site);
}

bool ch_sites_are_idle(const struct ch_site *except)
{
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_site *site = ch_sites.items[i];
        if (site != except &&
            (ch_old_captures_may_be_in(site) || !ch_drain_is_idle(&site->context)))
            return false;
    }
    return true;
}

bool ch_site_hold_idle(struct ch_site *site)
{
    ch_gate_bar();
    /* On a busy device, a launch may be waiting for its turn. */
    if (ch_stragglers_may_queue(site->context.handle) &&
        !(ch_drain_is_idle(&site->context) &&
          ch_stragglers_wait_for_queueing(site->context.handle)))
        return false;
    return ch_drain_is_idle(&site->context);
}
