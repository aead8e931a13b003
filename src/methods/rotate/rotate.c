#include "methods/rotate/rotate.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/signals.h"
#include "engine/arbiter.h"
#include "engine/captures.h"
#include "engine/event_times.h"
#include "engine/quiet.h"
#include "engine/request.h"
#include "events/plans.h"
#include "format/records.h"
#include "hook/subscriber.h"
#include "methods/rotate/classes.h"
#include "methods/rotate/stopwatch.h"

#include <stdio.h>

enum {
    RANGES = 128,
    MOST_PASSES = 64,
    /* Counting so many launches for nothing costs as much as starting a pass. */
    MOST_PATIENCE = 32,
    MOST_WAITING = 4096,
    /* One failure may be by chance, so only a second takes a class away from the other methods. */
    STRIKES = 2,
};

struct rotation {
    struct ch_classes classes;
    bool is_running;
    unsigned pass;
    uint64_t run;                         /* numbers the starts */
    CH_VECTOR(struct ch_class *) counted; /* a range each; NULL where it is not wanted */
    size_t launches_without_news;
    struct ch_class *launching; /* between a call's entry and its exit */
    uint64_t call_began_at;
    struct ch_stopwatch stopwatch;
};

static struct rotation *rotation_of(const struct ch_site *site)
{
    return ch_site_state(site, &ch_rotate_method);
}

static ch_status collect(struct ch_site *site)
{
    struct rotation *self = rotation_of(site);
    struct ch_session *session = &site->session;
    CH_TRY(ch_context_push(&site->context));
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    ch_status status = ch_session_stop(session);
    if (status == CH_OK)
        status = ch_session_collect_pass(session, self->counted.count);
    ch_signals_resume();
    ch_context_pop();
    for (size_t i = 0; status == CH_OK && i < self->counted.count; i++)
        if (self->counted.items[i])
            status = ch_class_take(self->counted.items[i], ch_session_image(session),
                                   session->first + i);
    return status;
}

static void end_pass(struct ch_site *site)
{
    struct rotation *self = rotation_of(site);
    if (!self->is_running)
        return;
    /* If the drain fails, the session cannot be stopped now. Its next user releases it. */
    ch_status status = ch_hook_check();
    if (status == CH_OK)
        status = ch_site_drain(site);
    uint64_t start = ch_now_ns();
    if (status == CH_OK)
        status = collect(site);
    for (size_t i = 0; status != CH_OK && i < self->counted.count; i++)
        if (self->counted.items[i])
            ch_class_restart(self->counted.items[i]);
    self->counted.count = 0;
    self->is_running = false;
    ch_classes_end_cycles(&self->classes);
    ch_site_charge(site, "collect", start, NULL);
    ch_claims_end_batch(site->context.device);
}

static bool has_pass(const struct ch_class *class, unsigned pass)
{
    return class->passes_seen >> pass & 1;
}

/* CUPTI takes the passes in turn, and skipping one costs as much as running it. */
static unsigned nearest_pass(const struct ch_site *site, const struct ch_class *class)
{
    const struct ch_plan *plan = &rotation_of(site)->classes.layout->plan;
    unsigned pass = ch_session_is_for(&site->session, plan, true) ? site->session.pass : 0;
    for (unsigned tried = 1; tried < plan->passes && has_pass(class, pass); tried++)
        pass = (pass + 1) % plan->passes;
    return pass;
}

static bool is_patched(const struct rotation *self)
{
    return self->classes.layout->patched_passes >> self->pass & 1;
}

static ch_status start_pass(const struct ch_request *request, const struct ch_class *class)
{
    struct ch_site *site = request->site;
    struct rotation *self = rotation_of(site);
    ch_arbiter_give(site, &ch_rotate_method);
    CH_TRY(ch_arbiter_check(site));
    CH_TRY(ch_vector_reserve(&self->counted, RANGES));
    CH_TRY(ch_sites_drain(site));
    uint64_t start = ch_now_ns();
    CH_TRY(ch_context_push(&site->context));
    ch_signals_defer(CH_SIGNALS_OF_THIS_THREAD);
    self->pass = nearest_pass(site, class);
    ch_status status =
        ch_arbiter_prepare_pass(site, &self->classes.layout->plan, true, RANGES, self->pass);
    if (status == CH_OK)
        status = ch_arbiter_start_pass(site);
    if (status != CH_OK)
        ch_session_abandon(&site->session);
    ch_signals_resume();
    ch_context_pop();
    ch_site_charge(site, "begin range", start, &request->claim);
    self->is_running = status == CH_OK;
    self->run++;
    self->launches_without_news = 0;
    if (self->is_running && is_patched(self))
        ch_services_note(&(struct ch_own_work){CH_PATCHED_KERNELS, &site->context, start, start});
    return status;
}

