#include "methods/sample/meter.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/captures.h"
#include "engine/engine.h"
#include "engine/old_captures.h"
#include "methods/sample/station.h"

#include <math.h>
#include <string.h>

struct reading {
    double *sums;
    unsigned losses;
};

struct ch_meter {
    int device;
    const struct ch_plan *plan;
    struct ch_station *station;
    struct reading base, last;
    bool is_settled;   /* the last reading has all that the program had queued */
    uint64_t activity; /* of the program, at that time */
    double room[];
};

static size_t sums_size(const struct ch_meter *self)
{
    return self->station->sampling->sum_count * sizeof(double);
}

/* Tools also read around regions that give the GPU no work, and those reads need not wait. */
static void take_reading(struct ch_meter *self)
{
    struct ch_station *station = self->station;
    if (self->is_settled && self->activity == ch_engine_activity())
        return;
    self->activity = ch_engine_activity();
    self->is_settled = station->reader && ch_station_drain(self->device);
    /* The program cannot tell that its work is not waited for, and that may go on for good. */
    if (ch_old_captures_may_exist()) {
        (void)ch_captures_check_none();
        ch_log_once(ch_error_text(), "a sampled read could not wait: %s", ch_error_text());
        station->losses++;
    }
    ch_station_catch_up(self->device, ch_now_ns());
    ch_station_lock();
    memcpy(self->last.sums, station->totals, sums_size(self));
    self->last.losses = station->losses + station->holes;
    ch_station_unlock();
}

ch_status ch_meter_open(int device, const struct ch_plan *plan, struct ch_meter **meter)
{
    struct ch_station *station = ch_station_of(device);
    CH_TRY(ch_station_plan(device, plan, CH_SAMPLE_TOTALS));
    size_t width = station->sampling->sum_count;
    struct ch_meter *self = calloc(1, sizeof *self + 2 * width * sizeof(double));
    if (!self)
        return ch_fail_memory();
    *self = (struct ch_meter){device, plan, station, .base.sums = self->room,
                              .last.sums = self->room + width};
    station->meters++;
    ch_meter_reset(self, false);
    *meter = self;
    return CH_OK;
}

void ch_meter_close(struct ch_meter *meter)
{
    struct ch_station *station = meter->station;
    station->meters--;
    if (station->reader)
        ch_reader_hold(station->reader, station->meters);
    ch_station_tidy(meter->device);
    free(meter);
}

ch_status ch_meter_run(struct ch_meter *meter, struct ch_site *site)
{
    ch_status status = ch_station_plan(meter->device, meter->plan, CH_SAMPLE_TOTALS);
    if (status == CH_OK)
        status = ch_station_run(site);
    meter->station->losses += status != CH_OK;
    return status;
}

bool ch_meter_read(struct ch_meter *meter, double *metrics)
{
    const struct ch_sampling *sampling = meter->station->sampling;
    double *sums = meter->station->sums;
    take_reading(meter);
    for (size_t i = 0; i < sampling->sum_count; i++)
        sums[i] = meter->last.sums[i] - meter->base.sums[i];
    ch_sampling_values(sampling, sums, ch_sampling_ns(sampling, sums), metrics);
    if (meter->last.losses == meter->base.losses)
        return ch_sampling_ns(sampling, sums) > 0;
    ch_log_once("lost totals", "samples were lost, so the counters have no value until a reset");
    for (size_t i = 0; i < sampling->metric_count; i++)
        metrics[i] = NAN;
    return true;
}

void ch_meter_reset(struct ch_meter *meter, bool from_last_read)
{
    /* A read with no value may have missed work, which must not pass for later work. */
    if (!from_last_read || meter->last.losses != meter->base.losses)
        take_reading(meter);
    memcpy(meter->base.sums, meter->last.sums, sums_size(meter));
    meter->base.losses = meter->last.losses;
}
