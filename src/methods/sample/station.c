#include "methods/sample/station.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/settings.h"
#include "engine/arbiter.h"
#include "engine/captures.h"
#include "engine/quiet.h"
#include "record/collection.h"
#include "record/writer.h"
#include "vendor/device.h"
#include "work/drain.h"

#include <stdio.h>

enum { MOST_DOUBLINGS = 6 };

#define LOST_TEXT "samples were decoded too late"

static struct ch_station stations[CH_MAX_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct ch_station *ch_station_of(int device)
{
    return &stations[device];
}

void ch_station_lock(void)
{
    pthread_mutex_lock(&lock);
}

void ch_station_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_reader(struct ch_station *self)
{
    if (!self->reader)
        return;
    ch_reader_close(self->reader);
    self->reader = NULL;
    ch_gauges_end_point(&self->gauges);
}

static void drop_plan(struct ch_station *self)
{
    ch_station_lock();
    ch_ledger_free(&self->ledger);
    ch_station_unlock();
    ch_sampling_destroy(self->sampling);
    free(self->sums);
    self->sampling = NULL;
    self->sums = self->values = self->totals = NULL;
    self->plan_id = 0;
}

static ch_status make_plan(struct ch_station *self, int device, const struct ch_plan *plan)
{
    CH_TRY(ch_sampling_create(plan->chip, plan->metrics, plan->metric_count, self->use,
                              &self->sampling));
    int devices = 0;
    CH_TRY(ch_device_count(&devices));
    if (self->links_are_off || devices == 1) /* trying them takes 0.3 s */
        CH_TRY(ch_sampling_drop_links(self->sampling));
    size_t width = self->sampling->sum_count;
    self->sums = calloc(2 * width + plan->metric_count, sizeof *self->sums);
    if (!self->sums)
        return ch_fail_memory();
    self->totals = self->sums + width;
    self->values = self->totals + width;
    self->gauges = (struct ch_gauges){self->sampling, device, .sums = self->totals};
    ch_station_lock();
    self->ledger.sampling = self->sampling;
    ch_station_unlock();
    return CH_OK;
}

/* Only hardware that was busy is asked again. */
static ch_status refuse(struct ch_station *self, ch_status status)
{
    self->refusal = status;
    self->retry_at = status == CH_EBUSY ? ch_now_ns() + CH_NS_PER_SECOND : UINT64_MAX;
    snprintf(self->refusal_text, sizeof self->refusal_text, "%s", ch_error_text());
    return status;
}

ch_status ch_station_plan(int device, const struct ch_plan *plan, enum ch_sampling_use use)
{
    struct ch_station *self = &stations[device];
    if (self->plan_id == plan->id && self->use == use)
        return self->refusal && ch_now_ns() < self->retry_at
                   ? ch_fail(self->refusal, "%s", self->refusal_text)
                   : CH_OK;
    if (self->meters)
        return ch_fail(CH_EBUSY, "a GPU's sampler counts one list of events at a time, and a "
                                 "running event set has another: give all sets the same events");
    close_reader(self);
    drop_plan(self);
    self->plan_id = plan->id;
    self->use = use;
    self->refusal = CH_OK;
    self->is_set_up = false;
    ch_status status = make_plan(self, device, plan);
    return status == CH_OK ? CH_OK : refuse(self, status);
}

static uint64_t take_piece(void *user, const struct ch_piece *piece)
{
    struct ch_station *self = user;
    if (piece->follows_loss) {
        ch_store_error("samples lost", "", 0, LOST_TEXT);
        ch_log_once(LOST_TEXT, LOST_TEXT ", so some were lost. Give the program a spare CPU core");
    }
    ch_station_lock();
    self->holes += piece->follows_loss;
    if (self->use == CH_SAMPLE_TOTALS)
        ch_sampling_add(self->sampling, self->totals, piece->sums);
    else
        ch_ledger_add_piece(&self->ledger, piece);
    uint64_t room_ns =
        self->use == CH_SAMPLE_TOTALS ? UINT64_MAX : ch_gauges_add(&self->gauges, piece);
    ch_station_unlock();
    return room_ns;
}

bool ch_station_is_in_region(void)
{
    return CH_WITH_TRACE && ch_timeline_period() > 0;
}

/* With every SM busy, a sample takes 60 us and 0.4 of its length to decode. A read of totals waits
 * for the next sample, and nothing else of theirs depends on the interval. */
static uint64_t interval_for(const struct ch_station *self)
{
    enum { LEAST_US = 5, REGION_US = 100, PROGRAM_US = 200, TOTALS_US = 250 };
    int64_t us = ch_setting_number(CH_SETTING_SAMPLE_US);
    if (self->use == CH_SAMPLE_TOTALS)
        us = TOTALS_US;
    else if (!us)
        us = ch_station_is_in_region() ? REGION_US : PROGRAM_US;
    return (uint64_t)CH_MAX(us, LEAST_US) * 1000 << self->doublings;
}

/* While a link that is off is counted, a sample that has come in part looks like any other. */
static ch_status open_sampler(struct ch_station *self, int device)
{
    bool completes;
    CH_TRY(ch_sampler_open(&self->sampler, device, &self->sampling->part, interval_for(self)));
    if (self->has_tried_links || !ch_sampling_has_links(self->sampling))
        return CH_OK;
    CH_TRY(ch_sampler_try(&self->sampler, &completes));
    self->has_tried_links = true;
    self->links_are_off = !completes;
    if (completes)
        return CH_OK;
    ch_sampler_close(&self->sampler);
    CH_TRY(ch_sampling_drop_links(self->sampling));
    return ch_sampler_open(&self->sampler, device, &self->sampling->part, interval_for(self));
}

static ch_status set_up(struct ch_station *self, struct ch_site *site)
{
    int device = site->context.device;
    ch_sampler_close(&self->sampler);
    CH_TRY(ch_arbiter_take(site));
    ch_status status = open_sampler(self, device);
    self->is_set_up = status == CH_OK;
    ch_process_watch_exit(CH_WATCH_AFTER_SAMPLER);
    return status == CH_OK ? CH_OK : refuse(self, status);
}

static ch_status open_reader(struct ch_station *self, struct ch_site *site)
{
    if (!self->sampler.object || !self->is_set_up ||
        self->sampler.interval_ns != interval_for(self)) {
        CH_TRY(ch_captures_check_none());
        CH_TRY(ch_sites_drain(site));
        uint64_t start = ch_now_ns();
        ch_status status = set_up(self, site);
        ch_site_charge(site, "set up", start, NULL);
        CH_TRY(status);
    }
    self->refusal = CH_OK;
    struct ch_cutter cutter = {self->sampling, self->use, take_piece, .user = self};
    return ch_reader_open(&self->sampler, &cutter, &self->reader);
}

static void note_failure(struct ch_station *self, ch_status status)
{
    if (status == CH_ETIMEOUT && self->doublings < MOST_DOUBLINGS)
        self->doublings++;
    else
        (void)refuse(self, status);
    ch_store_error("samples lost", "", 0, ch_error_text());
    if (status == CH_ETIMEOUT)
        ch_log(
            "%s, so some were lost; the interval is now %d us. Give the program a spare CPU core",
            ch_error_text(), (int)(interval_for(self) / 1000));
    self->losses++;
    close_reader(self);
    self->is_set_up = false;
}

ch_status ch_station_run(struct ch_site *site)
{
    struct ch_station *self = &stations[site->context.device];
    if (!self->reader)
        CH_TRY(open_reader(self, site));
    ch_reader_hold(self->reader, self->meters || ch_ledger_count(&self->ledger));
    ch_status status = ch_reader_run(self->reader);
    if (status != CH_OK)
        note_failure(self, status);
    return status;
}

bool ch_station_is_behind(int device)
{
    const struct ch_station *self = &stations[device];
    return self->reader && self->doublings < MOST_DOUBLINGS && ch_reader_is_behind(self->reader) &&
           !ch_captures_active();
}

void ch_station_slow_down(int device)
{
    struct ch_station *self = &stations[device];
    if (!self->reader)
        return; /* it has failed meanwhile, with the same effect */
    close_reader(self);
    self->doublings++;
    ch_log_debug("decoding is behind, so the interval is now %d us",
                 (int)(interval_for(self) / 1000));
}

static bool holds_for_all(int device, bool (*holds)(struct ch_site *site))
{
    if (ch_captures_active())
        return false;
    for (size_t i = 0; i < ch_sites.count; i++)
        if (ch_sites.items[i]->context.device == device && !holds(ch_sites.items[i]))
            return false;
    return true;
}

static bool drains(struct ch_site *site)
{
    return !ch_drain_is_blocked(&site->context) && ch_site_drain(site) == CH_OK;
}

static bool is_idle(struct ch_site *site)
{
    return ch_drain_is_idle(&site->context);
}

bool ch_station_drain(int device)
{
    return holds_for_all(device, drains);
}

void ch_station_catch_up(int device, uint64_t time_ns)
{
    struct ch_station *self = &stations[device];
    ch_status status =
        self->reader ? ch_reader_catch_up(self->reader, time_ns + CH_CLOCK_SLACK_NS) : CH_OK;
    if (status != CH_OK)
        note_failure(self, status);
}

void ch_station_end_point(int device, bool begins_anew)
{
    struct ch_station *self = &stations[device];
    ch_station_lock();
    ch_gauges_end_point(&self->gauges);
    if (begins_anew)
        self->gauges.written_ns = 0;
    ch_station_unlock();
}

void ch_station_close(int device)
{
    struct ch_station *self = &stations[device];
    if (self->meters && self->reader) {
        self->losses += !ch_station_drain(device);
        ch_station_catch_up(device, ch_now_ns());
    }
    close_reader(self);
    if (holds_for_all(device, is_idle))
        ch_sampler_close(&self->sampler);
    ch_station_tidy(device);
}

void ch_station_tidy(int device)
{
    if (!stations[device].sampler.object && !stations[device].meters)
        drop_plan(&stations[device]);
}
