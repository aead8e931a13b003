#include "front/observer.h"

#include "engine/dispatch.h"
#include "engine/room.h"
#include "engine/site.h"
#include "front/parts.h"
#include "front/set.h"

#include <math.h>
#include <string.h>

static const struct ch_observer *observer;
static struct ch_set *observed; /* holds the plans; never running */

static enum ch_interest interest(void)
{
    if (!observer)
        return CH_WANTS_NOTHING;
    return observed->count ? CH_WANTS_COUNTERS : CH_WANTS_LAUNCHES;
}

static struct ch_share claim(const struct ch_offer *offer)
{
    struct ch_selection chosen = observer ? observer->select(offer) : (struct ch_selection){0};
    struct ch_share share = {.ticket = chosen.ticket,
                             .plan = ch_set_plan_for(observed, offer->device),
                             .is_single = !chosen.is_shared,
                             .is_timed = true,
                             .wants_inspection = chosen.wants_inspection,
                             .takes_estimate = !chosen.is_shared};
    if (share.ticket && (share.plan || share.wants_inspection))
        return share;
    if (share.ticket)
        observer->unmeasured(share.ticket, 1, "no event covers its device");
    return (struct ch_share){0};
}

static ch_status evaluate(const struct ch_delivery *delivery, size_t index)
{
    double *metrics = observed->devices[delivery->device].metrics;
    if (delivery->metrics)
        memcpy(metrics, delivery->metrics, delivery->plan->metric_count * sizeof *metrics);
    else
        CH_TRY(ch_plan_evaluate(delivery->plan, delivery->image.bytes, delivery->image.size,
                                ch_delivery_place(delivery, index), metrics));
    for (size_t i = 0; i < observed->count; i++) {
        const struct ch_event *event = observed->events[i];
        bool is_covered = event->device == CH_ALL_DEVICES || event->device == delivery->device;
        observed->values[i] =
            is_covered ? ch_plan_event_value(delivery->plan, event, metrics) : NAN;
    }
    return CH_OK;
}

static void deliver(const struct ch_delivery *delivery, size_t slot)
{
    bool is_estimate = delivery->coverage > 0, has_values = false;
    struct ch_values values = {.method = delivery->method,
                               .coverage = is_estimate ? delivery->coverage : 1};
    for (size_t i = 0; observer && i < delivery->ranges->count; i++) {
        const struct ch_range *range = &delivery->ranges->items[i];
        uint64_t ticket = range->claim.shares[slot].ticket;
        if (!ticket || !range->launches)
            continue;
        has_values = (is_estimate && has_values) || evaluate(delivery, i) == CH_OK;
        values.items = observed->values;
        values.launches = range->launches;
        if (has_values) {
            observer->measured(ticket, &values);
        } else {
            ch_claims_log_refusal(range->kernel, ch_error_text());
            observer->unmeasured(ticket, range->launches, ch_error_text());
        }
    }
}

static void refuse(uint64_t ticket, const struct ch_range *range, int device, const char *cause)
{
    (void)device;
    if (observer) /* the call may have been in flight when it stopped */
        observer->unmeasured(ticket, range->launches, cause);
}

static void cancel(uint64_t ticket)
{
    if (observer)
        observer->cancelled(ticket);
}

static void note_times(uint64_t ticket, uint64_t start_ns, uint64_t end_ns)
{
    if (observer && observer->timed)
        observer->timed(ticket, start_ns, end_ns);
}

static void inspect(struct ch_share share, const struct ch_launch *launch,
                    const struct ch_rerun *rerun)
{
    observer->inspect(share.ticket, launch, rerun);
    if (share.plan)
        return;
    for (size_t event = 0; event < observed->count; event++)
        observed->values[event] = NAN;
    observer->measured(share.ticket, &(struct ch_values){observed->values, 1, "replay", 1});
}

static void progress(size_t launches, unsigned pass, unsigned passes)
{
    if (observer && observer->progress)
        observer->progress(launches, pass, passes);
}

static void charge(int device, uint64_t ns, uint64_t ticket)
{
    (void)device, (void)ticket;
    if (observer && observer->charge)
        observer->charge(ns);
}

static const struct ch_consumer consumer = {.interest = interest,
                                            .claim = claim,
                                            .deliver = deliver,
                                            .refuse = refuse,
                                            .cancel = cancel,
                                            .time = note_times,
                                            .inspect = inspect,
                                            .progress = progress,
                                            .charge = charge};

static ch_status observe(const struct ch_observer *wanted, struct ch_set *set)
{
    const char *chip = NULL;
    if (observer)
        return ch_fail(CH_EBUSY, "there is an observer already");
    if (wanted->event_count > CH_MAX_SET_EVENTS)
        return ch_fail(CH_EINVAL, "at most %d events can be counted at once", CH_MAX_SET_EVENTS);
    CH_TRY(ch_engine_attach(&ch_parts));
    /* Starts CUPTI's profiler, which checkpoints need too. Planning fails if counters need it. */
    (void)ch_device_chip(0, &chip);
    CH_TRY(ch_set_replace_events(set, wanted->events, wanted->event_count));
    CH_TRY(ch_set_plan(set));
    observer = wanted;
    observed = set;
    ch_consumers_add(&consumer);
    ch_engine_update_interest();
    return CH_OK;
}

ch_status ch_observer_start(const struct ch_observer *wanted)
{
    ch_engine_preload();
    CH_TRY(ch_engine_enter());
    struct ch_set *set = calloc(1, sizeof *set);
    ch_status status = set ? observe(wanted, set) : ch_fail_memory();
    if (set && status != CH_OK)
        ch_set_free(set);
    ch_engine_leave();
    return status;
}

void ch_observer_stop(void)
{
    if (!observer)
        return;
    ch_sites_settle("a stop");
    ch_set_free(observed);
    observer = NULL;
    observed = NULL;
    ch_engine_update_interest();
    ch_room_release_unused();
}
