#include "methods/sample/sample.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "engine/captures.h"
#include "engine/event_times.h"
#include "engine/gate.h"
#include "engine/quiet.h"
#include "methods/sample/bursts.h"
#include "methods/sample/gaps.h"
#include "methods/sample/station.h"
#include "record/collection.h"
#include "work/drain.h"
#include "work/waiters.h"

enum {
    GAP_MARGIN_NS = 3 * CH_CLOCK_SLACK_NS,
    MOST_AWAITED = 1 << 14,
    TURNS_FOR_OTHERS = 2, /* launches of each graph */
    TIMES_PATIENCE_NS = 200 * 1000 * 1000,
};

struct sample {
    bool is_open;
    unsigned period; /* of the timeline, which the bursts belong to */
    struct ch_bursts bursts;
    struct ch_gaps gaps;
};

static struct sample *sample_of(const struct ch_site *site)
{
    return ch_site_state(site, &ch_sample_method);
}

static struct ch_station *station_of(const struct ch_site *site)
{
    return ch_station_of(site->context.device);
}

static uint64_t gap_ns(const struct ch_site *site)
{
    return station_of(site)->sampler.interval_ns + GAP_MARGIN_NS;
}

static void note_gap(const struct ch_site *site, uint64_t start_ns, uint64_t end_ns)
{
    if (start_ns < end_ns)
        ch_services_note(
            &(struct ch_own_work){"gap between kernels", &site->context, start_ns, end_ns});
}

static void hand_over(const struct ch_site *site, const struct ch_outcome *outcome)
{
    const struct ch_station *station = station_of(site);
    struct ch_awaited launch = outcome->launch;
    if (launch.end_ns) {
        note_gap(site, launch.start_ns - launch.gap_before_ns, launch.start_ns);
        note_gap(site, launch.end_ns, launch.end_ns + launch.gap_after_ns);
    }
    if (launch.end_ns && launch.is_untraced)
        ch_claims_time(launch.range.claim, launch.start_ns, launch.end_ns);
    if (outcome->cause) {
        ch_claims_refuse(&launch.range, site->context.device, outcome->cause);
        return;
    }
    ch_sampling_values(station->sampling, outcome->sums, (double)(launch.end_ns - launch.start_ns),
                       station->values);
    ch_claims_deliver(&(struct ch_delivery){.ranges = &(ch_range_list){&launch.range, 1, 1},
                                            .metrics = station->values,
                                            .plan = ch_claim_plan(launch.range.claim),
                                            .device = site->context.device,
                                            .method = ch_sample_method.name});
}

static void settle(const struct ch_site *site, bool is_final)
{
    struct ch_station *station = station_of(site);
    for (bool has_one = true; has_one && ch_ledger_count(&station->ledger);) {
        struct ch_outcome outcome = {.sums = station->sums};
        ch_station_lock();
        has_one = ch_ledger_settle(&station->ledger, is_final, &outcome);
        ch_station_unlock();
        if (has_one)
            hand_over(site, &outcome);
    }
    if (station->reader)
        ch_reader_hold(station->reader, ch_ledger_count(&station->ledger));
}

static bool lacks_times(const struct ch_station *station)
{
    ch_services_collect();
    ch_station_lock();
    bool lacks = ch_ledger_lacks_times(&station->ledger);
    ch_station_unlock();
    return lacks;
}

static void settle_all(struct ch_site *site)
{
    struct ch_station *station = station_of(site);
    bool has_ended = ch_station_drain(site->context.device);
    uint64_t start = ch_now_ns();
    /* A thread of CUPTI's may be in the middle of handing over some times. */
    while (lacks_times(station) && has_ended && ch_now_ns() - start < TIMES_PATIENCE_NS)
        ch_sleep_ns(1000000);
    ch_station_catch_up(site->context.device, start + station->sampler.interval_ns);
    settle(site, true);
    ch_station_end_point(site->context.device, false);
    ch_site_charge(site, "collect", start, NULL);
}

/* The launches that follow may all be unclaimed, so the last rows are not left to the next. */
static void interrupt(struct ch_site *site, const char *why)
{
    (void)why;
    sample_of(site)->gaps.clear = NULL;
    if (sample_of(site)->is_open)
        settle(site, false);
}

static void flush(struct ch_site *site, const char *why)
{
    if (!sample_of(site)->is_open)
        return;
    interrupt(site, why);
    if (ch_ledger_count(&station_of(site)->ledger))
        settle_all(site);
    sample_of(site)->is_open = false;
}

