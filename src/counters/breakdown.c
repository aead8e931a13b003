/* CUPTI does not list a throughput's parts, so this asks NVPW, as the combiner does for sums. */
#include "counters/breakdown.h"

#include "vendor/nvpw.h"

enum { NVPW_COUNTERS = 0, NVPW_THROUGHPUTS = 2 };

struct search {
    const struct ch_catalogue *catalogue;
    struct ch_nvpw_evaluator evaluator;
    struct ch_nvpw_names counters, throughputs;
};

static ch_status list_names(const struct search *search, uint8_t type, struct ch_nvpw_names *names)
{
    *names = (struct ch_nvpw_names){
        .head.size = sizeof *names, .evaluator = search->evaluator.object, .type = type};
    return CH_NVPW(NVPW_MetricsEvaluator_GetMetricNames, names);
}

static ch_status open_evaluator(struct search *search)
{
    CH_TRY(ch_nvpw_open_evaluator(search->catalogue->chip, &search->evaluator));
    CH_TRY(list_names(search, NVPW_COUNTERS, &search->counters));
    return list_names(search, NVPW_THROUGHPUTS, &search->throughputs);
}

static const struct ch_metric *metric_at(const struct search *search,
                                         const struct ch_nvpw_names *names, size_t index)
{
    return ch_catalogue_find(search->catalogue, names->text + names->starts[index]);
}

static ch_status add_part(ch_metric_list *parts, const struct ch_metric *part)
{
    if (!part)
        return ch_fail(CH_ENOEVENT, "a part of the throughput is not in CUPTI's catalogue");
    for (size_t i = 0; i < parts->count; i++)
        if (parts->items[i] == part)
            return CH_OK;
    return ch_vector_push(parts, part);
}

static ch_status add_parts(const struct search *search, size_t index, ch_metric_list *parts)
{
    CH_NVPW_PARAMS(ch_nvpw_throughput, found, .evaluator = search->evaluator.object,
                   .index = index);
    CH_TRY(CH_NVPW(NVPW_MetricsEvaluator_GetThroughputMetricProperties, &found));
    if (!found.counter_count && !found.throughput_count)
        return add_part(parts, metric_at(search, &search->throughputs, index));
    for (size_t i = 0; i < found.counter_count; i++)
        CH_TRY(add_part(parts, metric_at(search, &search->counters, found.counters[i])));
    for (size_t i = 0; i < found.throughput_count; i++)
        CH_TRY(add_parts(search, found.throughputs[i], parts));
    return CH_OK;
}

ch_status ch_throughput_breakdown(const struct ch_catalogue *catalogue,
                                  const struct ch_metric *throughput, ch_metric_list *parts)
{
    struct search search = {.catalogue = catalogue};
    ch_status status = open_evaluator(&search);
    for (size_t i = 0; status == CH_OK && i < search.throughputs.count; i++)
        if (metric_at(&search, &search.throughputs, i) == throughput)
            status = add_parts(&search, i, parts);
    ch_nvpw_close_evaluator(&search.evaluator);
    return status;
}
