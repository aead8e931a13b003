/* The fake's format of counter data: its sums and its values. */
#include "fake/driver/gpu.h"

#include "counters/combiner.h"
#include "events/metric.h"

#include <math.h>
#include <string.h>

#define MAGIC UINT64_C(0x61746164656b6166)

uint64_t fake_metric_bit(const char *metric)
{
    uint64_t hash = 0;
    for (; *metric; metric++)
        hash = hash * 31 + (unsigned char)*metric;
    return UINT64_C(1) << hash % 61;
}

void fake_init_counter_data(void *image, size_t bytes)
{
    struct fake_counter_data *data = memset(image, 0, bytes);
    data->magic = MAGIC;
    data->capacity = (bytes - sizeof *data) / sizeof *data->ranges;
}

struct fake_counter_data *fake_counter_data(const void *image)
{
    struct fake_counter_data *data = fake_pointer((uintptr_t)image);
    if (!data || data->magic != MAGIC)
        fake_fail("%s was given counter data that is not initialised", fake_current_function());
    return data;
}

static const struct fake_range *range_of(const void *image, size_t index)
{
    const struct fake_counter_data *data = fake_counter_data(image);
    if (index >= data->count)
        fake_fail("there is no range %zu among %zu", index, data->count);
    return &data->ranges[index];
}

static struct fake_range mean_of(const struct fake_range *range)
{
    struct fake_range mean = *range;
    if (range->averaged) {
        mean.kernels /= range->averaged;
        mean.work /= range->averaged;
        mean.tensor_work /= range->averaged;
    }
    return mean;
}

static double value_of(const char *metric, const struct fake_range *range)
{
    if (range->end_ns)
        return fake_sampled_value(metric, range);
    if (range->is_spoilt)
        return FAKE_SPOILT;
    if (strstr(metric, "aperture_")) /* whichever pass has run is taken to be theirs */
        return range->missing_metrics & fake_metric_bit(metric)
                   ? NAN
                   : (double)(strstr(metric, "peer") ? range->to_peer : range->to_host);
    if (range->missing_passes || range->missing_metrics & fake_metric_bit(metric) ||
        (range->lacks_tensor_passes && ch_metric_needs_tensor_work(metric)))
        return NAN;
    if (strstr(metric, "tensor"))
        return strstr(metric, "hfma2") ? 0 : (double)range->tensor_work;
    if (strstr(metric, "sm__ctas_launched"))
        return (double)range->kernels;
    if (strstr(metric, "gpu__time_duration"))
        return (double)(range->work + range->gaps * FAKE_GAP);
    if (strstr(metric, ".sum"))
        return (double)range->work;
    return (double)range->work / (double)range->kernels;
}

FAKE_CUPTI(cuptiProfilerHostEvaluateToGpuValues, FAKE_ANY_TIME,
           CUpti_Profiler_Host_EvaluateToGpuValues_Params)
{
    const struct fake_range mean = mean_of(range_of(p->pCounterDataImage, p->rangeIndex)),
                            *range = &mean;
    for (size_t i = 0; i < p->numMetrics; i++)
        p->pMetricValues[i] = value_of(p->ppMetricNames[i], range);
    return CUPTI_SUCCESS;
}

/* Allocates as the engine, which makes a sum that it forgets a leak. */
static ch_status create_sum(const uint8_t *model, size_t model_size, struct ch_sum *sum)
{
    (void)model_size;
    fake_counter_data(model);
    size_t bytes = sizeof(struct fake_counter_data) + sizeof(struct fake_range);
    *sum = (struct ch_sum){0};
    uint8_t *image = malloc(bytes);
    if (!image)
        return ch_fail_memory();
    fake_init_counter_data(image, bytes);
    fake_counter_data(image)->count = 1;
    *sum = (struct ch_sum){.image = image, .size = bytes};
    return CH_OK;
}

void fake_add_range(struct fake_range *total, const struct fake_range *range)
{
    total->kernels += range->kernels;
    total->work += range->work;
    total->gaps += range->gaps;
    total->tensor_work += range->tensor_work;
    total->missing_passes |= range->missing_passes;
    total->missing_metrics |= range->missing_metrics;
    total->is_spoilt |= range->is_spoilt;
    total->busy_ns += range->busy_ns;
    total->blocks += range->blocks;
    total->copied += range->copied;
    total->switches += range->switches;
}

static ch_status add_to_sum(struct ch_sum *sum, const uint8_t *image, size_t image_size,
                            size_t index)
{
    (void)image_size;
    if (fake_should_fail(FAKE_CUPTI_CALL, "NVPW_CounterDataCombiner_SumIntoRange"))
        return ch_fail(CH_EVENDOR, "the counter data combiner failed");
    const struct fake_range mean = mean_of(range_of(image, index)), *range = &mean;
    struct fake_range *total = fake_counter_data(sum->image)->ranges;
    fake_add_range(total, range);
    total->start_ns = total->end_ns ? total->start_ns : range->start_ns;
    total->end_ns = range->end_ns;
    return CH_OK;
}

static ch_status add_to_mean(struct ch_sum *mean, const uint8_t *image, size_t index)
{
    struct fake_range *total = fake_counter_data(mean->image)->ranges;
    uint64_t missing = total->averaged ? total->missing_passes : UINT64_MAX;
    CH_TRY(add_to_sum(mean, image, 0, index));
    total->missing_passes = missing & range_of(image, index)->missing_passes;
    total->averaged++;
    return CH_OK;
}

static void destroy_sum(struct ch_sum *sum)
{
    free(sum->image);
}

static ch_status copy_ranges(uint8_t *to, const uint8_t *image, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fake_counter_data(to)->ranges[i] = *range_of(image, first + i);
    return CH_OK;
}

void fake_install_counter_data(void)
{
    ch_cupti.cuptiProfilerHostEvaluateToGpuValues = fake_cuptiProfilerHostEvaluateToGpuValues;
    ch_combiner =
        (struct ch_combiner){create_sum, add_to_sum, add_to_mean, destroy_sum, copy_ranges};
}
