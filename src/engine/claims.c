#include "engine/claims.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "engine/event_times.h"
#include "engine/gate.h"
#include "engine/tracing.h"

#include <math.h>

struct ch_claim ch_claim_part(struct ch_claim claim, int device, const struct ch_plan *plan)
{
    return (struct ch_claim){
        .owner = ch_set_plan_for(claim.owner, device) == plan ? claim.owner : NULL,
        .ticket = ch_set_plan_for(ch_engine.observed, device) == plan ? claim.ticket : 0,
    };
}

bool ch_claim_is_per_kernel(struct ch_claim claim, const struct ch_plan *plan)
{
    return claim.ticket || (plan->needs_kernel_ranges && ch_setting_is(CH_SETTING_RANGES, "exact"));
}

void ch_claims_expect(struct ch_set *owner, int device, size_t launches)
{
    if (!owner)
        return;
    owner->pending += launches;
    owner->devices[device].is_in_batch = true;
}

void ch_claims_refuse(const struct ch_range *range, int device, const char *cause)
{
    if (ch_claim_is_empty(range->claim) || !range->launches)
        return;
    ch_log_once(cause, "%.200s, and any later launch for the same cause, is unmeasured: %s",
                range->kernel, cause);
    if (range->claim.ticket)
        ch_engine.observer->unmeasured(range->claim.ticket, cause);
    if (range->claim.owner) {
        range->claim.owner->pending -= range->launches;
        ch_set_book(range->claim.owner, device, CH_LAUNCHES_UNMEASURED, range->launches);
        ch_tracing_unmeasured(range->kernel, range->launches, cause);
    }
}

static ch_status add_to_totals(struct ch_set *set, const ch_range_list *ranges, int device,
                               const struct ch_session *session)
{
    CH_VECTOR(size_t) own = {0};
    CH_TRY(ch_vector_reserve(&own, ranges->count));
    for (size_t i = 0; i < ranges->count; i++)
        if (ranges->items[i].claim.owner == set && ranges->items[i].launches)
            own.items[own.count++] = i;
    ch_status status = ch_totals_add(set->devices[device].totals, session->image,
                                     session->image_size, own.items, own.count);
    ch_vector_free(&own);
    return status;
}

static void deliver_to_set(struct ch_set *set, const ch_range_list *ranges, int device,
                           const struct ch_session *session, unsigned replay_passes)
{
    struct ch_range all = {.claim.owner = set};
    for (size_t i = ranges->count; i-- > 0;) {
        if (ranges->items[i].claim.owner == set && ranges->items[i].launches) {
            all.launches += ranges->items[i].launches;
            all.kernel = ranges->items[i].kernel;
        }
    }
    if (!all.launches)
        return;
    ch_set_book(set, device, CH_REPLAY_PASSES, replay_passes);
    if (add_to_totals(set, ranges, device, session) != CH_OK) {
        ch_claims_refuse(&all, device, ch_error_text());
        return;
    }
    set->devices[device].has_counts = true;
    set->pending -= all.launches;
    ch_set_book(set, device, CH_LAUNCHES_MEASURED, all.launches);
}

static void deliver_to_observer(const ch_range_list *ranges, size_t index, int device,
                                const struct ch_plan *plan, const struct ch_session *session,
                                const char *method)
{
    struct ch_set *set = ch_engine.observed;
    struct ch_range range = ranges->items[index];
    range.claim.owner = NULL;
    double *metrics = set->devices[device].metrics;
    if (ch_plan_evaluate(plan, session->image, session->image_size, index, metrics) != CH_OK) {
        ch_claims_refuse(&range, device, ch_error_text());
        return;
    }
    for (size_t i = 0; i < set->count; i++) {
        const struct ch_event *event = set->events[i];
        bool is_covered = event->device == CH_ALL_DEVICES || event->device == device;
        set->values[i] = is_covered ? ch_plan_event_value(plan, event, metrics) : NAN;
    }
    ch_engine.observer->measured(range.claim.ticket, set->values, method);
}

void ch_claims_deliver(const ch_range_list *ranges, int device, const struct ch_plan *plan,
                       const struct ch_session *session, unsigned replay_passes)
{
    for (size_t i = 0; i < ch_engine.running.count; i++)
        deliver_to_set(ch_engine.running.items[i], ranges, device, session, replay_passes);
    for (size_t i = 0; i < ranges->count; i++)
        if (ranges->items[i].claim.ticket && ranges->items[i].launches)
            deliver_to_observer(ranges, i, device, plan, session,
                                replay_passes ? "replay" : "live");
}

void ch_claims_charge(const char *what, int device, uint64_t start_ns, struct ch_set *also)
{
    uint64_t now = ch_now_ns();
    for (size_t i = 0; i < ch_engine.running.count; i++) {
        struct ch_set *set = ch_engine.running.items[i];
        if (set == also || set->devices[device].is_in_batch)
            ch_set_book(set, device, CH_OVERHEAD_NS, now - start_ns);
    }
    /* In the background, the program loses time only from when it first has to wait for us. */
    start_ns = CH_MAX(start_ns, ch_gate_holds_up_since());
    if (start_ns >= now)
        return;
    ch_event_times_charge(device, now - start_ns);
    ch_tracing_overhead(what, device, start_ns, now);
}

void ch_claims_end_batch(int device)
{
    for (size_t i = 0; i < ch_engine.running.count; i++)
        ch_engine.running.items[i]->devices[device].is_in_batch = false;
}
