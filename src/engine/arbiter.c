#include "engine/arbiter.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/signals.h"
#include "engine/captures.h"
#include "engine/lifetime.h"
#include "engine/quiet.h"
#include "work/drain.h"

#include <stdio.h>

static bool is_lent;

static void set_resting(bool is_resting)
{
    CH_FOR_EACH_SERVICE (service)
        if (service->counters_rest)
            service->counters_rest(is_resting);
}

/* With a second context, another method could be at work there. */
void ch_arbiter_note_launch(const struct ch_site *site, bool is_counted)
{
    bool is_resting = false;
    CH_FOR_EACH_METHOD (method)
        is_resting |= method->counts_in_bursts && site && method->state(site) & CH_BATCH_IS_OPEN;
    set_resting(is_resting && !is_counted && ch_sites.count == 1);
}

void ch_arbiter_give(struct ch_site *site, const struct ch_method *user)
{
    if (!user->counts_in_bursts)
        set_resting(false);
    for (size_t i = 0; i < ch_sites.count; i++)
        CH_FOR_EACH_METHOD (method)
            if (ch_sites.items[i]->context.device == site->context.device &&
                (ch_sites.items[i] != site || method != user))
                method->flush(ch_sites.items[i], "another use of the counters");
    /* After a failure, the method cannot wait for the device either, and says so. */
    if (user->counts_live)
        (void)ch_arbiter_reclaim(site, CH_YIELD_TO_COUNTERS);
}

static bool share_device(const struct ch_site *a, const struct ch_site *b)
{
    return a->context.device == b->context.device;
}

static ch_status ask_to_yield(struct ch_site *site, enum ch_yield why)
{
    CH_FOR_EACH_SERVICE (service)
        CH_TRY(service->yield ? service->yield(site, why) : CH_OK);
    return CH_OK;
}

static void set_lent(bool lent)
{
    CH_FOR_EACH_SERVICE (service)
        if (lent != is_lent && service->hardware_is_lent)
            service->hardware_is_lent(lent);
    is_lent = lent;
}

bool ch_arbiter_is_lent(void)
{
    return is_lent;
}

ch_status ch_arbiter_reclaim(const struct ch_site *site, enum ch_yield why)
{
    ch_status status = CH_OK;
    for (size_t i = 0; is_lent && i < ch_sites.count; i++) {
        if (site && why == CH_YIELD_TO_SETTLE && !share_device(site, ch_sites.items[i]))
            continue;
        ch_status yielded = ask_to_yield(ch_sites.items[i], why);
        status = yielded == CH_OK ? status : yielded;
    }
    if (status == CH_OK && why != CH_YIELD_TO_SETTLE)
        set_lent(false);
    return status;
}

static bool is_counting_live(const struct ch_site *site)
{
    CH_FOR_EACH_METHOD (method)
        if (method->counts_live && method->state(site) & CH_BATCH_IS_OPEN)
            return true;
    return false;
}

ch_status ch_arbiter_check_free(void)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i]->session.is_started && !is_counting_live(ch_sites.items[i]) &&
            ch_site_batches(ch_sites.items[i]) & CH_BATCH_IS_OPEN)
            return ch_fail(CH_EBUSY, "counters were using the hardware");
    return CH_OK;
}

static void release_session(struct ch_site *site)
{
    if (site->session.object && !ch_drain_is_blocked(&site->context) &&
        ch_context_push(&site->context) == CH_OK) {
        ch_session_release(&site->session);
        ch_context_pop();
    }
}

void ch_arbiter_release_methods(struct ch_site *site)
{
    CH_FOR_EACH_METHOD (method)
        if (method->yield)
            method->yield(site);
}

ch_status ch_arbiter_take(struct ch_site *site)
{
    CH_TRY(ch_arbiter_reclaim(site, CH_YIELD_TO_COUNTERS));
    for (size_t i = 0; i < ch_sites.count; i++)
        if (share_device(site, ch_sites.items[i]))
            release_session(ch_sites.items[i]);
    return CH_OK;
}