static void flush_device(int device, const char *why)
{
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i]->context.device == device)
            flush(ch_sites.items[i], why);
}

/* The one plan that serves the whole request, or NULL. Totals of many launches are not the
 * method's, but a meter's. */
static const struct ch_plan *find_plan(const struct ch_request *request)
{
    struct ch_claim claim = request->claim;
    const struct ch_plan *plan = ch_claim_plan(claim);
    bool is_servable = plan && !ch_claim_wants_inspection(claim) &&
                       ch_claim_is_empty(ch_claim_rest(claim, plan)) &&
                       ch_claim_is_empty(ch_claim_singles(claim, false));
    return is_servable && !ch_setting_is(CH_SETTING_CACHE, "flush") && ch_services_time_kernels()
               ? plan
               : NULL;
}

static ch_status take_up_plan(struct ch_site *site, const struct ch_plan *plan)
{
    if (station_of(site)->plan_id != plan->id)
        flush_device(site->context.device, "other events");
    return ch_station_plan(site->context.device, plan, CH_SAMPLE_LAUNCHES);
}

static unsigned count_in_class(const struct ch_request *request)
{
    struct sample *self = sample_of(request->site);
    unsigned period = CH_WITH_TRACE ? ch_timeline_period() : 0;
    if (self->period != period) {
        ch_bursts_reset(&self->bursts);
        ch_station_end_point(request->site->context.device, true);
    }
    self->period = period;
    return ch_bursts_count(&self->bursts, ch_bursts_class(request), request->site->context.queued);
}

static enum ch_fit fit(const struct ch_request *request)
{
    const struct ch_plan *plan = find_plan(request);
    if (!plan)
        return CH_UNFIT;
    if (ch_method_is_forced(&ch_sample_method))
        return CH_FITS_BEST;
    if (!plan->is_for_sampler)
        return CH_UNFIT;
    if (take_up_plan(request->site, plan) != CH_OK) {
        ch_log_once("no sampling", "the events are not sampled, and a slower method is used: %s",
                    ch_error_text());
        return CH_UNFIT;
    }
    /* Handing the hardware back and forth is too slow to do for more than a few. */
    return request->is_graph && count_in_class(request) < TURNS_FOR_OTHERS ? CH_UNFIT
                                                                           : CH_FITS_BEST;
}

/* A sampled kernel waits for all earlier work, and while it is traced it holds up all other work.
 * That is safe only if no earlier work can be waiting for something that is still to be queued. */
static ch_status clear_the_way(struct ch_site *site)
{
    bool is_clear =
        ch_gate_is_quiet() && !site->context.has_unseen_work && sample_of(site)->gaps.step_ns > 0;
    for (size_t i = 0; is_clear && i < ch_sites.count; i++)
        is_clear = !ch_waiters_are_pending(&ch_sites.items[i]->context) &&
                   !ch_drain_is_blocked(&ch_sites.items[i]->context);
    return is_clear ? CH_OK : ch_sites_drain(site);
}

static ch_status open_gap(const struct ch_request *request, uint64_t *added_ns)
{
    struct ch_site *site = request->site;
    struct ch_gaps *gaps = &sample_of(site)->gaps;
    CH_TRY(ch_context_push(&site->context));
    ch_status status = ch_gaps_prepare(gaps);
    if (status == CH_OK)
        status = ch_gaps_before(gaps, &site->context, request->stream, gap_ns(site), added_ns);
    ch_context_pop();
    ch_event_times_charge(site->context.device, *added_ns);
    return status;
}

/* The timeline cannot trace a kernel that may wait, for it would hold up what it waits for. */
static ch_status await_launch(const struct ch_request *request)
{
    struct ch_station *station = station_of(request->site);
    const CUlaunchConfig *config = &request->ops.items[0].launch.config;
    struct ch_awaited launch = {.range = {request->claim, 1, request->name},
                                .correlation = request->correlation,
                                .blocks = (uint64_t)config->gridDimX * config->gridDimY *
                                          config->gridDimZ,
                                .is_untraced = request->may_wait,
                                .gap_after_ns = gap_ns(request->site)};
    ch_reader_hold(station->reader, true);
    CH_TRY(open_gap(request, &launch.gap_before_ns));
    if (launch.is_untraced)
        CH_TRY(ch_sites_drain(request->site));
    launch.queued_ns = ch_now_ns();
    ch_station_lock();
    ch_status status = ch_ledger_await(&station->ledger, &launch);
    ch_station_unlock();
    return status;
}

