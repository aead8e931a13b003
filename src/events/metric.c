#include "events/metric.h"

#include "events/suggest.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define OF_PEAK ".pct_of_peak_sustained_elapsed"

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (!strncmp(text, *prefixes, strlen(*prefixes)))
            return true;
    return false;
}

static bool contains_any(const char *text, const char *const *parts)
{
    for (; *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

const char *ch_metric_default_suffix(const struct ch_metric *metric)
{
    static const char *const fractions[] = {"_rate", "_per_warp_active", "_uniform", NULL};
    if (metric->type == CH_METRIC_COUNTER)
        return ".sum";
    if (metric->type == CH_METRIC_THROUGHPUT)
        return ".avg" OF_PEAK;
    /* A fraction of 1 would not survive rounding to an integer. */
    return contains_any(metric->name, fractions) ? ".pct" : ".ratio";
}

/* As in PAPI's cuda component, the statistic goes between the base name and the other suffixes. */
static const char *complete_suffix(const struct ch_catalogue *catalogue,
                                   const struct ch_metric *metric, const char *stat,
                                   const char *suffix)
{
    if (!*stat && !*suffix)
        suffix = ch_metric_default_suffix(metric);
    const char *whole = *stat ? NULL : ch_catalogue_find_suffix(catalogue, metric, suffix);
    if (whole)
        return whole;
    bool is_throughput = metric->type == CH_METRIC_THROUGHPUT;
    const char *default_stat = is_throughput ? "avg" : "sum";
    char joined[CH_MAX_METRIC_NAME];
    snprintf(joined, sizeof joined, ".%s%s", *stat ? stat : default_stat, suffix);
    whole = ch_catalogue_find_suffix(catalogue, metric, joined);
    if (whole || !is_throughput)
        return whole;
    snprintf(joined, sizeof joined, "%s%s%s" OF_PEAK, *stat ? "." : "", stat, suffix);
    return ch_catalogue_find_suffix(catalogue, metric, joined);
}

static ch_status fail_suffix(const struct ch_catalogue *catalogue, const struct ch_metric *metric,
                             const char *stat, const char *suffix)
{
    char given[CH_MAX_METRIC_NAME];
    snprintf(given, sizeof given, "%s%s%s", *stat ? "." : "", stat, suffix);
    struct ch_suggestions nearest = {.word = given, .takes_any = true};
    const struct ch_suffixes *suffixes = &catalogue->suffixes[metric->type];
    for (size_t i = 0; i < suffixes->count; i++)
        ch_suggestions_offer(&nearest, suffixes->names[i]);
    return ch_fail(*stat ? CH_EINVAL : CH_ENOEVENT, "%s has no suffix \"%s\"%s: %s", metric->name,
                   given, *stat ? " (:stat is its first part)" : "", ch_suggestions_text(&nearest));
}

static ch_status fail_unknown(const struct ch_catalogue *catalogue, const char *name)
{
    char base[CH_MAX_METRIC_NAME];
    snprintf(base, sizeof base, "%.*s", (int)ch_metric_base_length(name), name);
    struct ch_suggestions nearest = {.word = base};
    for (size_t i = 0; i < catalogue->metric_count; i++)
        ch_suggestions_offer(&nearest, catalogue->metrics[i].name);
    return ch_fail(CH_ENOEVENT, "unknown metric \"%s\" on %s: %s", base, catalogue->chip,
                   ch_suggestions_text(&nearest));
}

ch_status ch_metric_resolve(const struct ch_catalogue *catalogue, const char *name,
                            const char *stat, char resolved[CH_MAX_METRIC_NAME])
{
    const struct ch_metric *metric = ch_catalogue_find(catalogue, name);
    if (!metric)
        return fail_unknown(catalogue, name);
    const char *given = name + ch_metric_base_length(name);
    const char *suffix = complete_suffix(catalogue, metric, stat, given);
    if (!suffix)
        return fail_suffix(catalogue, metric, stat, given);
    snprintf(resolved, CH_MAX_METRIC_NAME, "%s%s", metric->name, suffix);
    return CH_OK;
}

bool ch_metric_is_additive(const char *resolved)
{
    const char *suffix = resolved + ch_metric_base_length(resolved);
    return !strcmp(suffix, ".sum") || !strcmp(suffix, ".avg");
}

/* Only what is known to stand still between kernels passes, so that a new unit errs to exactness.
 * An SM is active only while it holds a warp. The memory units are awake between kernels too, so
 * their traffic passes but not their cycles. */
bool ch_metric_counts_gaps(const char *resolved)
{
    static const char *const of_time[] = {"elapsed",  "per_second", "cycles_in_", "__time", "idle",
                                          "inactive", "throughput", "realtime",   NULL};
    static const char *const of_cycles[] = {"cycle", "active", "stall", "latency", NULL};
    static const char *const sm_units[] = {"sm__", "smsp__", NULL};
    static const char *const memory_units[] = {"l1tex__", "lts__",  "lrc__",
                                               "dram__",  "fbpa__", NULL};
    if (contains_any(resolved, of_time))
        return true;
    if (starts_with_any(resolved, sm_units))
        return false;
    return !starts_with_any(resolved, memory_units) || contains_any(resolved, of_cycles);
}

bool ch_metric_is_for_sampling(const char *metric)
{
    return strcspn(metric, ".") != ch_metric_base_length(metric);
}

bool ch_metric_is_of_a_link(const char *metric)
{
    static const char *const units[] = {"pcie__", "nvlrx__", "nvltx__", "ctc__", "mcc__", NULL};
    return contains_any(metric, units);
}

bool ch_metric_patches_kernels(const char *metric)
{
    return strstr(metric, "sass");
}

bool ch_metric_counts_tensor_operations(const char *resolved)
{
    static const char *const operations[] = {"sm__ops_path_tensor_", NULL};
    return starts_with_any(resolved, operations) && ch_metric_is_additive(resolved);
}

bool ch_metric_needs_tensor_work(const char *resolved)
{
    return ch_metric_counts_tensor_operations(resolved) && !strstr(resolved, "fp64");
}
