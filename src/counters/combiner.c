#include "counters/combiner.h"

#include "vendor/nvpw.h"

#include <stdlib.h>

enum { RANGE_NAME_SIZE = 16 };

static ch_status make_image(const struct ch_nvpw_prefix *model, struct ch_sum *sum)
{
    CH_NVPW_PARAMS(ch_nvpw_copy, request, .prefix = model->prefix,
                   .prefix_size = model->prefix_size, .max_ranges = 1, .max_tree_nodes = 1,
                   .max_name_size = RANGE_NAME_SIZE, .model = model->image);
    CH_TRY(CH_NVPW(NVPW_CounterData_CalculateCounterDataImageCopySize, &request));
    sum->size = request.copy.size;
    sum->image = request.copy.image = calloc(1, sum->size);
    if (!sum->image)
        return ch_fail_memory();
    return CH_NVPW(NVPW_CounterData_InitializeCounterDataImageCopy, &request);
}

static ch_status copy_layout(const uint8_t *image, size_t image_size, struct ch_sum *sum)
{
    CH_NVPW_PARAMS(ch_nvpw_prefix, model, .image = image, .image_size = image_size);
    CH_TRY(CH_NVPW(NVPW_CounterData_ExtractCounterDataPrefix, &model));
    model.prefix = malloc(model.prefix_size + 1);
    if (!model.prefix)
        return ch_fail_memory();
    ch_status status = CH_NVPW(NVPW_CounterData_ExtractCounterDataPrefix, &model);
    if (status == CH_OK)
        status = make_image(&model, sum);
    free(model.prefix);
    return status;
}

static ch_status open_range(struct ch_sum *sum)
{
    CH_NVPW_PARAMS(ch_nvpw_create, made, .image = sum->image);
    CH_TRY(CH_NVPW(NVPW_CounterDataCombiner_Create, &made));
    sum->state = made.combiner;
    const char *name = "sum";
    CH_NVPW_PARAMS(ch_nvpw_range, range, .combiner = sum->state, .name_count = 1, .names = &name);
    return CH_NVPW(NVPW_CounterDataCombiner_CreateRange, &range);
}

static void destroy(struct ch_sum *sum)
{
    CH_NVPW_PARAMS(ch_nvpw_object, request, .object = sum->state);
    if (sum->state)
        ch_nvpw.NVPW_CounterDataCombiner_Destroy(&request);
    free(sum->image);
    *sum = (struct ch_sum){0};
}

static ch_status create(const uint8_t *model, size_t model_size, struct ch_sum *sum)
{
    *sum = (struct ch_sum){0};
    CH_TRY(ch_nvpw_load());
    ch_status status = copy_layout(model, model_size, sum);
    if (status == CH_OK)
        status = open_range(sum);
    if (status != CH_OK)
        destroy(sum);
    return status;
}

static ch_status check_range(const uint8_t *image, size_t range)
{
    CH_NVPW_PARAMS(ch_nvpw_range_count, held, .image = image);
    CH_TRY(CH_NVPW(NVPW_CounterData_GetNumRanges, &held));
    if (range >= held.count)
        return ch_fail(CH_EVENDOR, "the counter data has %zu ranges, so range %zu is missing",
                       held.count, range);
    return CH_OK;
}

static ch_status add(struct ch_sum *sum, const uint8_t *image, size_t image_size, size_t range)
{
    (void)image_size;
    CH_TRY(check_range(image, range));
    CH_NVPW_PARAMS(ch_nvpw_sum, term, .combiner = sum->state, .image = image, .range = range);
    return CH_NVPW(NVPW_CounterDataCombiner_SumIntoRange, &term);
}

static ch_status average(struct ch_sum *mean, const uint8_t *image, size_t range)
{
    CH_TRY(check_range(image, range));
    CH_NVPW_PARAMS(ch_nvpw_average, term, .combiner = mean->state, .into_weight = 1, .image = image,
                   .range = range, .weight = 1);
    term.head.size = offsetof(struct ch_nvpw_average, weight) + sizeof term.weight;
    return CH_NVPW(NVPW_CounterDataCombiner_AccumulateIntoRange, &term);
}

static ch_status copy(uint8_t *to, const uint8_t *image, size_t first, size_t count)
{
    CH_TRY(ch_nvpw_load());
    CH_NVPW_PARAMS(ch_nvpw_create, made, .image = to);
    CH_TRY(CH_NVPW(NVPW_CounterDataCombiner_Create, &made));
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < count; i++) {
        CH_NVPW_PARAMS(ch_nvpw_sum, range, .combiner = made.combiner, .into_range = i,
                       .image = image, .range = first + i);
        status = CH_NVPW(NVPW_CounterDataCombiner_CopyIntoRange, &range);
    }
    destroy(&(struct ch_sum){.state = made.combiner});
    return status;
}

struct ch_combiner ch_combiner = {create, add, average, destroy, copy};