ch_status ch_arbiter_lend(struct ch_site *site)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        CH_FOR_EACH_METHOD (method)
            if (method->counts_live)
                method->flush(ch_sites.items[i], "a service's turn at the hardware");
    ch_arbiter_release_methods(site);
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_site *other = ch_sites.items[i];
        if (!share_device(site, other))
            continue;
        if (other != site)
            CH_TRY(ask_to_yield(other, CH_YIELD_TO_COUNTERS));
        release_session(other);
    }
    set_lent(true);
    return CH_OK;
}

static ch_status skip_to_pass(struct ch_site *site, unsigned pass)
{
    struct ch_session *session = &site->session;
    for (unsigned skipped = 0; session->pass != pass; skipped++) {
        if (skipped == session->plan->passes)
            return ch_fail(CH_EVENDOR, "CUPTI wanted more passes than it had planned");
        CH_TRY(ch_arbiter_start_pass(site));
        CH_TRY(ch_session_stop(session));
    }
    return CH_OK;
}

ch_status ch_arbiter_prepare_round(struct ch_site *site, const struct ch_plan *plan,
                                   bool per_kernel, size_t ranges)
{
    return ch_arbiter_prepare_pass(site, plan, per_kernel, ranges, 0);
}

ch_status ch_arbiter_prepare_pass(struct ch_site *site, const struct ch_plan *plan, bool per_kernel,
                                  size_t ranges, unsigned pass)
{
    CH_TRY(ch_arbiter_reclaim(site, CH_YIELD_TO_COUNTERS));
    ch_arbiter_release_methods(site);
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i] != site && share_device(site, ch_sites.items[i]))
            release_session(ch_sites.items[i]);
    CH_TRY(ch_session_prepare(&site->session, site->context.handle, plan, per_kernel, ranges));
    CH_TRY(skip_to_pass(site, pass));
    return ch_session_begin(&site->session, ranges);
}

/* CUPTI's own memory must not be what the launch at hand then misses. */
static ch_status keep_promise(struct ch_site *site)
{
    size_t available = 0, total = 0, promised = site->context.storage.promised;
    if (!promised ||
        (CH_DRIVER(cuMemGetInfo, &available, &total) == CH_OK && available >= promised))
        return CH_OK;
    ch_session_release(&site->session);
    return ch_fail(CH_ENOMEM,
                   "a launch needed the device memory that the counters would take: free some");
}

ch_status ch_arbiter_start_pass(struct ch_site *site)
{
    ch_status status = ch_session_start(&site->session);
    ch_process_watch_exit(status == CH_OK ? CH_WATCH_AFTER_COUNTERS : CH_WATCH_AFTER_REFUSAL);
    site->has_had_counters |= status == CH_OK;
    site->retry_at = 0;
    if (status == CH_EBUSY || status == CH_EPERM) {
        site->refusal = status;
        site->retry_at = ch_now_ns() + CH_NS_PER_SECOND;
        snprintf(site->refusal_text, sizeof site->refusal_text, "%s", ch_error_text());
    }
    return status == CH_OK ? keep_promise(site) : status;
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

void ch_arbiter_warm_up(struct ch_site *site, const struct ch_plan *plan)
{
    if (!plan || site->has_had_counters || !ch_engine.has_background)
        return;
    uint64_t start = ch_now_ns();
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    (void)run_empty_pass(site, plan); /* a failure comes up again where it matters */
    ch_signals_resume();
    ch_process_watch_exit(CH_WATCH_AFTER_WARM_UP);
    ch_site_charge(site, "set up", start, NULL);
}

ch_status ch_arbiter_try(const struct ch_plan *(*plan_for)(const void *user, int device),
                         const void *user)
{
    struct ch_site *site = NULL;
    if (ch_engine.is_counting || ch_site_find(ch_context_current(), &site) != CH_OK ||
        ch_captures_active())
        return CH_OK;
    const struct ch_plan *plan = plan_for(user, site->context.device);
    if (!plan || (site->has_had_counters && !site->retry_at) || !ch_site_hold_idle(site))
        return CH_OK;
    uint64_t start = ch_now_ns();
    ch_status status = run_empty_pass(site, plan);
    ch_services_note(&(struct ch_own_work){"set up", &site->context, start, ch_now_ns()});
    return status == CH_EBUSY || status == CH_EPERM ? status : CH_OK;
}