/* A launch that nobody claims still serves those of its class that have no estimate yet. */
static bool is_due(const struct ch_class *class, const struct ch_request *request)
{
    if (!class || !class->is_taken)
        return false;
    if (ch_claim_is_empty(request->claim))
        return class->waiting.count && !class->estimate.image;
    return class->launches >= class->next_cycle_at;
}

/* Other classes may yet come for this pass, but one that keeps missing its own cannot wait for
 * good. */
static bool should_end_pass(struct rotation *self, struct ch_class *class, bool is_wanted)
{
    enum { MOST_MISSES = 2, PATCHED_PATIENCE = 4 };
    if (self->counted.count == RANGES)
        return true;
    if (is_wanted && !has_pass(class, self->pass)) {
        self->launches_without_news = class->misses = 0;
        return false;
    }
    if (is_wanted && class->missed_in != self->run) {
        class->missed_in = self->run;
        if (++class->misses > MOST_MISSES)
            return true;
    }
    size_t patience = CH_MIN(self->classes.all.count / 3, MOST_PATIENCE);
    return self->launches_without_news++ >=
           (is_patched(self) ? CH_MIN(patience, PATCHED_PATIENCE) : patience);
}

/* CUPTI runs a counted kernel within its call, whose time is taken out of what the program measures
 * with events. The kernel's own share must stay in, so it has to be known first. */
static bool needs_timing(const struct ch_class *class)
{
    return ch_event_times_are_used() && !(class && class->own_ns);
}

static ch_status start_timing(const struct ch_request *request)
{
    ch_arbiter_give(request->site, &ch_rotate_method);
    return ch_stopwatch_start(&rotation_of(request->site)->stopwatch, request);
}

static ch_status take(const struct ch_request *request, struct ch_class *class)
{
    struct rotation *self = rotation_of(request->site);
    if (class)
        CH_TRY(ch_vector_reserve(&class->waiting, 1));
    if (self->is_running &&
        (needs_timing(class) || should_end_pass(self, class, is_due(class, request))))
        end_pass(request->site);
    if (!self->is_running && is_due(class, request))
        CH_TRY(needs_timing(class) ? start_timing(request) : start_pass(request, class));
    self->launching = class;
    self->call_began_at = ch_now_ns();
    return CH_OK;
}

/* CUPTI runs a counted kernel alone, within its call, and makes no range for those of a graph. */
static bool is_plain(const struct ch_request *request)
{
    return !request->is_graph && request->ops.count == 1 &&
           request->ops.items->kind == CH_OP_KERNEL && !request->may_wait &&
           !request->is_excluded && !request->has_stalled;
}

static bool can_estimate(struct ch_claim claim)
{
    const struct ch_plan *plan = ch_claim_plan(claim);
    return plan && plan->part_count == 1 && plan->passes <= MOST_PASSES && !plan->is_for_sampler &&
           ch_claim_takes_estimates(claim) && !ch_claim_wants_inspection(claim) &&
           ch_claim_is_empty(ch_claim_rest(claim, plan)) &&
           !ch_setting_is(CH_SETTING_CACHE, "flush");
}

static enum ch_fit fit(const struct ch_request *request)
{
    return is_plain(request) && can_estimate(request->claim) ? CH_FITS_AS_LAST_RESORT : CH_UNFIT;
}

/* The layout with the fewest passes, since each needs a launch. */
static void use_plan(struct ch_site *site, const struct ch_plan *plan)
{
    struct ch_classes *classes = &rotation_of(site)->classes;
    if (classes->plan_id == plan->id)
        return;
    end_pass(site);
    ch_classes_settle(classes);
    ch_classes_free(classes);
    uint64_t start = ch_now_ns();
    const struct ch_layouts *layouts = ch_plans_layouts(plan);
    ch_site_charge(site, "set up", start, NULL);
    *classes = (struct ch_classes){.plan = plan,
                                   .plan_id = plan->id,
                                   .layout = layouts->items,
                                   .device = site->context.device};
    for (size_t i = 1; i < layouts->count; i++)
        if (layouts->items[i].skips_tensors && !layouts->items[i].avoids_slow)
            classes->layout = &layouts->items[i];
}

static ch_status find_or_add(struct ch_site *site, const struct ch_launch *launch,
                             struct ch_claim claim, const char *cause, struct ch_class **class)
{
    struct ch_classes *classes = &rotation_of(site)->classes;
    use_plan(site, ch_claim_plan(claim));
    if (launch->kernel->uses_tensors && classes->layout->skips_tensors) {
        end_pass(site);
        ch_classes_count_tensors(classes);
    }
    *class = ch_classes_find(classes, launch);
    return *class ? CH_OK : ch_classes_add(classes, launch, cause, class);
}

static void strike(struct ch_class *class)
{
    enum { RETRY_GROWTH = 8 };
    class->is_taken |= ++class->strikes >= STRIKES;
    while (class->next_retry_at <= class->cycles)
        class->next_retry_at *= RETRY_GROWTH;
}

