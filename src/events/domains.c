#include "events/domains.h"

#include "base/vector.h"
#include "events/host.h"

#include <string.h>

enum {
    TRACE = 1,
    SASS = 2,
    SM_B = 3,
    SM_C = 4,
    FIRST_SLOW_GROUP = 1048578,
    LAST_SLOW_GROUP = 1048580
};
enum { MOST_DOMAINS = 96, MOST_COUNTERS = 1024, MOST_SPREAD = 32, PROFILER = 1 };

struct counters {
    const char *names[MOST_COUNTERS];
    size_t count;
};

struct passes {
    size_t indices[MOST_SPREAD], count;
};

static ch_status create_schedule(const struct ch_domains *domains, void **schedule)
{
    CH_NVPW_PARAMS(ch_nvpw_schedule, request, .chip = domains->evaluator.chip,
                   .activity = PROFILER);
    CH_TRY(CH_NVPW(NVPW_CUDA_RawCounterConfig_Create, &request));
    *schedule = request.object;
    return CH_OK;
}

static void destroy_schedule(void *schedule)
{
    CH_NVPW_PARAMS(ch_nvpw_object, request, .object = schedule);
    if (schedule && ch_nvpw.NVPW_RawCounterConfig_Destroy)
        ch_nvpw.NVPW_RawCounterConfig_Destroy(&request);
}

static bool is_slow(uint32_t domain)
{
    return domain == SM_B || domain == SM_C ||
           (domain >= FIRST_SLOW_GROUP && domain <= LAST_SLOW_GROUP);
}

static ch_status begin_group(struct ch_nvpw_domains *group, bool with_slow)
{
    CH_TRY(CH_NVPW(NVPW_RawCounterConfig_GetAllAvailableRawCounterDomains, group));
    size_t all = group->count;
    group->count = 0;
    for (size_t i = 0; i < all; i++)
        if (with_slow || !is_slow(group->domains[i]))
            group->domains[group->count++] = group->domains[i];
    return CH_NVPW(NVPW_RawCounterConfig_BeginPassGroup, group);
}

ch_status ch_domains_open(const char *chip, struct ch_domains *domains)
{
    uint32_t all[MOST_DOMAINS] = {0};
    domains->lookup = NULL;
    CH_TRY(ch_nvpw_open_evaluator(chip, &domains->evaluator));
    CH_TRY(create_schedule(domains, &domains->lookup));
    CH_NVPW_PARAMS(ch_nvpw_domains, group, .schedule = domains->lookup, .count = MOST_DOMAINS,
                   .domains = all);
    return begin_group(&group, true);
}

void ch_domains_close(struct ch_domains *domains)
{
    destroy_schedule(domains->lookup);
    ch_nvpw_close_evaluator(&domains->evaluator);
}

static ch_status list_counters(const struct ch_domains *domains, const char *name,
                               struct counters *counters)
{
    struct ch_nvpw_metric metric = {0};
    size_t size = offsetof(struct ch_nvpw_metric, suffix) + sizeof metric.suffix;
    CH_NVPW_PARAMS(ch_nvpw_find_metric, search, .evaluator = domains->evaluator.object,
                   .name = name, .metric = &metric, .metric_size = size);
    CH_TRY(CH_NVPW(NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest, &search));
    CH_NVPW_PARAMS(ch_nvpw_needs, needs, .evaluator = domains->evaluator.object, .metrics = &metric,
                   .metric_count = 1, .metric_size = size, .metric_stride = sizeof metric,
                   .counters = counters->names, .counter_count = MOST_COUNTERS);
    CH_TRY(CH_NVPW(NVPW_MetricsEvaluator_GetMetricRawDependencies, &needs));
    counters->count = needs.counter_count;
    return CH_OK;
}

static ch_status list_passes(const struct ch_plan_part *part, const char *counter,
                             struct passes *passes)
{
    CH_NVPW_PARAMS(ch_nvpw_counter_passes, request, .config = part->config,
                   .config_size = part->config_size, .counter = counter, .passes = passes->indices,
                   .count = MOST_SPREAD);
    CH_TRY(CH_NVPW(NVPW_Config_GetRawCounterInfo, &request));
    passes->count = request.count;
    return CH_OK;
}

/* NVPW does not say which domain it chose for a counter, but it takes a slow one where it can. */
static ch_status find_kind(const struct ch_domains *domains, const char *counter, uint8_t *kind)
{
    uint32_t singles[MOST_DOMAINS] = {0}, groups[MOST_DOMAINS] = {0};
    CH_NVPW_PARAMS(ch_nvpw_counter_domains, found, .schedule = domains->lookup, .counter = counter,
                   .count = MOST_DOMAINS, .domains = singles, .group_count = MOST_DOMAINS,
                   .groups = groups);
    CH_TRY(CH_NVPW(NVPW_RawCounterConfig_GetRawCounterProperties, &found));
    uint32_t first = found.count ? singles[0] : 0;
    *kind = first == TRACE ? CH_PASS_TIMES : first == SASS ? CH_PASS_PATCHED : CH_PASS_QUICK;
    for (size_t i = 0; i < found.count + found.group_count; i++)
        if (is_slow(i < found.count ? singles[i] : groups[i - found.count]))
            *kind = CH_PASS_SLOW;
    return CH_OK;
}

