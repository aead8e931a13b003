#include "front/metering.h"

#include "base/log.h"
#include "engine/lifetime.h"
#include "methods/sample/meter.h"
#include "methods/sample/sample.h"

/* Tracing adds instructions to a kernel, unless it runs it alone, which NCCL could not bear. */
static ch_status check_no_tracing(const struct ch_set *set, struct ch_set *const *running,
                                  size_t count)
{
    bool has_counters = set->has_source[CH_SOURCE_COUNTERS];
    for (size_t i = 0; i < count; i++)
        has_counters |= running[i]->has_source[CH_SOURCE_COUNTERS];
    if (has_counters && (set->has_source[CH_SOURCE_TRACE] || ch_services_time_kernels()))
        return ch_fail(CH_ENOSUPPORT,
                       "sampled totals would include what tracing adds to each kernel: leave out "
                       "the timeline and the trace events, or unset PAPI_CUDAHOOK_METHOD");
    return CH_OK;
}

/* Only devices with a context, since the node's other GPUs may be other ranks'. */
static ch_status run_where_used(struct ch_set *set)
{
    CUcontext current = ch_context_current();
    struct ch_site *site;
    if (current)
        CH_TRY(ch_site_find(current, &site));
    for (size_t i = 0; i < ch_sites.count; i++) {
        struct ch_meter *meter = set->devices[ch_sites.items[i]->context.device].meter;
        if (meter)
            CH_TRY(ch_meter_run(meter, ch_sites.items[i]));
    }
    return CH_OK;
}

static ch_status open_meters(struct ch_set *set)
{
    for (int i = 0; i < set->device_count; i++)
        if (set->devices[i].plan)
            CH_TRY(ch_meter_open(i, set->devices[i].plan, &set->devices[i].meter));
    return run_where_used(set);
}

ch_status ch_metering_start(struct ch_set *set, struct ch_set *const *running, size_t count)
{
    if (!ch_method_is_forced(&ch_sample_method))
        return CH_OK;
    CH_TRY(check_no_tracing(set, running, count));
    ch_status status = open_meters(set);
    if (status == CH_OK)
        return CH_OK;
    ch_metering_stop(set);
    return ch_fail(status, "the events cannot be sampled, so unset PAPI_CUDAHOOK_METHOD: %s",
                   ch_error_text());
}

void ch_metering_stop(struct ch_set *set)
{
    ch_metering_read(set);
    for (int i = 0; i < set->device_count; i++) {
        if (set->devices[i].meter)
            ch_meter_close(set->devices[i].meter);
        set->devices[i].meter = NULL;
    }
}

void ch_metering_expect(struct ch_set *set, CUcontext context, int device)
{
    struct ch_site *site;
    if (set->devices[device].meter && (ch_site_find(context, &site) != CH_OK ||
                                       ch_meter_run(set->devices[device].meter, site) != CH_OK))
        ch_log_once(ch_error_text(), "a launch could not be sampled: %s", ch_error_text());
}

void ch_metering_read(struct ch_set *set)
{
    for (int i = 0; i < set->device_count; i++) {
        struct ch_set_device *device = &set->devices[i];
        if (!device->meter)
            continue;
        device->has_counts = ch_meter_read(device->meter, device->metrics);
        device->is_metered = set->is_stale = true;
    }
}

void ch_metering_reset(struct ch_set *set, bool from_last_read)
{
    for (int i = 0; i < set->device_count; i++)
        if (set->devices[i].meter)
            ch_meter_reset(set->devices[i].meter, from_last_read);
}