static ch_status run_station(struct ch_site *site)
{
    struct ch_station *station = station_of(site);
    unsigned losses = station->losses;
    ch_status status = ch_station_run(site);
    if (station->losses == losses)
        return status;
    flush(site, "lost samples");
    ch_bursts_reset(&sample_of(site)->bursts); /* a class may have lost all its rows */
    return status == CH_ETIMEOUT ? ch_station_run(site) : status;
}

static ch_status admit(const struct ch_request *request)
{
    struct ch_site *site = request->site;
    struct sample *self = sample_of(site);
    if (take_up_plan(site, find_plan(request)) != CH_OK)
        return ch_fail(CH_ENOSUPPORT, "its events cannot be sampled: %s", ch_error_text());
    settle(site, false);
    if (ch_ledger_count(&station_of(site)->ledger) >= MOST_AWAITED)
        flush(site, "too many launches");
    if (ch_station_is_behind(site->context.device) && ch_station_drain(site->context.device)) {
        flush_device(site->context.device, "a longer interval");
        ch_station_slow_down(site->context.device);
    }
    CH_TRY(run_station(site));
    self->is_open = true;
    if (request->is_graph)
        return ch_fail(CH_ENOSUPPORT,
                       "the kernels of a graph have no gaps between them, so samples "
                       "cannot tell them apart: count them with --method replay");
    uint64_t cost_ns = gap_ns(site) * (self->gaps.clear == request->stream ? 1 : 2);
    if (!ch_bursts_choose(&self->bursts, count_in_class(request), cost_ns,
                          ch_station_is_in_region(), ch_now_ns()))
        return ch_fail(CH_ESTATE, "it fell between two bursts of sampling: for a row of every "
                                  "launch, set PAPI_CUDAHOOK_SAMPLE_PERCENT=100");
    CH_TRY(clear_the_way(site));
    CH_TRY(run_station(site)); /* the wait may have been long enough for it to stop */
    self->is_open = true;
    return await_launch(request);
}

static void commit(const struct ch_request *request, bool succeeded)
{
    struct ch_site *site = request->site;
    uint64_t added_ns = 0;
    if (!succeeded) {
        ch_station_lock();
        ch_ledger_cancel_last(&station_of(site)->ledger);
        ch_station_unlock();
        return;
    }
    ch_claims_expect(request->claim, site->context.device, 1);
    sample_of(site)->gaps.clear = NULL;
    if (ch_context_push(&site->context) != CH_OK)
        return;
    /* Without the gap, the row is marked unless it turns out to have been alone. */
    (void)ch_gaps_after(&sample_of(site)->gaps, request->stream, gap_ns(site), &added_ns);
    ch_context_pop();
    ch_event_times_charge(site->context.device, added_ns);
}

static void timed(const struct ch_kernel_times *times)
{
    ch_station_lock();
    ch_ledger_add_times(&ch_station_of(times->device)->ledger, times->correlation, times->start_ns,
                        times->end_ns);
    ch_station_unlock();
}

static unsigned state(const struct ch_site *site)
{
    return sample_of(site)->is_open || station_of(site)->meters ? CH_BATCH_IS_OPEN : 0;
}

static void yield(struct ch_site *site)
{
    int device = site->context.device;
    flush_device(device, "another use of the counters");
    if (station_of(site)->sampler.object)
        ch_station_close(device);
}

static void release(struct ch_site *site)
{
    ch_gaps_release(&sample_of(site)->gaps);
}

static void forget(struct ch_site *site)
{
    if (sample_of(site)->is_open)
        settle(site, true);
    ch_station_tidy(site->context.device);
    ch_bursts_reset(&sample_of(site)->bursts);
}

const struct ch_method ch_sample_method = {
    .name = "sample",
    .takes = "launches that get a row each, beside a timeline, with no --sass and no flushed cache",
    .state_size = sizeof(struct sample),
    .counts_live = true,
    .counts_in_bursts = true,
    .fit = fit,
    .admit = admit,
    .commit = commit,
    .interrupt = interrupt,
    .flush = flush,
    .state = state,
    .forget = forget,
    .timed = timed,
    .yield = yield,
    .release = release};
