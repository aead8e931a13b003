/* The only user of NVPW, which NVIDIA has deprecated but CUPTI has no replacement for. */
#include "counters/combiner.h"

#include "vendor/cupti.h"
#include "vendor/nvpw.h"
#include "vendor/symbol.h"

#include <pthread.h>
#include <stdlib.h>

static struct {
#define X(name, type) int (*(name))(struct type *);
    CH_NVPW_FUNCTIONS(X)
#undef X
} nvpw;

#define NVPW(name, params) to_status(nvpw.name(params), #name)

enum { RANGE_NAME_SIZE = 16 };

static ch_status to_status(int result, const char *function)
{
    if (!result)
        return CH_OK;
    return ch_fail(CH_EVENDOR, "counters cannot be summed: %s failed with %d", function, result);
}

static ch_status fill_table(void)
{
    void *library;
    CH_TRY(ch_cupti_load_profiler());
    CH_TRY(ch_cupti_open_sibling("libnvperf_host.so", &library));
#define X(name, type)                                                                              \
    CH_LOAD_SYMBOL(nvpw, library, name);                                                           \
    if (!nvpw.name)                                                                                \
        return ch_fail(CH_ENOSUPPORT, "this CUPTI cannot sum counters (no %s): use 12.6 to 13.2",  \
                       #name);
    CH_NVPW_FUNCTIONS(X)
#undef X
    CH_NVPW_PARAMS(ch_nvpw_start, host, .head.reserved = NULL);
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

static ch_status make_image(const struct ch_nvpw_prefix *model, struct ch_sum *sum)
{
    CH_NVPW_PARAMS(ch_nvpw_copy, request, .prefix = model->prefix,
                   .prefix_size = model->prefix_size, .max_ranges = 1, .max_tree_nodes = 1,
                   .max_name_size = RANGE_NAME_SIZE, .model = model->image);
    CH_TRY(NVPW(NVPW_CounterData_CalculateCounterDataImageCopySize, &request));
    sum->size = request.copy.size;
    sum->image = request.copy.image = calloc(1, sum->size);
    if (!sum->image)
        return ch_fail_memory();
    return NVPW(NVPW_CounterData_InitializeCounterDataImageCopy, &request);
}

static ch_status copy_layout(const uint8_t *image, size_t image_size, struct ch_sum *sum)
{
    CH_NVPW_PARAMS(ch_nvpw_prefix, model, .image = image, .image_size = image_size);
    CH_TRY(NVPW(NVPW_CounterData_ExtractCounterDataPrefix, &model));
    model.prefix = malloc(model.prefix_size);
    if (!model.prefix)
        return ch_fail_memory();
    ch_status status = NVPW(NVPW_CounterData_ExtractCounterDataPrefix, &model);
    if (status == CH_OK)
        status = make_image(&model, sum);
    free(model.prefix);
    return status;
}

static ch_status open_range(struct ch_sum *sum)
{
    CH_NVPW_PARAMS(ch_nvpw_create, made, .image = sum->image);
    CH_TRY(NVPW(NVPW_CounterDataCombiner_Create, &made));
    sum->state = made.combiner;
    const char *name = "sum";
    CH_NVPW_PARAMS(ch_nvpw_range, range, .combiner = sum->state, .name_count = 1, .names = &name);
    return NVPW(NVPW_CounterDataCombiner_CreateRange, &range);
}

static void destroy(struct ch_sum *sum)
{
    CH_NVPW_PARAMS(ch_nvpw_destroy, request, .combiner = sum->state);
    if (sum->state)
        nvpw.NVPW_CounterDataCombiner_Destroy(&request);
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
    CH_NVPW_PARAMS(ch_nvpw_range_count, held, .image = image);
    CH_TRY(NVPW(NVPW_CounterData_GetNumRanges, &held));
    if (range >= held.count)
        return ch_fail(CH_EVENDOR, "the counter data has %zu ranges, so range %zu is missing",
                       held.count, range);
    CH_NVPW_PARAMS(ch_nvpw_sum, term, .combiner = sum->state, .image = image, .range = range);
    return NVPW(NVPW_CounterDataCombiner_SumIntoRange, &term);
}

struct ch_combiner ch_combiner = {create, add, destroy};
