#include "engine/launches.h"

#include "base/settings.h"
#include "engine/arbiter.h"
#include "engine/captures.h"
#include "engine/lifetime.h"
#include "engine/request.h"
#include "engine/room.h"
#include "memory/registry.h"
#include "work/drain.h"
#include "work/waiters.h"

#include <stdio.h>

enum route { ROUTE_NONE, ROUTE_METHOD, ROUTE_UNCLAIMED, ROUTE_UNMEASURED };

/* One suffices, because a call that still needs it at its exit has kept the gate. */
static struct ch_request request;

/* What the exit must know, even if other threads have had the gate since the entry. */
static _Thread_local struct {
    enum route route;
    const struct ch_method *method; /* that has taken it */
    struct ch_site *site;
    CUstream stream;
    size_t launches;
    uint64_t waiter; /* its number, or 0 */
    bool is_blocker, spans_contexts;
    CH_VECTOR(struct ch_claim) singles; /* these two only if it is unmeasured */
    struct ch_claim shared;
    char name[208], cause[768];
} this_call;

static bool route_to(const struct ch_method *method)
{
    this_call.route = ROUTE_METHOD;
    this_call.method = method;
    return true;
}

static bool is_allowed(const struct ch_method *method)
{
    return ch_setting_is(CH_SETTING_METHOD, "auto") || ch_method_is_forced(method);
}

static bool join_open_batch(void)
{
    CH_FOR_EACH_METHOD (method)
        if (method->join && !(method->counts_live && request.is_for_service) &&
            method->join(&request))
            return route_to(method);
    return false;
}

static bool fits_a_live_method(void)
{
    CH_FOR_EACH_METHOD (method)
        if (method->counts_live && is_allowed(method) &&
            method->fit(&request) > CH_FITS_AS_LAST_RESORT)
            return true;
    return false;
}

static ch_status count_by_forced_method(void)
{
    const struct ch_method *forced = NULL;
    CH_FOR_EACH_METHOD (method)
        forced = ch_method_is_forced(method) ? method : forced;
    if (!forced)
        return ch_fail(CH_ENOSUPPORT, "this build has no method `%s`: leave out --method",
                       ch_setting_text(CH_SETTING_METHOD));
    if (forced->fit(&request) == CH_UNFIT)
        return ch_fail(CH_ENOSUPPORT, "the method `%s` was asked for, and takes only %s",
                       forced->name, forced->takes);
    if (forced->counts_live && request.is_for_service)
        return ch_fail(CH_EBUSY, "the method `%s` was asked for", forced->name);
    if (forced->counts_live)
        ch_arbiter_give(request.site, forced);
    ch_error_set("the method `%s` was asked for", forced->name);
    CH_TRY(forced->admit(&request));
    route_to(forced);
    return CH_OK;
}

/* A service needs the program's own run, which only a method that does not count live leaves it. */
static enum ch_fit fit_of(const struct ch_method *method)
{
    if (method->counts_live && request.is_for_service)
        return CH_UNFIT;
    enum ch_fit fit = method->fit(&request);
    return method->counts_live && ch_services_need() ? CH_MIN(fit, CH_FITS_POORLY) : fit;
}

static ch_status count_claimed(void)
{
    enum ch_fit fits[CH_MAX_METHODS];
    size_t count = 0;
    /* Joining costs less than ending the batch, only to open another for the next launch. */
    if (join_open_batch())
        return CH_OK;
    if (!ch_setting_is(CH_SETTING_METHOD, "auto"))
        return count_by_forced_method();
    CH_FOR_EACH_METHOD (method)
        fits[count++] = fit_of(method);
    ch_status status = CH_ENOSUPPORT;
    for (enum ch_fit fit = CH_FITS_BEST; fit > CH_UNFIT; fit--) {
        for (size_t i = 0; i < count; i++) {
            const struct ch_method *method = ch_engine.parts->methods[i];
            if (fits[i] != fit)
                continue;
            if (method->counts_live)
                ch_arbiter_give(request.site, method);
            status = method->admit(&request);
            if ((status == CH_OK && route_to(method)) ||
                (fit == CH_FITS_BEST && fit_of(method) == CH_FITS_BEST))
                return status;
        }
    }
    return status;
}

static ch_status count_beside_service(void)
{
    request.is_for_service = true;
    if (ch_arbiter_check_free() != CH_OK)
        ch_sites_flush("a service's turn at the hardware");
    ch_status status = count_claimed();
    return status == CH_OK ? CH_OK
                           : ch_fail(status,
                                     "--lines samples the first launch of each kernel, and this "
                                     "one could not be counted too, as %s",
                                     ch_error_text());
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
    this_call.shared = ch_claim_singles(request.claim, false);
    for (size_t i = 0; i < request.claims.count; i++) {
        struct ch_range range = {ch_claim_singles(request.claims.items[i], true), 1, request.name};
        if (!ch_claim_is_empty(range.claim) &&
            ch_vector_push(&this_call.singles, range.claim) != CH_OK)
            ch_claims_refuse(&range, request.site->context.device, this_call.cause);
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
    CH_TRY(ch_captures_check_none());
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
    context->storage.promised = request.allocates ? ch_registry.scratch_bytes : 0;
    if (local > context->most_local_bytes && local > CH_STORAGE_RESERVE / 2) {
        ch_site_interrupt(request.site, "a kernel with much local memory");
        context->storage.promised += local;
        context->most_local_bytes = local;
        ch_room_make((struct ch_memory_need){.device = local});
    }
    if (request.allocates && !request.obstacle)
        ch_room_make((struct ch_memory_need){.device = ch_registry.scratch_bytes});
    if (request.obstacle || request.is_excluded) {
        ch_site_end_backup(request.site, "work that cannot be replayed");
        ch_room_free_large_backups();
    }
}

/* Pools and virtual memory belong to a device, so its other contexts can reach them too. */
static void end_sibling_backups(void)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i] != request.site &&
            ch_sites.items[i]->context.device == request.site->context.device)
            ch_site_end_backup(ch_sites.items[i], "a launch in another context");
}

