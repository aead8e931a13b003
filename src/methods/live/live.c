#include "methods/live/live.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/signals.h"
#include "engine/arbiter.h"
#include "engine/event_times.h"
#include "engine/quiet.h"
#include "engine/request.h"
#include "events/plans.h"
#include "hook/subscriber.h"
#include "work/drain.h"
#include "work/waiters.h"

#include <string.h>

/* Setting up for more than these would slow down the first launch. */
enum { USER_RANGES = 32, KERNEL_RANGES = 128 };

struct live {
    const struct ch_plan *plan; /* NULL if no pass is running */
    bool is_paused;
    uint64_t call_began_at;
    ch_range_list ranges;
};

static struct live *live_of(const struct ch_site *site)
{
    return ch_site_state(site, &ch_live_method);
}

static void end_pass(struct ch_site *site, ch_status status)
{
    struct live *live = live_of(site);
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

/* Ends the range, which costs a fraction of ending the pass. The next launch starts another. */
static void pause_pass(struct ch_site *site)
{
    if (!live_of(site)->plan || live_of(site)->is_paused)
        return;
    /* If the drain fails, the session cannot be stopped now. Its next user releases it. */
    ch_status status = ch_hook_check();
    if (status == CH_OK)
        status = ch_site_drain(site);
    uint64_t start = ch_now_ns();
    if (status == CH_OK)
        status = end_range(site);
    live_of(site)->is_paused = true;
    ch_site_charge(site, "end range", start, NULL);
    if (status != CH_OK)
        end_pass(site, status);
}

static ch_status collect(struct ch_site *site)
{
    CH_TRY(ch_context_push(&site->context));
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = ch_session_stop(&site->session);
    if (status == CH_OK)
        status = ch_session_collect(&site->session, live_of(site)->ranges.count);
    ch_signals_resume();
    ch_context_pop();
    return status;
}

static void close_pass(struct ch_site *site)
{
    bool was_paused = live_of(site)->is_paused;
    pause_pass(site);
    if (!live_of(site)->plan)
        return;
    /* Stopping would wait without limit for whatever has been queued since the pause. */
    ch_status status = was_paused ? ch_site_drain(site) : CH_OK;
    uint64_t start = ch_now_ns();
    if (status == CH_OK)
        status = collect(site);
    if (status == CH_OK)
        ch_claims_deliver(&(struct ch_delivery){.ranges = &live_of(site)->ranges,
                                                .image = ch_session_image(&site->session),
                                                .first = site->session.first,
                                                .plan = live_of(site)->plan,
                                                .device = site->context.device,
                                                .method = "live"});
    ch_site_charge(site, "collect", start, NULL);
    end_pass(site, status);
}

static ch_status resume(struct ch_site *site, const struct ch_plan *plan, bool per_kernel)
{
    struct live *live = live_of(site);
    if (!live->plan) {
        size_t ranges = CH_MIN(per_kernel ? KERNEL_RANGES : USER_RANGES, plan->most_ranges);
        const struct ch_plan *schedule = ch_plans_keep_schedule(plan, site->session.plan_id);
        CH_TRY(ch_arbiter_prepare_round(site, schedule, per_kernel, ranges));
        CH_TRY(ch_arbiter_start_pass(site));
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
    CH_TRY(ch_arbiter_check(site));
    CH_TRY(ch_sites_drain(site));
    uint64_t start = ch_now_ns();
    CH_TRY(ch_context_push(&site->context));
    live_of(site)->is_paused = true;
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = resume(site, plan, per_kernel);
    if (status != CH_OK) {
        ch_session_abandon(&site->session);
        end_pass(site, status);
    }
    ch_signals_resume();
    ch_context_pop();
    ch_site_charge(site, "begin range", start, &request->claim);
    return status;
}

/* CUPTI cannot make a range of each kernel of a graph. A ticket gets a pushed range where that
 * will do, because then our time is not mixed with the kernel's in the launch call. */
static bool needs_kernel_ranges(const struct ch_request *request, const struct ch_plan *plan)
{
    return !request->is_graph && plan->needs_kernel_ranges &&
           ch_claim_is_per_kernel(request->claim, plan);
}

/* Whether CUPTI would run the kernel with no other beside it, and hold up the call meanwhile. */
static bool runs_alone(const struct ch_request *request, const struct ch_plan *plan)
{
    return plan->patches_kernels || needs_kernel_ranges(request, plan);
}

static void note_whole_graph(const struct ch_request *request, const struct ch_plan *plan)
{
    if (request->is_graph && (request->obstacle || request->has_transfers ||
                              ch_claim_is_per_kernel(request->claim, plan)))
        ch_log_once("whole graph",
                    "a graph that cannot be replayed is counted as a whole: its values "
                    "include any copies and fills in it, and the time between its kernels");
}

/* The one plan of one pass that serves the whole request, or NULL. */
static const struct ch_plan *find_plan(const struct ch_request *request)
{
    struct ch_claim claim = request->claim;
    const struct ch_plan *plan = ch_claim_plan(claim);
    if (!plan || plan->passes > 1 || ch_claim_wants_inspection(claim) ||
        !ch_claim_is_empty(ch_claim_rest(claim, plan)) ||
        (ch_claim_has_single(claim) && request->ops.count != 1))
        return NULL;
    /* CUPTI does not patch the kernels of a graph, and would report zeros for them. */
    if ((request->is_graph && plan->patches_kernels) || request->spans_contexts)
        return NULL;
    return ch_setting_is(CH_SETTING_CACHE, "flush") ? NULL : plan;
}

static bool is_better_replayed(const struct ch_request *request, const struct ch_plan *plan)
{
    /* Live, a graph has one range, which would take in its copies and the gaps between kernels. */
    if (request->is_graph &&
        (request->has_transfers || ch_claim_is_per_kernel(request->claim, plan)))
        return true;
    /* Tracing lengthens a live range by 0.8 us, and would give a patched kernel's patched time. */
    bool affects_time =
        plan->needs_kernel_ranges || (plan->patches_kernels && ch_claim_is_timed(request->claim));
    return (ch_services_time_kernels() &&
            (request->is_graph || affects_time || request->may_wait)) ||
           (runs_alone(request, plan) && (request->may_wait || ch_event_times_are_used()));
}

static enum ch_fit fit(const struct ch_request *request)
{
    const struct ch_plan *plan = find_plan(request);
    if (!plan)
        return CH_UNFIT;
    return !request->obstacle && is_better_replayed(request, plan) ? CH_FITS_POORLY : CH_FITS_BEST;
}

static ch_status check_waiting(const struct ch_request *request, const struct ch_plan *plan)
{
    if (request->may_wait && runs_alone(request, plan))
        return ch_fail(CH_ENOSUPPORT,
                       "its code can wait for the host or another kernel, which would hang it "
                       "under a metric of elapsed time or of `sass`, so leave those out; nor can "
                       "it be replayed, as %s",
                       request->obstacle ? "it is in a graph" : ch_error_text());
    if (request->may_wait && request->is_graph && ch_services_time_kernels())
        return ch_fail(CH_ENOSUPPORT,
                       "the graph cannot be replayed, and has a kernel whose code can "
                       "wait for another, which tracing beside counters would hang: "
                       "count it through PAPI, with no timeline or trace event");
    return CH_OK;
}

/* A kernel that runs alone has a time that cannot be told from CUPTI's, or that a patch lengthens.
 */
static ch_status check_event_times(const struct ch_request *request, const struct ch_plan *plan)
{
    if (runs_alone(request, plan) && ch_event_times_are_used() &&
        !ch_method_is_forced(&ch_live_method))
        return ch_fail(CH_ENOSUPPORT,
                       "the program records CUDA events that keep time, which a metric of elapsed "
                       "time or of `sass` would falsify, and it cannot be replayed, as %.*s: leave "
                       "those metrics out, make the events with cudaEventDisableTiming, or accept "
                       "wrong event times with PAPI_CUDAHOOK_METHOD=live",
                       (int)strcspn(ch_error_text(), ":"), ch_error_text());
    return CH_OK;
}

static ch_status admit(const struct ch_request *request)
{
    const struct ch_plan *plan = find_plan(request);
    CH_TRY(check_waiting(request, plan));
    CH_TRY(check_event_times(request, plan));
    struct ch_site *site = request->site;
    struct live *live = live_of(site);
    bool per_kernel = needs_kernel_ranges(request, plan);
    /* A call that blocks keeps the gate, also from the thread that the kernel waits for. */
    if (ch_waiters_hold_up_a_queue(&site->context))
        pause_pass(site);
    if (live->plan && (live->plan != plan || site->session.per_kernel != per_kernel))
        close_pass(site);
    if (live->plan && !per_kernel &&
        !ch_claims_are_alike(live->ranges.items[live->ranges.count - 1].claim, request->claim))
        pause_pass(site);
    if (live->plan && (per_kernel || live->is_paused) &&
        site->session.first + live->ranges.count == site->session.capacity)
        close_pass(site);
    CH_TRY(ch_vector_reserve(&live->ranges, 1));
    if (!live->plan || live->is_paused)
        CH_TRY(open_range(request, plan, per_kernel));
    note_whole_graph(request, plan);
    live->call_began_at = ch_now_ns();
    return CH_OK;
}

static void commit(const struct ch_request *request, bool succeeded)
{
    struct ch_site *site = request->site;
    ch_range_list *ranges = &live_of(site)->ranges;
    if (site->session.per_kernel) /* CUPTI has run the kernel alone, within the call */
        ch_site_charge(site, "kernel range", live_of(site)->call_began_at, &request->claim);
    if (!succeeded)
        return;
    if (site->session.per_kernel)
        ranges->items[ranges->count++] = (struct ch_range){0};
    struct ch_range *range = &ranges->items[ranges->count - 1];
    if (!range->launches)
        *range = (struct ch_range){.claim = request->claim, .kernel = request->name};
    range->launches += request->launches;
    ch_claims_expect(request->claim, site->context.device, request->launches);
}

static void forget(struct ch_site *site)
{
    if (live_of(site)->plan)
        end_pass(site, ch_fail(CH_ESTATE, "its context was destroyed"));
    ch_vector_free(&live_of(site)->ranges);
}

static void interrupt(struct ch_site *site, const char *why)
{
    (void)why;
    pause_pass(site);
}

/* cuBLAS fills a few bytes before most products, and a new range takes over a millisecond. The
 * timeline expects no range to be open around a transfer. */
static bool ignores_transfers(const struct ch_site *site)
{
    const struct ch_plan *plan = live_of(site)->plan;
    return plan && !plan->sees_transfers && !site->session.per_kernel &&
           !ch_services_time_kernels();
}

static void flush(struct ch_site *site, const char *why)
{
    (void)why;
    close_pass(site);
}

static unsigned state(const struct ch_site *site)
{
    return live_of(site)->plan ? CH_BATCH_IS_OPEN : 0;
}

const struct ch_method ch_live_method = {.name = "live",
                                         .takes = "events of one pass, with no --sass, no flushed "
                                                  "cache, and no rows for the kernels of a graph",
                                         .state_size = sizeof(struct live),
                                         .counts_live = true,
                                         .fit = fit,
                                         .admit = admit,
                                         .commit = commit,
                                         .interrupt = interrupt,
                                         .ignores_transfers = ignores_transfers,
                                         .flush = flush,
                                         .state = state,
                                         .forget = forget};
