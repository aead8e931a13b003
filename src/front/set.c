#include "front/set.h"

#include "base/vector.h"
#include "events/plans.h"
#include "services/timeline/service.h"

#include <string.h>

static void unplan(struct ch_set *set)
{
    for (int i = 0; i < set->device_count; i++) {
        struct ch_set_device *device = &set->devices[i];
        if (device->totals)
            ch_totals_destroy(device->totals);
        ch_plans_release(device->plan);
        free(device->metrics);
        *device = (struct ch_set_device){0};
    }
    set->device_count = 0;
}

static void free_events(struct ch_set *set)
{
    unplan(set);
    free(set->events);
    free(set->values);
    free(set->encoded);
}

void ch_set_free(struct ch_set *set)
{
    free_events(set);
    free(set);
}

ch_status ch_set_replace_events(struct ch_set *set, const struct ch_event *const *events,
                                size_t count)
{
    const struct ch_event **copy = calloc(count + 1, sizeof(struct ch_event *));
    double *values = calloc(count + 1, sizeof *values);
    int64_t *encoded = calloc(count + 1, sizeof *encoded);
    if (!copy || !values || !encoded) {
        free(copy);
        free(values);
        free(encoded);
        return ch_fail_memory();
    }
    free_events(set);
    *set = (struct ch_set){.events = copy, .count = count, .values = values, .encoded = encoded};
    for (size_t i = 0; i < count; i++) {
        copy[i] = events[i];
        set->has_source[events[i]->source] = true;
    }
    return CH_OK;
}

static bool covers(const struct ch_event *event, int device)
{
    return event->device == CH_ALL_DEVICES || event->device == device;
}

/* A ratio over several devices is worked out from their merged counters, which needs one plan. */
static bool needs_common_plan(const struct ch_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->events[i]->is_ratio && set->events[i]->device == CH_ALL_DEVICES)
            return true;
    return false;
}

static bool has_chip(int device, const char *chip)
{
    const char *found = NULL;
    return ch_device_chip(device, &found) == CH_OK && !strcmp(found, chip);
}

static ch_status plan_device(struct ch_set *set, int ordinal)
{
    const struct ch_event *chosen[CH_MAX_SET_EVENTS];
    size_t count = 0;
    bool is_common = needs_common_plan(set), is_covered = false;
    for (size_t i = 0; i < set->count; i++)
        is_covered |=
            set->events[i]->source == CH_SOURCE_COUNTERS && covers(set->events[i], ordinal);
    if (!is_covered)
        return CH_OK;
    const char *chip = NULL;
    CH_TRY(ch_device_chip(ordinal, &chip));
    for (size_t i = 0; i < set->count; i++) {
        const struct ch_event *event = set->events[i];
        if (event->source == CH_SOURCE_COUNTERS &&
            (covers(event, ordinal) || (is_common && has_chip(event->device, chip))))
            chosen[count++] = event;
    }
    struct ch_set_device *device = &set->devices[ordinal];
    CH_TRY(ch_plans_acquire(chip, chosen, count, &device->plan));
    CH_TRY(ch_totals_create(device->plan, &device->totals));
    device->metrics = calloc(device->plan->metric_count + 1, sizeof *device->metrics);
    return device->metrics ? CH_OK : ch_fail_memory();
}

ch_status ch_set_plan(struct ch_set *set)
{
    if (set->device_count)
        return CH_OK;
    int count = 0;
    CH_TRY(ch_device_count(&count));
    set->device_count = CH_MIN(count, CH_MAX_DEVICES);
    ch_status status = CH_OK;
    for (int i = 0; status == CH_OK && i < set->device_count; i++)
        status = plan_device(set, i);
    if (status != CH_OK)
        unplan(set);
    return status;
}

void ch_set_clear(struct ch_set *set)
{
    for (int i = 0; i < set->device_count; i++) {
        struct ch_set_device *device = &set->devices[i];
        if (device->has_counts)
            ch_totals_clear(device->totals);
        device->has_counts = device->is_metered = false;
        device->launches_read = 0;
        memset(device->books, 0, sizeof device->books);
    }
    /* Zero has the same bits as an integer and as a double. */
    memset(set->values, 0, set->count * sizeof *set->values);
    memset(set->encoded, 0, set->count * sizeof *set->encoded);
    set->cause[0] = '\0';
    set->is_stale = false;
}

static double sum_over_devices(const struct ch_set *set, const struct ch_event *event)
{
    double sum = 0;
    for (int i = 0; i < set->device_count; i++) {
        const struct ch_set_device *device = &set->devices[i];
        if (covers(event, i) && event->source == CH_SOURCE_BOOKKEEPING)
            sum += (double)device->books[event->field];
        else if (covers(event, i) && device->has_counts)
            sum += ch_plan_event_value(device->plan, event, device->metrics);
    }
    return sum;
}

static ch_status merge_devices(const struct ch_set *set, const struct ch_plan *plan,
                               struct ch_totals *merged)
{
    for (int i = 0; i < set->device_count; i++) {
        if (set->devices[i].has_counts && set->devices[i].plan != plan)
            return ch_fail(CH_ENOSUPPORT,
                           "a ratio cannot cover GPUs of different kinds: give it a :device");
        if (set->devices[i].is_metered)
            return ch_fail(CH_ENOSUPPORT, "a sampled ratio covers one GPU: give it a :device");
        if (set->devices[i].has_counts)
            CH_TRY(ch_totals_merge(merged, set->devices[i].totals));
    }
    return CH_OK;
}

static ch_status evaluate_common_ratios(struct ch_set *set, const struct ch_plan *plan)
{
    struct ch_totals *merged = NULL;
    CH_TRY(ch_totals_create(plan, &merged));
    double *metrics = calloc(plan->metric_count + 1, sizeof *metrics);
    ch_status status = metrics ? merge_devices(set, plan, merged) : ch_fail_memory();
    if (status == CH_OK)
        status = ch_totals_evaluate(merged, metrics);
    for (size_t i = 0; status == CH_OK && i < set->count; i++)
        if (set->events[i]->is_ratio && set->events[i]->device == CH_ALL_DEVICES)
            set->values[i] = ch_plan_event_value(plan, set->events[i], metrics);
    free(metrics);
    ch_totals_destroy(merged);
    return status;
}

static ch_status evaluate_counters(struct ch_set *set)
{
    const struct ch_plan *plan = NULL;
    int devices_used = 0;
    for (int i = 0; i < set->device_count; i++) {
        if (!set->devices[i].has_counts)
            continue;
        if (!set->devices[i].is_metered)
            CH_TRY(ch_totals_evaluate(set->devices[i].totals, set->devices[i].metrics));
        plan = set->devices[i].plan;
        devices_used++;
    }
    for (size_t i = 0; i < set->count; i++)
        if (set->events[i]->source != CH_SOURCE_TRACE)
            set->values[i] = sum_over_devices(set, set->events[i]);
    return devices_used > 1 && needs_common_plan(set) ? evaluate_common_ratios(set, plan) : CH_OK;
}

ch_status ch_set_evaluate(struct ch_set *set)
{
    if (set->is_stale)
        CH_TRY(evaluate_counters(set));
    CH_TRY(ch_tracing_read(set, set->values));
    for (size_t i = 0; i < set->count; i++)
        if (set->is_stale || set->events[i]->source == CH_SOURCE_TRACE)
            set->encoded[i] = ch_event_encode(set->events[i], set->values[i]);
    set->is_stale = false;
    return CH_OK;
}