static ch_status route_request(void)
{
    make_room();
    if (request.is_excluded || request.has_stalled || (request.may_block && !fits_a_live_method()))
        ch_sites_flush("work that is never waited for");
    if (!ch_claim_is_empty(request.claim) || request.spans_contexts) {
        CH_TRY(check_surroundings());
        return ch_services_need() == CH_NEEDS_ITS_TURN ? count_beside_service() : count_claimed();
    }
    this_call.route = ROUTE_UNCLAIMED;
    if (!join_open_batch())
        stand_aside();
    return CH_OK;
}

static ch_status describe(const struct ch_call *call, const struct ch_launch_call *launch)
{
    struct ch_site *site = NULL;
    ch_status status = ch_site_find(ch_decode_context(call, launch->stream), &site);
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
    if (!ch_captures_are_known())
        ch_waiters_drop_ended(context);
    return ch_waiters_begin(context, request.stream, request.may_block ? NULL : request.waiter);
}

static void show_to_services(void)
{
    CH_FOR_EACH_SERVICE (service)
        if (service->watch)
            service->watch(&request);
}

struct ch_launch_now ch_launch_now(void)
{
    bool is_live = this_call.route == ROUTE_METHOD && this_call.method->counts_live &&
                   this_call.method->state(request.site) & CH_BATCH_IS_OPEN;
    return (struct ch_launch_now){is_live, is_live && request.may_wait,
                                  is_live && this_call.method->timed};
}

bool ch_launch_enter(const struct ch_call *call)
{
    struct ch_launch_call launch = ch_decode_launch(call);
    this_call.route = ROUTE_NONE;
    if (ch_captures_has(call->context, launch.stream))
        return false;
    ch_status status = describe(call, &launch);
    if (request.site)
        end_sibling_backups();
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
                           (request.may_block && !ch_launch_now().is_counted_live);
    ch_arbiter_note_launch(request.site, this_call.route == ROUTE_METHOD);
    if (request.site)
        show_to_services();
    this_call.waiter = request.site ? note_queued() : 0;
    return this_call.route == ROUTE_METHOD;
}

bool ch_transfer_enter(const struct ch_call *call)
{
    struct ch_op op;
    this_call.route = ROUTE_NONE;
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_site *site = ch_sites.items[i];
        if (site->context.handle != call->context ||
            !(ch_site_batches(site) & CH_BATCH_NEEDS_BACKUP) || !ch_decode_transfer(call, &op))
            continue;
        ch_request_begin(&request, site, NULL);
        if (ch_request_add_transfer(&request, &op) == CH_OK && join_open_batch()) {
            this_call.launches = 0;
            this_call.is_blocker = false;
            this_call.waiter = 0;
            return true;
        }
    }
    for (size_t i = 0; i < ch_sites.count; i++)
        CH_FOR_EACH_METHOD (method)
            if (!method->ignores_transfers || !method->ignores_transfers(ch_sites.items[i]))
                method->interrupt(ch_sites.items[i], call->type->name);
    return false;
}

static void settle_unmeasured(bool succeeded)
{
    int device = this_call.site ? this_call.site->context.device : 0;
    for (size_t i = 0; i < this_call.singles.count; i++) {
        struct ch_range range = {this_call.singles.items[i], 1, this_call.name};
        if (succeeded)
            ch_claims_refuse(&range, device, this_call.cause);
        else
            ch_claims_cancel(range.claim);
    }
    ch_vector_free(&this_call.singles);
    if (!succeeded)
        return;
    ch_claims_expect(this_call.shared, device, this_call.launches);
    ch_claims_refuse(&(struct ch_range){this_call.shared, this_call.launches, this_call.name},
                     device, this_call.cause);
}

void ch_launch_exit(const struct ch_call *call)
{
    enum route route = this_call.route;
    this_call.route = ROUTE_NONE;
    if (route == ROUTE_NONE)
        return;
    if (call->succeeded && this_call.launches)
        ch_claims_launched(
            &(struct ch_launched){this_call.site ? this_call.site->context.device : -1,
                                  this_call.launches, this_call.spans_contexts, this_call.name,
                                  route == ROUTE_UNMEASURED ? this_call.cause : NULL});
    if (this_call.site)
        this_call.site->context.storage.promised = 0;
    if (this_call.waiter)
        ch_waiters_end(&this_call.site->context, this_call.waiter);
    if (call->succeeded && this_call.is_blocker && this_call.site)
        ch_drain_add_blocker(&this_call.site->context, this_call.stream);
    for (size_t i = 0; !call->succeeded && route == ROUTE_METHOD && i < request.claims.count; i++)
        ch_claims_cancel(request.claims.items[i]);
    if (route == ROUTE_METHOD)
        this_call.method->commit(&request, call->succeeded);
    else if (route == ROUTE_UNMEASURED)
        settle_unmeasured(call->succeeded);
}

void ch_launches_detach(void)
{
    ch_vector_free(&request.ops);
    ch_vector_free(&request.claims);
}
