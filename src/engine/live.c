#include "engine/live.h"

#include "base/clock.h"
#include "base/signals.h"
#include "hook/subscriber.h"
#include "replay/drain.h"

/* Clearing the counter data for more than these would slow down every read. */
enum { USER_RANGES = 32, KERNEL_RANGES = 128 };

static void end_pass(struct ch_site *site, ch_status status)
{
    struct ch_live *live = &site->live;
    for (size_t i = 0; status != CH_OK && i < live->ranges.count; i++)
        ch_claims_refuse(&live->ranges.items[i], site->context.device, ch_error_text());
    live->ranges.count = 0;
    live->plan = NULL;
    ch_claims_end_batch(site->context.device);
}

/* The context must be drained. */
static ch_status end_range(struct ch_site *site)
{
    CH_TRY(ch_context_push(&site->context));
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = site->session.is_pushed ? ch_session_pop(&site->session) : CH_OK;
    if (status != CH_OK)
        ch_session_abandon(&site->session);
    ch_signals_resume();
    ch_context_pop();
    return status;
}

void ch_live_pause(struct ch_site *site)
{
    if (!site->live.plan || site->live.is_paused)
        return;
    /* If the drain fails, the session cannot be stopped now. Its next user releases it. */
    ch_status status = ch_hook_check();
    if (status == CH_OK)
        status = ch_drain(&site->context);
    uint64_t start = ch_now_ns();
    if (status == CH_OK)
        status = end_range(site);
    site->live.is_paused = true;
    ch_claims_charge("end range", site->context.device, start, NULL);
    if (status != CH_OK)
        end_pass(site, status);
}

static ch_status collect(struct ch_site *site)
{
    CH_TRY(ch_context_push(&site->context));
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = ch_session_stop(&site->session);
    if (status == CH_OK)
        status = ch_session_collect(&site->session, site->live.ranges.count);
    ch_signals_resume();
    ch_context_pop();
    return status;
}

void ch_live_close(struct ch_site *site)
{
    bool was_paused = site->live.is_paused;
    ch_live_pause(site);
    if (!site->live.plan)
        return;
    /* Stopping would wait without limit for whatever has been queued since the pause. */
    ch_status status = was_paused ? ch_drain(&site->context) : CH_OK;
    uint64_t start = ch_now_ns();
    if (status == CH_OK)
        status = collect(site);
    if (status == CH_OK)
        ch_claims_deliver(&site->live.ranges, site->context.device, site->live.plan, &site->session,
                          0);
    ch_claims_charge("collect", site->context.device, start, NULL);
    end_pass(site, status);
}

static ch_status resume(struct ch_site *site, const struct ch_plan *plan, bool per_kernel)
{
    struct ch_live *live = &site->live;
    if (!live->plan) {
        size_t ranges =
            CH_MIN(per_kernel ? KERNEL_RANGES : USER_RANGES, ch_session_most_ranges(plan));
        CH_TRY(ch_site_prepare_round(site, plan, per_kernel, ranges));
        CH_TRY(ch_site_start_pass(site));
        live->plan = plan;
    }
    if (!per_kernel) {
        CH_TRY(ch_session_push(&site->session));
        live->ranges.items[live->ranges.count++] = (struct ch_range){0};
    }
    live->is_paused = false;
    return CH_OK;
}

static ch_status open_range(const struct ch_request *request, const struct ch_plan *plan,
                            bool per_kernel)
{
    struct ch_site *site = request->site;
    CH_TRY(ch_site_check_refusal(site));
    CH_TRY(ch_sites_drain(site));
    uint64_t start = ch_now_ns();
    CH_TRY(ch_context_push(&site->context));
    site->live.is_paused = true;
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = resume(site, plan, per_kernel);
    if (status != CH_OK) {
        ch_session_abandon(&site->session);
        end_pass(site, status);
    }
    ch_signals_resume();
    ch_context_pop();
    ch_claims_charge("begin range", site->context.device, start, request->claim.owner);
    return status;
}

static bool continues_range(const struct ch_live *live, struct ch_claim claim)
{
    const struct ch_range *last = &live->ranges.items[live->ranges.count - 1];
    return last->claim.owner == claim.owner && !last->claim.ticket && !claim.ticket;
}

/* CUPTI cannot make a range of each kernel of a graph. A ticket gets a pushed range where that
 * will do, because then our time is not mixed with the kernel's in the launch call. */
static bool needs_kernel_ranges(const struct ch_request *request, const struct ch_plan *plan)
{
    return !request->is_graph && plan->needs_kernel_ranges &&
           ch_claim_is_per_kernel(request->claim, plan);
}

bool ch_live_runs_alone(const struct ch_request *request, const struct ch_plan *plan)
{
    return plan->patches_kernels || needs_kernel_ranges(request, plan);
}

ch_status ch_live_admit(const struct ch_request *request, const struct ch_plan *plan)
{
    struct ch_site *site = request->site;
    struct ch_live *live = &site->live;
    bool per_kernel = needs_kernel_ranges(request, plan);
    if (live->plan && (live->plan != plan || site->session.per_kernel != per_kernel))
        ch_live_close(site);
    if (live->plan && !per_kernel && !continues_range(live, request->claim))
        ch_live_pause(site);
    if (live->plan && (per_kernel || live->is_paused) &&
        live->ranges.count == site->session.capacity)
        ch_live_close(site);
    CH_TRY(ch_vector_reserve(&live->ranges, 1));
    if (!live->plan || live->is_paused)
        CH_TRY(open_range(request, plan, per_kernel));
    live->is_untraced = request->may_wait;
    live->call_began_at = ch_now_ns();
    return CH_OK;
}

void ch_live_commit(const struct ch_request *request, bool succeeded)
{
    struct ch_site *site = request->site;
    ch_range_list *ranges = &site->live.ranges;
    if (site->session.per_kernel) /* CUPTI has run the kernel alone, within the call */
        ch_claims_charge("kernel range", site->context.device, site->live.call_began_at,
                         request->claim.owner);
    if (!succeeded)
        return;
    if (site->session.per_kernel)
        ranges->items[ranges->count++] = (struct ch_range){0};
    struct ch_range *range = &ranges->items[ranges->count - 1];
    if (!range->launches)
        *range = (struct ch_range){.claim = request->claim, .kernel = request->name};
    range->launches += request->launches;
    ch_claims_expect(request->claim.owner, site->context.device, request->launches);
}

void ch_live_forget(struct ch_site *site)
{
    if (site->live.plan)
        end_pass(site, ch_fail(CH_ESTATE, "its context was destroyed"));
    ch_vector_free(&site->live.ranges);
}
