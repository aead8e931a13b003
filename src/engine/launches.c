#include "engine/launches.h"

#include "base/log.h"
#include "base/settings.h"
#include "engine/captures.h"
#include "engine/event_times.h"
#include "engine/lifetime.h"
#include "engine/live.h"
#include "engine/tracing.h"
#include "engine/window.h"
#include "replay/drain.h"
#include "replay/waiters.h"

#include <stdio.h>

enum route { ROUTE_NONE, ROUTE_LIVE, ROUTE_WINDOW, ROUTE_UNCLAIMED, ROUTE_UNMEASURED };

/* One suffices, because a call that still needs it at its exit has kept the gate. */
static struct ch_request request;

/* What the exit must know, even if other threads have had the gate since the entry. */
static _Thread_local struct {
    enum route route;
    struct ch_site *site;
    CUstream stream;
    size_t launches;
    uint64_t waiter; /* its number, or 0 */
    bool is_blocker, spans_contexts;
    CH_VECTOR(uint64_t) tickets;
    char name[208], cause[768];
} this_call;

static void note_whole_graph(const struct ch_plan *plan)
{
    if (request.is_graph &&
        (request.obstacle || request.has_transfers || ch_claim_is_per_kernel(request.claim, plan)))
        ch_log_once("whole graph",
                    "a graph that cannot be replayed is counted as a whole: its values "
                    "include any copies and fills in it, and the time between its kernels");
}

/* The one plan of one pass that serves the whole request, or NULL. */
static const struct ch_plan *find_live_plan(void)
{
    int device = request.site->context.device;
    struct ch_claim claim = request.claim;
    const struct ch_plan *plan =
        ch_set_plan_for(claim.owner ? claim.owner : ch_engine.observed, device);
    bool serves_observer =
        ch_set_plan_for(ch_engine.observed, device) == plan && request.ops.count == 1;
    if (!plan || plan->passes > 1 || claim.wants_inspection || (claim.ticket && !serves_observer))
        return NULL;
    /* CUPTI does not patch the kernels of a graph, and would report zeros for them. */
    if ((request.is_graph && plan->patches_kernels) || request.spans_contexts)
        return NULL;
    return ch_setting_is(CH_SETTING_CACHE, "flush") ? NULL : plan;
}

static ch_status count_in_window(void)
{
    ch_live_close(request.site);
    if (!ch_window_join(&request))
        CH_TRY(ch_window_open(&request));
    this_call.route = ROUTE_WINDOW;
    return CH_OK;
}

static bool is_better_replayed(const struct ch_plan *plan)
{
    /* Live, a graph has one range, which would take in its copies and the gaps between kernels. */
    if (request.is_graph && (request.has_transfers || ch_claim_is_per_kernel(request.claim, plan)))
        return true;
    /* Counted live, a kernel that CUPTI has patched would also be traced with the patched time. */
    bool affects_time =
        plan->needs_kernel_ranges || (plan->patches_kernels && request.claim.ticket);
    return ch_tracing_prefers_replay(request.is_graph, affects_time || request.may_wait) ||
           (ch_live_runs_alone(&request, plan) && (request.may_wait || ch_event_times_are_used()));
}

static ch_status count_claimed(void)
{
    const struct ch_plan *plan = find_live_plan();
    if (!plan)
        return count_in_window();
    /* Joining costs less than closing the window, only to open another for the next graph. */
    bool tries_window = !request.obstacle && is_better_replayed(plan);
    if (tries_window ? count_in_window() == CH_OK : ch_window_join(&request)) {
        this_call.route = ROUTE_WINDOW;
        return CH_OK;
    }
    if (request.may_wait && ch_live_runs_alone(&request, plan))
        return ch_fail(CH_ENOSUPPORT,
                       "its code can wait for the host or another kernel, which would hang it "
                       "under a metric of elapsed time or of `sass`, so leave those out; nor can "
                       "it be replayed, as %s",
                       ch_error_text());
    if (request.may_wait && request.is_graph && ch_tracing_prefers_replay(true, false))
        return ch_fail(CH_ENOSUPPORT,
                       "the graph cannot be replayed, and has a kernel whose code can "
                       "wait for another, which tracing beside counters would hang: "
                       "count it through PAPI, with no timeline or trace event");
    CH_TRY(ch_live_admit(&request, plan));
    note_whole_graph(plan);
    this_call.route = ROUTE_LIVE;
    return CH_OK;
}

