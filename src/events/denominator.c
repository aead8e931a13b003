#include "events/denominator.h"

#include "base/vector.h"

#include <stdio.h>
#include <string.h>

/* The star of a denominator stands for what the star of the pattern matched. The first rule that
 * matches, and whose denominator the chip has, is taken. */
struct rule {
    const char *pattern, *denominator;
};

/* By base name, for CUPTI's ratio metrics. */
static const struct rule of_ratios[] = {
    {"gcc__average_cache_request*_hit_rate", "gcc__cache_requests*"},
    {"l1tex__average_t_sectors_per_request*", "l1tex__t_requests*"},
    {"l1tex__t_sector*_hit_rate", "l1tex__t_sectors*"},
    {"lts__t_sector*_hit_rate", "lts__t_sectors*"},
    {"syslts__t_sector*_hit_rate", "syslts__t_sectors*"},
    {"*_request_hit_rate", "*_requests"},
    {"*__sass_average_branch_targets_threads_uniform", "*__sass_branch_targets"},
    {"sm__average_inst_latency*", "sm__inst_executed*"},
    {"sm__average_threads_launched_per_warp*", "sm__warps_launched*"},
    {"smsp__sass_average_data_bytes_per_sector*", "smsp__sass_sectors*"},
    {"smsp__sass_average_data_bytes_per_sector*", "smsp__sass_l1tex_t_sectors_pipe_lsu*"},
    {"smsp__sass_average_data_bytes_per_wavefront*", "smsp__sass_l1tex_pipe_lsu_wavefronts*"},
    {"smsp__sass_average_data_bytes_per_wavefront*", "smsp__sass_l1tex_data_pipe_lsu_wavefronts*"},
    {"smsp__sass_l1tex_average_t_sectors_per_request*", "smsp__sass_l1tex_t_requests*"},
    {"smsp__*_per_inst_executed", "smsp__inst_executed"},
    {"smsp__*_per_inst_issued", "smsp__inst_issued"},
    {"smsp__*_per_issue_active", "smsp__issue_active"},
    {"smsp__*_per_warp_active", "smsp__warps_active"},
    {"smsp__*_per_warp", "smsp__warps_launched"},
    {"smsp__amortized_warp_latency*", "smsp__warps_launched"},
    {"smsp__average_warp_latency*", "smsp__warps_launched"},
};

/* By suffix, for counters. Here the star of a denominator stands for the counter's unit. */
static const struct rule of_rates[] = {
    {"*.per_second", "gpu__time_duration.sum"},
    {".sum.per_cycle_active*", "*__cycles_active.avg"},
    {".sum.per_cycle_elapsed*", "*__cycles_elapsed.avg"},
    {"*.per_cycle_active", "*__cycles_active.sum"},
    {"*.per_cycle_elapsed", "*__cycles_elapsed.sum"},
    {"*.pct_of_peak_sustained_active", "*__cycles_active.sum"},
    {"*.pct_of_peak_sustained_elapsed", "*__cycles_elapsed.sum"},
};

struct part {
    const char *start;
    size_t length;
};

static bool matches(const char *pattern, const char *text, struct part *star)
{
    size_t before = strcspn(pattern, "*"), after = strlen(pattern + before + 1);
    size_t length = strlen(text);
    *star = (struct part){text + before, length - before - after};
    return length >= before + after && !strncmp(text, pattern, before) &&
           !strcmp(text + length - after, pattern + before + 1);
}

static bool fill_in(const struct ch_catalogue *catalogue, const char *model, struct part star,
                    const char *suffix, char *name)
{
    size_t before = strcspn(model, "*");
    bool has_star = model[before];
    snprintf(name, CH_MAX_METRIC_NAME, "%.*s%.*s%s%s", (int)before, model,
             has_star ? (int)star.length : 0, star.start, model + before + has_star, suffix);
    return ch_catalogue_find(catalogue, name);
}

static bool find_for_ratio(const struct ch_catalogue *catalogue, const char *base, char *name)
{
    struct part star;
    for (size_t i = 0; i < CH_COUNT_OF(of_ratios); i++)
        if (matches(of_ratios[i].pattern, base, &star) &&
            fill_in(catalogue, of_ratios[i].denominator, star, ".sum", name))
            return true;
    return false;
}

static bool find_for_rate(const struct ch_catalogue *catalogue, const char *base,
                          const char *suffix, char *name)
{
    const char *plain = strrchr(base, '.') ? strrchr(base, '.') + 1 : base; /* without its group */
    struct part star, unit = {plain, strcspn(plain, "_")};
    /* The busiest unit of one launch need not be that of the next. */
    if (strncmp(suffix, ".sum.", 5) != 0 && strncmp(suffix, ".avg.", 5) != 0)
        return false;
    /* CUPTI works these out without the unit's active cycles. */
    if (strstr(base, "lrc__cycles_") && strstr(suffix, "_active"))
        return false;
    for (size_t i = 0; i < CH_COUNT_OF(of_rates); i++)
        if (matches(of_rates[i].pattern, suffix, &star))
            return fill_in(catalogue, of_rates[i].denominator, unit, "", name);
    return false;
}

bool ch_metric_denominator(const struct ch_catalogue *catalogue, const char *metric,
                           char denominator[CH_MAX_METRIC_NAME])
{
    const struct ch_metric *base = ch_catalogue_find(catalogue, metric);
    if (!base || base->type == CH_METRIC_THROUGHPUT)
        return false;
    const char *suffix = metric + strlen(base->name);
    if (base->type == CH_METRIC_COUNTER)
        return find_for_rate(catalogue, base->name, suffix, denominator);
    return strcmp(suffix, ".max_rate") != 0 && find_for_ratio(catalogue, base->name, denominator);
}
