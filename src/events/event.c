#include "events/event.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/map.h"
#include "events/builtin.h"
#include "events/hints.h"
#include "events/metric.h"
#include "events/name.h"
#include "events/plan.h"
#include "events/suggest.h"
#include "vendor/cupti.h"
#include "vendor/device.h"
#include "vendor/driver.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    struct ch_event event;
    struct ch_formula *formula;
    struct entry *same_hash;
    char name[];
};

/* Never held across a call into CUDA. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ch_map entries;

bool ch_event_name_is_ours(const char *name)
{
    name = ch_name_without_prefix(name);
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
    const char *unit_end = strstr(name, "__");
    bool is_metric = unit_end && unit_end > name && unit_end < name + length;
    return (is_metric && (!name[length] || name[length] == ':')) || ch_builtin_find(name);
}

/* The facts of a launch look like metrics, but are in no catalogue. */
static bool is_like_a_fact(const char *stem)
{
    return !strncasecmp(stem, "launch__", strlen("launch__")) ||
           !strncasecmp(stem, "device__", strlen("device__"));
}

static ch_status fail_foreign(const char *stem)
{
    struct ch_suggestions nearest = {.word = stem};
    for (size_t i = 0; i < ch_builtin_count; i++)
        ch_suggestions_offer(&nearest, ch_builtins[i].name);
    if (is_like_a_fact(stem) && (!nearest.count || nearest.best[0].distance > 2))
        return ch_fail(CH_ENOEVENT,
                       "%s is not among the facts of a launch or a device that cudahook knows: "
                       "`cudahook list %.8s` shows those",
                       stem, stem);
    return ch_fail(CH_ENOEVENT, "unknown event \"%s\": %s", stem, ch_suggestions_text(&nearest));
}

static ch_status catalogue_for(const struct ch_name *name, const struct ch_catalogue **catalogue)
{
    return ch_catalogue_of_device(name->device == CH_ALL_DEVICES ? 0 : name->device, catalogue);
}

static ch_status resolve_builtin(const struct ch_builtin *builtin, const struct ch_name *name,
                                 struct entry *entry)
{
    CH_TRY(ch_builtin_check(builtin));
    CH_TRY(ch_name_check_qualifiers(name, ch_builtin_qualifiers(builtin)));
    entry->event.source = builtin->source;
    entry->event.field = builtin->field;
    if (builtin->source != CH_SOURCE_COUNTERS)
        return CH_OK;
    const struct ch_catalogue *catalogue;
    const char *text;
    CH_TRY(catalogue_for(name, &catalogue));
    return ch_builtin_compile(builtin, catalogue, &entry->formula, &text);
}

static ch_status resolve_metric(const struct ch_name *name, struct entry *entry)
{
    CH_TRY(ch_name_check_qualifiers(name, ~(1U << CH_QUALIFIER_KIND)));
    const struct ch_catalogue *catalogue;
    char metric[CH_MAX_METRIC_NAME];
    CH_TRY(catalogue_for(name, &catalogue));
    CH_TRY(ch_metric_resolve(catalogue, name->stem, name->stat, metric));
    entry->event.source = CH_SOURCE_COUNTERS;
    return ch_formula_create(catalogue, metric, &entry->formula);
}

static ch_status resolve(struct entry *entry)
{
    const char *hint = ch_hint_for(entry->name);
    if (hint)
        return ch_fail(CH_ENOEVENT, "%.255s %s", entry->name, hint);
    struct ch_name name;
    ch_status parsed = ch_name_parse(entry->name, &name);
    const struct ch_builtin *builtin = ch_builtin_find(name.stem);
    if (strlen(entry->name) <= CH_MAX_EVENT_NAME && !builtin &&
        (!ch_event_name_is_ours(entry->name) || is_like_a_fact(name.stem)))
        return fail_foreign(name.stem);
    CH_TRY(parsed);
    entry->event = (struct ch_event){.name = entry->name,
                                     .kind = name.kind,
                                     .device = name.device,
                                     .scale = name.scale,
                                     .as_double = name.as_double};
    CH_TRY(builtin ? resolve_builtin(builtin, &name, entry) : resolve_metric(&name, entry));
    entry->event.formula = entry->formula;
    entry->event.is_ratio =
        entry->formula ? !entry->formula->is_additive : entry->event.source == CH_SOURCE_LAUNCH;
    return CH_OK;
}