/* Keeps a launch that is not counted out of the live pass, and out of the window. */
static void stand_aside(void)
{
    if (request.site->session.per_kernel || request.may_wait)
        ch_site_flush(request.site, "a launch that is not counted");
    else
        ch_site_interrupt(request.site, "a launch that is not counted");
}

static void leave_unmeasured(void)
{
    snprintf(this_call.cause, sizeof this_call.cause, "%s", ch_error_text());
    snprintf(this_call.name, sizeof this_call.name, "%s", request.name);
    this_call.route = ROUTE_UNMEASURED;
    for (size_t i = 0; i < request.claims.count; i++) {
        uint64_t ticket = request.claims.items[i].ticket;
        if (ticket && ch_vector_push(&this_call.tickets, ticket) != CH_OK)
            ch_engine.observer->unmeasured(ticket, this_call.cause);
    }
    if (request.site)
        stand_aside();
}

static ch_status check_surroundings(void)
{
    if (request.is_excluded)
        return ch_fail(CH_ESTATE,
                       "it is excluded (see PAPI_CUDAHOOK_EXCLUDE and PAPI_CUDAHOOK_NCCL)");
    if (request.has_stalled)
        return ch_fail(CH_ETIMEOUT, CH_STALL_TEXT);
    if (request.spans_contexts)
        return ch_fail(CH_ENOSUPPORT,
                       "the graph has kernels of another context or GPU, which the "
                       "launching one's counters do not see: give each its own graph");
    if (ch_captures_active())
        return ch_fail(CH_ESTATE,
                       "a stream was being captured, during which nothing can be counted");
    if (ch_engine.is_exiting)
        return ch_fail(CH_ESTATE, "the process was exiting");
    return CH_OK;
}

/* The driver allocates inside such a launch: local memory for every thread that can be resident,
 * or a graph's allocation nodes. */
static void make_room(void)
{
    enum { THREADS_PER_MULTIPROCESSOR = 2048 };
    struct ch_context *context = &request.site->context;
    size_t local = request.local_bytes * THREADS_PER_MULTIPROCESSOR * context->multiprocessors;
    if (local > context->most_local_bytes && local > CH_STORAGE_RESERVE / 2) {
        context->most_local_bytes = local;
        ch_site_interrupt(request.site, "a kernel with much local memory");
        ch_lifetime_make_room((struct ch_memory_need){.device = local});
    }
    if (request.obstacle || request.is_excluded) {
        ch_window_close(request.site, "work that cannot be replayed");
        ch_lifetime_shed();
    }
}

/* Pools and virtual memory belong to a device, so its other contexts can reach them too. */
static void close_sibling_windows(void)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i] != request.site &&
            ch_sites.items[i]->context.device == request.site->context.device)
            ch_window_close(ch_sites.items[i], "a launch in another context");
}

static ch_status route_request(void)
{
    make_room();
    if (request.is_excluded || request.has_stalled || (request.may_block && !find_live_plan()))
        ch_sites_flush("work that is never waited for");
    if (!ch_claim_is_empty(request.claim) || request.spans_contexts) {
        CH_TRY(check_surroundings());
        return count_claimed();
    }
    this_call.route = ch_window_join(&request) ? ROUTE_WINDOW : ROUTE_UNCLAIMED;
    if (this_call.route == ROUTE_UNCLAIMED)
        stand_aside();
    return CH_OK;
}

/* A library's kernel runs in its stream's context, which need not be the current one. */
static CUcontext context_of(const struct ch_call *call, CUstream stream)
{
    CUcontext context = call->context;
    if (stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD &&
        CH_DRIVER_RAW(cuStreamGetCtx, stream, &context) != CUDA_SUCCESS)
        context = call->context;
    return context;
}

static ch_status describe(const struct ch_call *call, const struct ch_launch_call *launch)
{
    struct ch_site *site = NULL;
    ch_status status = ch_site_find(context_of(call, launch->stream), &site);
    ch_request_begin(&request, site, launch->stream);
    if (status == CH_OK)
        status = ch_request_add_launch(&request, launch);
    if (status != CH_OK)
        ch_request_make_opaque(&request);
    if (site)
        ch_request_claim(&request, call->correlation);
    return status;
}

static uint64_t note_queued(void)
{
    struct ch_context *context = &request.site->context;
    context->queued++;
    if (this_call.is_blocker || !(request.may_wait || request.may_block))
        return 0;
    return ch_waiters_begin(context, request.stream, request.may_block ? NULL : request.waiter);
}

