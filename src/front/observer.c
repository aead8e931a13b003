#include "front/observer.h"

#include "engine/dispatch.h"
#include "engine/site.h"
#include "front/parts.h"
#include "front/set.h"

#include <math.h>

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
    struct ch_share share = {.plan = ch_set_plan_for(observed, offer->device), .is_single = true};
    share.ticket = observer ? observer->select(offer, &share.wants_inspection) : 0;
    if (share.ticket && (share.plan || share.wants_inspection))
        return share;
    if (share.ticket)
        observer->unmeasured(share.ticket, "no event covers its device");
    return (struct ch_share){0};
}

static void deliver_range(const struct ch_delivery *delivery, size_t index, uint64_t ticket)
{
    const struct ch_session *session = delivery->session;
    double *metrics = observed->devices[delivery->device].metrics;
    if (ch_plan_evaluate(delivery->plan, session->image, session->image_size, index, metrics) !=
        CH_OK) {
        ch_claims_log_refusal(delivery->ranges->items[index].kernel, ch_error_text());
        observer->unmeasured(ticket, ch_error_text());
        return;
    }
    for (size_t i = 0; i < observed->count; i++) {
        const struct ch_event *event = observed->events[i];
        bool is_covered = event->device == CH_ALL_DEVICES || event->device == delivery->device;
        observed->values[i] =
            is_covered ? ch_plan_event_value(delivery->plan, event, metrics) : NAN;
    }
    observer->measured(ticket, observed->values, delivery->method);
}

static void deliver(const struct ch_delivery *delivery, size_t slot)
{
    for (size_t i = 0; observer && i < delivery->ranges->count; i++) {
        const struct ch_range *range = &delivery->ranges->items[i];
        if (range->claim.shares[slot].ticket && range->launches)
            deliver_range(delivery, i, range->claim.shares[slot].ticket);
    }
}

static void refuse(uint64_t ticket, const struct ch_range *range, int device, const char *cause)
{
    (void)range, (void)device;
    if (observer) /* the call may have been in flight when it stopped */
        observer->unmeasured(ticket, cause);
}

static void cancel(uint64_t ticket)
{
    if (observer)
        observer->cancelled(ticket);
}

static void inspect(struct ch_share share, const struct ch_launch *launch,
                    const struct ch_rerun *rerun)
{
    observer->inspect(share.ticket, launch, rerun);
    if (share.plan)
        return;
    for (size_t event = 0; event < observed->count; event++)
        observed->values[event] = NAN;
    observer->measured(share.ticket, observed->values, "replay");
}

static void progress(size_t launches, unsigned pass, unsigned passes)
{
    if (observer && observer->progress)
        observer->progress(launches, pass, passes);
}

static const struct ch_consumer consumer = {.interest = interest,
                                            .claim = claim,
                                            .deliver = deliver,
                                            .refuse = refuse,
                                            .cancel = cancel,
                                            .inspect = inspect,
                                            .progress = progress};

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
    ch_status status = ch_engine_update_hooks();
    if (status != CH_OK) {
        observer = NULL;
        observed = NULL;
        (void)ch_engine_update_hooks();
    }
    return status;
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
    ch_sites_flush("a stop");
    ch_set_free(observed);
    observer = NULL;
    observed = NULL;
    (void)ch_engine_update_hooks(); /* a callback that stays on only costs time */
    ch_engine_release_if_unused();
}
