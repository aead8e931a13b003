#include "events/catalogue.h"

#include "base/settings.h"
#include "vendor/cupti.h"
#include "vendor/device.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Guards the list, and the catalogues' CUPTI objects. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ch_catalogue *catalogues;

static const CUpti_MetricType cupti_types[CH_METRIC_TYPE_COUNT] = {
    CUPTI_METRIC_TYPE_COUNTER, CUPTI_METRIC_TYPE_RATIO, CUPTI_METRIC_TYPE_THROUGHPUT};

static int compare_metrics(const void *left, const void *right)
{
    return strcasecmp(((const struct ch_metric *)left)->name,
                      ((const struct ch_metric *)right)->name);
}

static ch_status spell_chip(const char *chip, char **spelling)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetSupportedChips_Params, chips, .pPriv = NULL);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetSupportedChips, &chips));
    char known[400] = "";
    for (size_t i = 0; i < chips.numChips; i++) {
        if (!strcasecmp(chips.ppChipNames[i], chip)) {
            *spelling = strdup(chips.ppChipNames[i]);
            return *spelling ? CH_OK : ch_fail_memory();
        }
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, " %s", chips.ppChipNames[i]);
    }
    return ch_fail(CH_EINVAL, "unknown chip \"%.40s\": this CUPTI knows%s", chip, known);
}

/* All metrics of one type have the same suffixes. CUPTI 12.6 wants one even to list them. */
static ch_status read_suffixes(struct ch_catalogue *catalogue, const struct ch_metric *example)
{
    static const char *const any_suffix[CH_METRIC_TYPE_COUNT] = {
        ".sum", ".pct", ".avg.pct_of_peak_sustained_elapsed"};
    char name[CH_MAX_METRIC_NAME];
    snprintf(name, sizeof name, "%s%s", example->name, any_suffix[example->type]);
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetSubMetrics_Params, list, .pHostObject = catalogue->host,
                    .metricType = cupti_types[example->type], .pMetricName = name);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetSubMetrics, &list));
    struct ch_suffixes *suffixes = &catalogue->suffixes[example->type];
    suffixes->names = calloc(list.numOfSubmetrics + 1, sizeof *suffixes->names);
    if (!suffixes->names)
        return ch_fail_memory();
    for (; suffixes->count < list.numOfSubmetrics; suffixes->count++) {
        suffixes->names[suffixes->count] = strdup(list.ppSubMetrics[suffixes->count]);
        if (!suffixes->names[suffixes->count])
            return ch_fail_memory();
    }
    return CH_OK;
}

static ch_status read_metrics(struct ch_catalogue *catalogue, enum ch_metric_type type)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetBaseMetrics_Params, list, .pHostObject = catalogue->host,
                    .metricType = cupti_types[type]);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetBaseMetrics, &list));
    if (!list.numMetrics)
        return CH_OK;
    struct ch_metric *metrics =
        realloc(catalogue->metrics, (catalogue->metric_count + list.numMetrics) * sizeof *metrics);
    if (!metrics)
        return ch_fail_memory();
    catalogue->metrics = metrics;
    for (size_t i = 0; i < list.numMetrics; i++)
        metrics[catalogue->metric_count++] = (struct ch_metric){list.ppMetricNames[i], type};
    return read_suffixes(catalogue, &metrics[catalogue->metric_count - 1]);
}

static ch_status fill(struct ch_catalogue *catalogue, const char *chip)
{
    CH_TRY(spell_chip(chip, &catalogue->chip));
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_Initialize_Params, host, .pChipName = catalogue->chip,
                    .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER);
    if (CH_CUPTI(cuptiProfilerHostInitialize, &host) != CH_OK)
        return ch_fail(CH_ENOSUPPORT, "this CUPTI has no metrics for %s (%s)", catalogue->chip,
                       ch_error_text());
    catalogue->host = host.pHostObject;
    for (int type = 0; type < CH_METRIC_TYPE_COUNT; type++)
        CH_TRY(read_metrics(catalogue, (enum ch_metric_type)type));
    if (!catalogue->metrics)
        return ch_fail(CH_ENOSUPPORT, "this CUPTI has no metrics for %s", catalogue->chip);
    qsort(catalogue->metrics, catalogue->metric_count, sizeof(struct ch_metric), compare_metrics);
    return CH_OK;
}