/* Gives the event that the name has. If it has none, a `fresh` entry becomes it. */
static const struct ch_event *intern(const char *name, struct entry *fresh)
{
    uint64_t key = ch_hash_text(name);
    pthread_mutex_lock(&lock);
    struct entry *first = ch_map_get(&entries, key);
    struct entry *entry = first;
    while (entry && strcmp(entry->name, name) != 0)
        entry = entry->same_hash;
    if (!entry && fresh && ch_map_put(&entries, key, fresh) == CH_OK) {
        fresh->same_hash = first;
        entry = fresh;
    }
    pthread_mutex_unlock(&lock);
    return entry ? &entry->event : NULL;
}

ch_status ch_event_lookup(const char *name, const struct ch_event **event)
{
    name = ch_name_without_prefix(name);
    *event = intern(name, NULL);
    if (*event)
        return CH_OK;
    struct entry *entry = calloc(1, sizeof *entry + strlen(name) + 1);
    if (!entry)
        return ch_fail_memory();
    memcpy(entry->name, name, strlen(name) + 1);
    ch_status status = resolve(entry);
    if (status == CH_OK)
        *event = intern(name, entry);
    if (*event != &entry->event) {
        ch_formula_destroy(entry->formula);
        free(entry);
    }
    return status == CH_OK && !*event ? ch_fail_memory() : status;
}

/* Planning takes milliseconds, so it is tried this early only for the metrics that are made for
 * sampling. They are the only ones that CUPTI lists but refuses. */
static ch_status check_plannable(const struct ch_event *event)
{
    const char *metric = event->formula ? event->formula->steps[0].metric : NULL;
    if (!metric || !ch_metric_is_for_sampling(metric))
        return CH_OK;
    return ch_plan_check_metric(event->formula->catalogue->chip, metric);
}

/* With CUPTI 13.2 on a driver of 13.0, such metrics are all 0, and no call fails. */
static ch_status check_patching(const struct ch_event *event)
{
    int driver = 0;
    bool patches = false;
    for (size_t i = 0; i < event->formula->step_count; i++)
        patches |= event->formula->steps[i].metric &&
                   ch_metric_patches_kernels(event->formula->steps[i].metric);
    if (!patches)
        return CH_OK;
    CH_TRY(CH_DRIVER(cuDriverGetVersion, &driver));
    int cupti = ch_cupti_cuda_version(ch_cupti_version());
    if (cupti <= driver)
        return CH_OK;
    return ch_fail(CH_ENOSUPPORT,
                   "%s needs kernels patched, which a CUPTI of CUDA %d.%d cannot do on a driver of "
                   "CUDA %d.%d: use the driver's own version of CUPTI, or update the driver",
                   event->name, cupti / 1000, cupti % 1000 / 10, driver / 1000, driver % 1000 / 10);
}

ch_status ch_event_check_machine(const struct ch_event *event)
{
    CH_TRY(check_plannable(event));
    bool is_anywhere = event->device == CH_ALL_DEVICES;
    CH_TRY(ch_device_check_ordinal(is_anywhere ? 0 : event->device));
    if (event->source != CH_SOURCE_COUNTERS)
        return CH_OK;
    CH_TRY(ch_device_check_driver());
    CH_TRY(check_patching(event));
    if (!is_anywhere)
        return ch_device_check_counters(event->device);
    /* One GPU that cannot count, such as a display card, must not rule out the others. */
    int count;
    CH_TRY(ch_device_count(&count));
    ch_status status = ch_device_check_counters(0);
    for (int ordinal = 1; status == CH_ENOSUPPORT && ordinal < count; ordinal++)
        status = ch_device_check_counters(ordinal);
    return status;
}

static void warn_of_rounding(const struct ch_event *event, double value, int64_t rounded)
{
    static atomic_bool has_warned;
    if (fabs((double)rounded - value) > fabs(value) / 10 && !atomic_exchange(&has_warned, true))
        ch_log("%s is %g, which rounds to %lld: add :scale=1000 for fixed point, or :type=double",
               event->name, value, (long long)rounded);
}

int64_t ch_event_encode(const struct ch_event *event, double value)
{
    value *= event->scale;
    if (!isfinite(value)) {
        ch_log_once(event->name, "%s has no value on this GPU, and reads as %s", event->name,
                    event->as_double ? "NaN" : "-1");
        return CH_NO_VALUE;
    }
    int64_t encoded;
    if (event->as_double) {
        memcpy(&encoded, &value, sizeof encoded);
        return encoded;
    }
    if (fabs(value) >= 0x1p63) {
        ch_log_once(event->name, "%s is %g, too large for an integer: use a smaller :scale",
                    event->name, value);
        return value < 0 ? INT64_MIN : INT64_MAX;
    }
    encoded = (int64_t)value;
    if (fabs(value - (double)encoded) >= 0.5)
        encoded += value < 0 ? -1 : 1;
    if (event->is_ratio)
        warn_of_rounding(event, value, encoded);
    return encoded;
}