ch_status ch_domains_classify(struct ch_domains *domains, const struct ch_plan_part *part,
                              uint8_t *kinds)
{
    struct counters counters = {0};
    struct passes passes = {0};
    memset(kinds, CH_PASS_TIMES, part->passes);
    for (size_t metric = 0; metric < part->metric_count; metric++) {
        CH_TRY(list_counters(domains, part->metrics[metric], &counters));
        for (size_t i = 0; i < counters.count; i++) {
            uint8_t kind = 0;
            CH_TRY(find_kind(domains, counters.names[i], &kind));
            CH_TRY(list_passes(part, counters.names[i], &passes));
            for (size_t k = 0; k < passes.count; k++)
                if (passes.indices[k] < part->passes)
                    kinds[passes.indices[k]] = CH_MAX(kinds[passes.indices[k]], kind);
        }
    }
    return CH_OK;
}

static ch_status add_metric(const struct ch_domains *domains, void *schedule, const char *metric)
{
    struct counters counters = {0};
    CH_TRY(list_counters(domains, metric, &counters));
    for (size_t i = 0; i < counters.count; i++) {
        struct ch_nvpw_counter counter = {.name = counters.names[i], .keeps_instances = 1};
        CH_NVPW_PARAMS(ch_nvpw_add_counters, request, .schedule = schedule, .count = 1,
                       .counter_size = offsetof(struct ch_nvpw_counter, keeps_instances) + 1,
                       .counters = &counter);
        CH_TRY(CH_NVPW(NVPW_RawCounterConfig_AddRawCounters, &request));
    }
    return CH_OK;
}

static ch_status configure(const struct ch_domains *domains, void *schedule,
                           struct ch_plan_part *part)
{
    uint32_t quick[MOST_DOMAINS] = {0};
    CH_NVPW_PARAMS(ch_nvpw_domains, group, .schedule = schedule, .count = MOST_DOMAINS,
                   .domains = quick);
    CH_TRY(begin_group(&group, false));
    for (size_t i = 0; i < part->metric_count; i++)
        CH_TRY(add_metric(domains, schedule, part->metrics[i]));
    CH_TRY(CH_NVPW(NVPW_RawCounterConfig_EndPassGroup, &group));
    CH_NVPW_PARAMS(ch_nvpw_object, whole, .object = schedule);
    CH_TRY(CH_NVPW(NVPW_RawCounterConfig_GenerateConfigImage, &whole));
    CH_NVPW_PARAMS(ch_nvpw_config, config, .schedule = schedule);
    CH_TRY(CH_NVPW(NVPW_RawCounterConfig_GetConfigImage, &config));
    part->config_size = config.room = config.size;
    part->config = config.bytes = malloc(config.room + 1);
    if (!part->config)
        return ch_fail_memory();
    CH_TRY(CH_NVPW(NVPW_RawCounterConfig_GetConfigImage, &config));
    return ch_host_count_passes(part);
}

ch_status ch_domains_find_pass(const struct ch_domains *domains, const struct ch_plan_part *part,
                               const char *metric, unsigned *pass)
{
    struct counters counters = {0};
    struct passes passes = {0};
    CH_TRY(list_counters(domains, metric, &counters));
    if (counters.count == 1)
        CH_TRY(list_passes(part, counters.names[0], &passes));
    *pass = (unsigned)passes.indices[0];
    return passes.count == 1 ? CH_OK : ch_fail(CH_ENOSUPPORT, "%s is not in one pass", metric);
}

/* Over how many passes the counters lie. */
static ch_status find_spread(const struct ch_plan_part *part, const struct counters *counters,
                             int *spread)
{
    uint64_t used = 0;
    struct passes passes = {0};
    for (size_t i = 0; i < counters->count; i++) {
        CH_TRY(list_passes(part, counters->names[i], &passes));
        for (size_t k = 0; k < passes.count; k++)
            used |= UINT64_C(1) << passes.indices[k] % 64;
    }
    *spread = __builtin_popcountll(used);
    return CH_OK;
}

ch_status ch_domains_check_exact(const struct ch_domains *domains, const struct ch_plan_part *usual,
                                 const struct ch_plan_part *other)
{
    struct counters counters = {0};
    for (size_t i = 0; i < usual->metric_count; i++) {
        int before = 0, after = 0;
        CH_TRY(list_counters(domains, usual->metrics[i], &counters));
        CH_TRY(find_spread(usual, &counters, &before));
        CH_TRY(find_spread(other, &counters, &after));
        if (after > before || other->passes > 64)
            return ch_fail(CH_ENOSUPPORT, "%s would be split over passes", usual->metrics[i]);
    }
    return CH_OK;
}

ch_status ch_domains_avoid_slow(struct ch_domains *domains, const struct ch_plan_part *usual,
                                struct ch_plan_part *quick)
{
    void *schedule = NULL;
    *quick = (struct ch_plan_part){.metrics = usual->metrics, .metric_count = usual->metric_count};
    CH_TRY(create_schedule(domains, &schedule));
    ch_status status = configure(domains, schedule, quick);
    destroy_schedule(schedule);
    return status == CH_OK ? ch_domains_check_exact(domains, usual, quick) : status;
}