static void destroy(struct ch_catalogue *catalogue)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_Deinitialize_Params, host, .pHostObject = catalogue->host);
    if (catalogue->host)
        (void)CH_CUPTI_RAW(cuptiProfilerHostDeinitialize, &host);
    for (size_t type = 0; type < CH_METRIC_TYPE_COUNT; type++) {
        for (size_t i = 0; i < catalogue->suffixes[type].count; i++)
            free(catalogue->suffixes[type].names[i]);
        free(catalogue->suffixes[type].names);
    }
    free(catalogue->metrics);
    free(catalogue->chip);
    free(catalogue);
}

static ch_status find_or_create(const char *chip, const struct ch_catalogue **found)
{
    for (*found = catalogues; *found; *found = (*found)->next)
        if (!strcasecmp((*found)->chip, chip))
            return CH_OK;
    struct ch_catalogue *catalogue = calloc(1, sizeof *catalogue);
    if (!catalogue)
        return ch_fail_memory();
    ch_status status = fill(catalogue, chip);
    if (status != CH_OK) {
        destroy(catalogue);
        return status;
    }
    catalogue->next = catalogues;
    *found = catalogues = catalogue;
    return CH_OK;
}

ch_status ch_catalogue_open(const char *chip, const struct ch_catalogue **catalogue)
{
    CH_TRY(ch_cupti_load_profiler());
    pthread_mutex_lock(&lock);
    ch_status status = find_or_create(chip, catalogue);
    pthread_mutex_unlock(&lock);
    return status;
}

ch_status ch_catalogue_of_device(int ordinal, const struct ch_catalogue **catalogue)
{
    const char *chip = ch_setting_text(CH_SETTING_CHIP);
    if (!*chip)
        CH_TRY(ch_device_chip(ordinal, &chip));
    ch_status status = ch_catalogue_open(chip, catalogue);
    if (status == CH_EINVAL && !*ch_setting_text(CH_SETTING_CHIP))
        return ch_fail(CH_ENOSUPPORT,
                       "%s is older than device %d, a %s: use the CUPTI of a newer toolkit",
                       ch_cupti_path(), ordinal, chip);
    return status;
}

size_t ch_metric_base_length(const char *name)
{
    const char *quantity = strstr(name, "__");
    if (!quantity)
        quantity = name;
    return (size_t)(quantity - name) + strcspn(quantity, ".");
}

const struct ch_metric *ch_catalogue_find(const struct ch_catalogue *catalogue, const char *name)
{
    char base[CH_MAX_METRIC_NAME];
    snprintf(base, sizeof base, "%.*s", (int)ch_metric_base_length(name), name);
    struct ch_metric key = {.name = base};
    return bsearch(&key, catalogue->metrics, catalogue->metric_count, sizeof key, compare_metrics);
}

const char *ch_catalogue_find_suffix(const struct ch_catalogue *catalogue,
                                     const struct ch_metric *metric, const char *suffix)
{
    const struct ch_suffixes *suffixes = &catalogue->suffixes[metric->type];
    for (size_t i = 0; i < suffixes->count; i++)
        if (!strcasecmp(suffixes->names[i], suffix))
            return suffixes->names[i];
    return NULL;
}

ch_status ch_catalogue_describe(const struct ch_catalogue *catalogue, const char *name,
                                const char **description, char unit[CH_MAX_UNIT])
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetMetricProperties_Params, metric,
                    .pHostObject = catalogue->host, .pMetricName = name);
    pthread_mutex_lock(&lock);
    ch_status status = CH_CUPTI(cuptiProfilerHostGetMetricProperties, &metric);
    *description = metric.pDescription ? metric.pDescription : "";
    snprintf(unit, CH_MAX_UNIT, "%s", metric.pDimUnit ? metric.pDimUnit : "");
    pthread_mutex_unlock(&lock);
    return status;
}
