/* CUPTI does not list a throughput's parts, so this asks NVPW, as the combiner does for sums. */
#include "counters/breakdown.h"

#include "vendor/cupti.h"
#include "vendor/nvpw.h"
#include "vendor/symbol.h"

struct scratch_request {
    struct ch_nvpw_head head;
    const char *chip;
    const uint8_t *availability;
    size_t size;
};

struct evaluator_request {
    struct ch_nvpw_head head;
    uint8_t *scratch;
    size_t scratch_size;
    const char *chip;
    const uint8_t *availability, *image;
    size_t image_size;
    void *evaluator;
};

enum { NVPW_COUNTERS = 0, NVPW_THROUGHPUTS = 2 };

struct names {
    struct ch_nvpw_head head;
    void *evaluator;
    uint8_t type;
    const char *text;
    const size_t *starts;
    size_t count;
};

struct properties {
    struct ch_nvpw_head head;
    void *evaluator;
    size_t index;
    const char *description;
    uint32_t unit;
    size_t counter_count;
    const size_t *counters;
    size_t throughput_count;
    const size_t *throughputs;
};

#define FUNCTIONS(X)                                                                               \
    X(NVPW_InitializeHost, ch_nvpw_start)                                                          \
    X(NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize, scratch_request)                      \
    X(NVPW_CUDA_MetricsEvaluator_Initialize, evaluator_request)                                    \
    X(NVPW_MetricsEvaluator_GetMetricNames, names)                                                 \
    X(NVPW_MetricsEvaluator_GetThroughputMetricProperties, properties)                             \
    X(NVPW_MetricsEvaluator_Destroy, ch_nvpw_destroy)

struct search {
#define X(name, type) int (*(name))(struct type *);
    FUNCTIONS(X)
#undef X
    const struct ch_catalogue *catalogue;
    struct evaluator_request opened;
    struct names counters, throughputs;
};

#define NVPW(search, name, params)                                                                 \
    ((search)->name && !(search)->name(params) ? CH_OK : ch_fail(CH_EVENDOR, #name " failed"))

static ch_status list_names(const struct search *search, uint8_t type, struct names *names)
{
    *names = (struct names){
        .head.size = sizeof *names, .evaluator = search->opened.evaluator, .type = type};
    return NVPW(search, NVPW_MetricsEvaluator_GetMetricNames, names);
}

static ch_status open_evaluator(struct search *search)
{
    void *library;
    CH_TRY(ch_cupti_open_sibling("libnvperf_host.so", &library));
#define X(name, type) CH_LOAD_SYMBOL(*search, library, name);
    FUNCTIONS(X)
#undef X
    CH_NVPW_PARAMS(ch_nvpw_start, host, .head.reserved = NULL);
    CH_TRY(NVPW(search, NVPW_InitializeHost, &host));
    CH_NVPW_PARAMS(scratch_request, scratch, .chip = search->catalogue->chip);
    CH_TRY(NVPW(search, NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize, &scratch));
    search->opened = (struct evaluator_request){.head.size = sizeof search->opened,
                                                .scratch = calloc(1, scratch.size),
                                                .scratch_size = scratch.size,
                                                .chip = scratch.chip};
    if (!search->opened.scratch)
        return ch_fail_memory();
    CH_TRY(NVPW(search, NVPW_CUDA_MetricsEvaluator_Initialize, &search->opened));
    CH_TRY(list_names(search, NVPW_COUNTERS, &search->counters));
    return list_names(search, NVPW_THROUGHPUTS, &search->throughputs);
}

static const struct ch_metric *metric_at(const struct search *search, const struct names *names,
                                         size_t index)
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
    CH_NVPW_PARAMS(properties, found, .evaluator = search->opened.evaluator, .index = index);
    CH_TRY(NVPW(search, NVPW_MetricsEvaluator_GetThroughputMetricProperties, &found));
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
    CH_NVPW_PARAMS(ch_nvpw_destroy, closing, .combiner = search.opened.evaluator);
    if (search.opened.evaluator && search.NVPW_MetricsEvaluator_Destroy)
        search.NVPW_MetricsEvaluator_Destroy(&closing);
    free(search.opened.scratch);
    return status;
}