static ch_status admit(const struct ch_request *request)
{
    char cause[768];
    struct ch_class *class = NULL;
    snprintf(cause, sizeof cause, "%s", ch_error_text());
    CH_TRY(find_or_add(request->site, &request->ops.items->launch, request->claim, cause, &class));
    class->is_taken = true;
    CH_TRY(take(request, class));
    strike(class);
    return CH_OK;
}

/* Now and then a class is left to the other methods again, as its obstacle may have gone. */
static bool join(const struct ch_request *request)
{
    struct rotation *self = rotation_of(request->site);
    if (!self->classes.all.count || !is_plain(request) || ch_captures_active())
        return false;
    struct ch_class *class = ch_classes_find(&self->classes, &request->ops.items->launch);
    if (ch_claim_is_empty(request->claim))
        return (self->is_running || is_due(class, request)) && take(request, class) == CH_OK;
    if (!class || class->strikes < STRIKES || class->cycles >= class->next_retry_at ||
        !can_estimate(request->claim) || ch_claim_plan(request->claim)->id != self->classes.plan_id)
        return false;
    /* Even if it starts no pass, it must stay out of another method's. */
    ch_arbiter_give(request->site, &ch_rotate_method);
    return take(request, class) == CH_OK;
}

static bool adopt(struct ch_site *site, const struct ch_launch *launch, struct ch_claim claim,
                  uint64_t batch, const char *cause)
{
    struct ch_class *class = NULL;
    if (launch->kernel->habits.may_wait || !can_estimate(claim) ||
        find_or_add(site, launch, claim, cause, &class) != CH_OK ||
        ch_vector_reserve(&class->waiting, 1) != CH_OK)
        return false;
    if (class->given_up_in != batch)
        strike(class);
    class->given_up_in = batch;
    ch_class_wait(&rotation_of(site)->classes, class, claim);
    return true;
}

/* In some passes the call returns before its kernel has run. */
static void charge_call(const struct ch_request *request)
{
    const struct rotation *self = rotation_of(request->site);
    uint64_t start_ns = self->call_began_at, now = ch_now_ns();
    if (self->launching && self->launching->own_ns &&
        CH_DRIVER_RAW(cuStreamQuery, request->stream) == CUDA_SUCCESS)
        start_ns = CH_MIN(start_ns + self->launching->own_ns, now);
    ch_site_charge(request->site, "kernel range", start_ns, &request->claim);
}

static void commit(const struct ch_request *request, bool succeeded)
{
    struct ch_site *site = request->site;
    struct rotation *self = rotation_of(site);
    struct ch_class *class = self->launching;
    uint64_t own_ns = self->stopwatch.start ? ch_stopwatch_stop(&self->stopwatch, request) : 0;
    if (own_ns && succeeded)
        class->own_ns = own_ns;
    if (self->is_running)
        charge_call(request);
    if (!succeeded)
        return;
    bool is_wanted = self->is_running && is_due(class, request);
    if (self->is_running)
        self->counted.items[self->counted.count++] = is_wanted ? class : NULL;
    if (is_wanted)
        class->passes_seen |= UINT64_C(1) << self->pass;
    if (ch_claim_is_empty(request->claim))
        return;
    ch_claims_expect(request->claim, site->context.device, 1);
    ch_class_wait(&self->classes, class, request->claim);
    if (class->waiting.count >= MOST_WAITING)
        ch_class_deliver(&self->classes, class);
}

static void flush(struct ch_site *site, const char *why)
{
    (void)why;
    struct ch_classes *classes = &rotation_of(site)->classes;
    end_pass(site);
    for (size_t i = 0; classes->waiting && i < classes->all.count; i++)
        ch_class_deliver(classes, classes->all.items[i]);
}

/* Copies and fills are in no kernel's range. */
static void interrupt(struct ch_site *site, const char *why)
{
    (void)site, (void)why;
}

static void settle(struct ch_site *site)
{
    ch_classes_settle(&rotation_of(site)->classes);
}

static unsigned state(const struct ch_site *site)
{
    const struct rotation *self = rotation_of(site);
    return (self->is_running ? CH_BATCH_IS_OPEN : 0U) |
           (self->classes.waiting ? CH_BATCH_HAS_VALUES : 0U);
}

static void forget(struct ch_site *site)
{
    struct rotation *self = rotation_of(site);
    ch_classes_settle(&self->classes);
    ch_classes_free(&self->classes);
    ch_vector_free(&self->counted);
    self->is_running = false;
}

const struct ch_method ch_rotate_method = {
    .name = "rotate",
    .takes =
        "kernels that are not in a graph and whose code cannot wait for another, with no --sass, "
        "no flushed cache, and no metrics of links beside others",
    .state_size = sizeof(struct rotation),
    .counts_live = true,
    .fit = fit,
    .admit = admit,
    .commit = commit,
    .interrupt = interrupt,
    .flush = flush,
    .state = state,
    .forget = forget,
    .join = join,
    .adopt = adopt,
    .settle = settle};