bool ch_launch_enter(const struct ch_call *call)
{
    struct ch_launch_call launch = ch_decode_launch(call);
    this_call.route = ROUTE_NONE;
    ch_thread_launches++;
    if (ch_captures_has(call->context, launch.stream))
        return false;
    ch_status status = describe(call, &launch);
    if (request.site)
        close_sibling_windows();
    if (request.site && status == CH_OK)
        status = route_request();
    if (status != CH_OK)
        leave_unmeasured();
    if (!request.site)
        ch_sites_flush("a launch in an unknown context");
    this_call.site = request.site;
    this_call.stream = launch.stream;
    this_call.launches = request.launches;
    this_call.spans_contexts = request.spans_contexts;
    this_call.is_blocker = request.is_excluded || request.has_stalled ||
                           (request.may_block && this_call.route != ROUTE_LIVE);
    this_call.waiter = request.site ? note_queued() : 0;
    return this_call.route == ROUTE_LIVE || this_call.route == ROUTE_WINDOW;
}

bool ch_transfer_enter(const struct ch_call *call)
{
    struct ch_op op;
    this_call.route = ROUTE_NONE;
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_site *site = ch_sites.items[i];
        if (site->context.handle != call->context || !site->window.is_open ||
            !ch_decode_transfer(call, &op))
            continue;
        ch_request_begin(&request, site, NULL);
        if (ch_request_add_transfer(&request, &op) == CH_OK && ch_window_join(&request)) {
            this_call.route = ROUTE_WINDOW;
            this_call.launches = 0;
            this_call.is_blocker = false;
            this_call.waiter = 0;
            return true;
        }
    }
    ch_sites_interrupt(call->type->name);
    return false;
}

static void cancel_tickets(void)
{
    for (size_t i = 0; i < request.claims.count; i++)
        if (request.claims.items[i].ticket)
            ch_engine.observer->cancelled(request.claims.items[i].ticket);
}

/* Whether the set has counters for wherever this call's kernels run. */
static bool is_covered_by(const struct ch_set *set)
{
    if (this_call.spans_contexts)
        return set->has_source[CH_SOURCE_COUNTERS];
    return !this_call.site || ch_set_plan_for(set, this_call.site->context.device);
}

static void settle_unmeasured(bool succeeded)
{
    int device = this_call.site ? this_call.site->context.device : 0;
    struct ch_range range = {.launches = 1, .kernel = this_call.name};
    for (size_t i = 0; i < this_call.tickets.count; i++) {
        range.claim.ticket = this_call.tickets.items[i];
        if (succeeded)
            ch_claims_refuse(&range, device, this_call.cause);
        else
            ch_engine.observer->cancelled(range.claim.ticket);
    }
    ch_vector_free(&this_call.tickets);
    /* The owner is looked up again, since the one at entry may have been destroyed. */
    struct ch_set *owner = ch_engine_owner();
    if (!succeeded || !owner || !is_covered_by(owner))
        return;
    owner->pending += this_call.launches;
    ch_claims_refuse(&(struct ch_range){{.owner = owner}, this_call.launches, this_call.name},
                     device, this_call.cause);
}

/* A set with no counters for the device misses nothing, whatever became of the launch. */
static void settle_uncovered(void)
{
    struct ch_set *owner = ch_engine_owner();
    if (owner && this_call.site && !is_covered_by(owner))
        ch_set_book(owner, this_call.site->context.device, CH_LAUNCHES_MEASURED,
                    this_call.launches);
}

void ch_launch_exit(const struct ch_call *call)
{
    enum route route = this_call.route;
    if (route == ROUTE_NONE)
        return;
    if (call->succeeded && this_call.launches)
        settle_uncovered();
    if (this_call.waiter)
        ch_waiters_end(&this_call.site->context, this_call.waiter);
    if (call->succeeded && this_call.is_blocker && this_call.site)
        ch_drain_add_blocker(&this_call.site->context, this_call.stream);
    if (!call->succeeded && (route == ROUTE_LIVE || route == ROUTE_WINDOW))
        cancel_tickets();
    if (route == ROUTE_LIVE)
        ch_live_commit(&request, call->succeeded);
    else if (route == ROUTE_WINDOW)
        ch_window_commit(&request, call->succeeded);
    else if (route == ROUTE_UNMEASURED)
        settle_unmeasured(call->succeeded);
}

void ch_launches_detach(void)
{
    ch_vector_free(&request.ops);
    ch_vector_free(&request.claims);
}
