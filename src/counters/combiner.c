/* The only user of NVPW, which NVIDIA has deprecated but CUPTI has no replacement for. */
#include "counters/combiner.h"

#include "vendor/cupti.h"
#include "vendor/symbol.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <nvperf_host.h>
#include <nvperf_target.h>
#include <pthread.h>
#include <stdlib.h>

#define NVPW_FUNCTIONS(X)                                                                          \
    X(NVPW_InitializeHost)                                                                         \
    X(NVPW_CounterData_GetNumRanges)                                                               \
    X(NVPW_CounterData_ExtractCounterDataPrefix)                                                   \
    X(NVPW_CounterData_CalculateCounterDataImageCopySize)                                          \
    X(NVPW_CounterData_InitializeCounterDataImageCopy)                                             \
    X(NVPW_CounterDataCombiner_Create)                                                             \
    X(NVPW_CounterDataCombiner_Destroy)                                                            \
    X(NVPW_CounterDataCombiner_CreateRange)                                                        \
    X(NVPW_CounterDataCombiner_SumIntoRange)

static struct {
#define X(name) __typeof__(name) *(name);
    NVPW_FUNCTIONS(X)
#undef X
} nvpw;

#define PARAMS(name, variable, ...) CH_CUPTI_PARAMS(name##_Params, variable, __VA_ARGS__)
#define NVPW(name, params) to_status(nvpw.name ? nvpw.name(params) : NVPA_STATUS_NOT_LOADED, #name)

enum { RANGE_NAME_SIZE = 16 };

static ch_status to_status(NVPA_Status result, const char *function)
{
    if (result == NVPA_STATUS_SUCCESS)
        return CH_OK;
    return ch_fail(CH_EVENDOR, "counters cannot be summed: %s failed with %d", function,
                   (int)result);
}

static ch_status fill_table(void)
{
    void *library;
    CH_TRY(ch_cupti_open_sibling("libnvperf_host.so", &library));
#define X(name) CH_LOAD_SYMBOL(nvpw, library, name);
    NVPW_FUNCTIONS(X)
#undef X
    PARAMS(NVPW_InitializeHost, host, .pPriv = NULL);
    return NVPW(NVPW_InitializeHost, &host);
}

static ch_status load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static ch_status loaded = CH_ESTATE;
    pthread_mutex_lock(&lock);
    if (loaded != CH_OK)
        loaded = fill_table();
    ch_status status = loaded;
    pthread_mutex_unlock(&lock);
    return status;
}

static ch_status make_image(const uint8_t *model, const uint8_t *prefix, size_t prefix_size,
                            struct ch_sum *sum)
{
    PARAMS(NVPW_CounterData_CalculateCounterDataImageCopySize, size, .pCounterDataPrefix = prefix,
           .counterDataPrefixSize = prefix_size, .maxNumRanges = 1, .maxNumRangeTreeNodes = 1,
           .maxRangeNameLength = RANGE_NAME_SIZE, .pCounterDataSrc = model);
    CH_TRY(NVPW(NVPW_CounterData_CalculateCounterDataImageCopySize, &size));
    sum->size = size.copyDataImageCounterSize;
    sum->image = calloc(1, sum->size);
    if (!sum->image)
        return ch_fail_memory();
    PARAMS(NVPW_CounterData_InitializeCounterDataImageCopy, copy, .pCounterDataPrefix = prefix,
           .counterDataPrefixSize = prefix_size, .maxNumRanges = 1, .maxNumRangeTreeNodes = 1,
           .maxRangeNameLength = RANGE_NAME_SIZE, .pCounterDataSrc = model,
           .pCounterDataDst = sum->image);
    return NVPW(NVPW_CounterData_InitializeCounterDataImageCopy, &copy);
}

static ch_status copy_layout(const uint8_t *model, size_t model_size, struct ch_sum *sum)
{
    PARAMS(NVPW_CounterData_ExtractCounterDataPrefix, prefix, .pCounterDataSrc = model,
           .counterDataSrcSize = model_size);
    CH_TRY(NVPW(NVPW_CounterData_ExtractCounterDataPrefix, &prefix));
    prefix.pCounterDataPrefix = malloc(prefix.counterDataPrefixSize);
    if (!prefix.pCounterDataPrefix)
        return ch_fail_memory();
    ch_status status = NVPW(NVPW_CounterData_ExtractCounterDataPrefix, &prefix);
    if (status == CH_OK)
        status = make_image(model, prefix.pCounterDataPrefix, prefix.counterDataPrefixSize, sum);
    free(prefix.pCounterDataPrefix);
    return status;
}

static ch_status open_range(struct ch_sum *sum)
{
    PARAMS(NVPW_CounterDataCombiner_Create, combiner, .pCounterDataDst = sum->image);
    CH_TRY(NVPW(NVPW_CounterDataCombiner_Create, &combiner));
    sum->state = combiner.pCounterDataCombiner;
    const char *name = "sum";
    PARAMS(NVPW_CounterDataCombiner_CreateRange, range, .pCounterDataCombiner = sum->state,
           .numDescriptions = 1, .ppDescriptions = &name);
    return NVPW(NVPW_CounterDataCombiner_CreateRange, &range);
}

static void destroy(struct ch_sum *sum)
{
    PARAMS(NVPW_CounterDataCombiner_Destroy, combiner, .pCounterDataCombiner = sum->state);
    if (sum->state && nvpw.NVPW_CounterDataCombiner_Destroy)
        nvpw.NVPW_CounterDataCombiner_Destroy(&combiner);
    free(sum->image);
    *sum = (struct ch_sum){0};
}

static ch_status create(const uint8_t *model, size_t model_size, struct ch_sum *sum)
{
    *sum = (struct ch_sum){0};
    CH_TRY(load());
    ch_status status = copy_layout(model, model_size, sum);
    if (status == CH_OK)
        status = open_range(sum);
    if (status != CH_OK)
        destroy(sum);
    return status;
}

static ch_status add(struct ch_sum *sum, const uint8_t *image, size_t image_size, size_t range)
{
    (void)image_size;
    PARAMS(NVPW_CounterData_GetNumRanges, held, .pCounterDataImage = image);
    CH_TRY(NVPW(NVPW_CounterData_GetNumRanges, &held));
    if (range >= held.numRanges)
        return ch_fail(CH_EVENDOR, "the counter data has %zu ranges, so range %zu is missing",
                       held.numRanges, range);
    PARAMS(NVPW_CounterDataCombiner_SumIntoRange, term, .pCounterDataCombiner = sum->state,
           .pCounterDataSrc = image, .rangeIndexSrc = range);
    return NVPW(NVPW_CounterDataCombiner_SumIntoRange, &term);
}

struct ch_combiner ch_combiner = {create, add, destroy};
