#include "counters/sampler.h"
#include "base/clock.h"
#include "base/vector.h"
#include "counters/combiner.h"
#include "vendor/activity.h"

#include <string.h>

enum { BUFFER_BYTES = 96 << 20 }; /* a sample takes up to 24 KB of it */
enum { IMAGES = 2 };

/* A copy is quicker than CUPTI's own way, and needs nothing that another thread is using. All of
 * an image takes 15 ms, so once its samples are seen to lie in order, only those used are copied.
 */
void ch_sampler_clear(struct ch_sampler *sampler, struct ch_samples *samples)
{
    enum { MARGIN = 8 }; /* for the image's head */
    size_t size = samples->image_size, used = samples->count + samples->unfinished + MARGIN;
    size_t bytes = CH_MIN(size, (size / CH_IMAGE_SAMPLES + 1) * used);
    if (sampler->order == CH_ORDER_UNKNOWN && samples->count && bytes < size)
        sampler->order = memcmp(samples->image + bytes, sampler->empty_image + bytes, size - bytes)
                             ? CH_OUT_OF_ORDER
                             : CH_IN_ORDER;
    memcpy(samples->image, sampler->empty_image, sampler->order == CH_IN_ORDER ? bytes : size);
    samples->count = samples->unfinished = 0;
}

static ch_status make_images(struct ch_sampler *sampler, size_t size)
{
    sampler->samples = calloc(IMAGES, sizeof *sampler->samples);
    sampler->empty_image = size ? calloc(1, size) : NULL;
    if (!sampler->samples || !sampler->empty_image)
        return ch_fail_memory();
    CH_CUPTI_PARAMS(CUpti_PmSampling_CounterDataImage_Initialize_Params, request,
                    .pPmSamplingObject = sampler->object, .counterDataSize = size,
                    .pCounterData = sampler->empty_image);
    CH_TRY(CH_CUPTI(cuptiPmSamplingCounterDataImageInitialize, &request));
    for (struct ch_samples *one = sampler->samples; one < sampler->samples + IMAGES; one++) {
        one->interval_ns = sampler->interval_ns;
        one->image_size = size;
        one->image = malloc(size);
        if (!one->image)
            return ch_fail_memory();
        memcpy(one->image, sampler->empty_image, size);
    }
    return CH_OK;
}

static ch_status configure(struct ch_sampler *sampler, const struct ch_plan_part *part)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_SetConfig_Params, config, .pPmSamplingObject = sampler->object,
                    .configSize = part->config_size, .pConfig = part->config,
                    .hardwareBufferSize = BUFFER_BYTES, .samplingInterval = sampler->interval_ns,
                    .triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
    CH_TRY(CH_CUPTI(cuptiPmSamplingSetConfig, &config));
    CH_CUPTI_PARAMS(CUpti_PmSampling_GetCounterDataSize_Params, size,
                    .pPmSamplingObject = sampler->object, .pMetricNames = part->metrics,
                    .numMetrics = part->metric_count, .maxSamples = CH_IMAGE_SAMPLES);
    CH_TRY(CH_CUPTI(cuptiPmSamplingGetCounterDataSize, &size));
    return make_images(sampler, size.counterDataSize);
}

ch_status ch_sampler_open(struct ch_sampler *sampler, int device, const struct ch_plan_part *part,
                          uint64_t interval_ns)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Enable_Params, request, .deviceIndex = (size_t)device);
    CH_TRY(ch_activity_load());
    CH_TRY(CH_CUPTI(cuptiPmSamplingEnable, &request));
    *sampler = (struct ch_sampler){.object = request.pPmSamplingObject, .interval_ns = interval_ns};
    ch_status status = configure(sampler, part);
    if (status != CH_OK)
        ch_sampler_close(sampler);
    return status;
}

void ch_sampler_close(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Disable_Params, request, .pPmSamplingObject = sampler->object);
    if (sampler->object)
        (void)CH_CUPTI_RAW(cuptiPmSamplingDisable, &request); /* the next to enable it will hear */
    for (int i = 0; sampler->samples && i < IMAGES; i++)
        free(sampler->samples[i].image);
    free(sampler->samples);
    free(sampler->empty_image);
    *sampler = (struct ch_sampler){0};
}

static struct ch_samples *current(const struct ch_sampler *sampler)
{
    return &sampler->samples[sampler->turns % IMAGES];
}

ch_status ch_sampler_start(struct ch_sampler *sampler)
{
    if (current(sampler)->unfinished) /* at the last stop */
        ch_sampler_clear(sampler, current(sampler));
    CH_CUPTI_PARAMS(CUpti_PmSampling_Start_Params, request, .pPmSamplingObject = sampler->object);
    sampler->decoded_ns = ch_now_ns();
    return CH_CUPTI(cuptiPmSamplingStart, &request);
}

ch_status ch_sampler_stop(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Stop_Params, request, .pPmSamplingObject = sampler->object);
    return CH_CUPTI(cuptiPmSamplingStop, &request);
}

/* The thread may be put aside between two readings, so the tightest of a few tries is kept. */
static ch_status compare_clocks(struct ch_sampler *sampler)
{
    uint64_t least_ns = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t theirs = 0, before = ch_now_ns();
        CH_TRY(CH_ACTIVITY(cuptiGetTimestamp, &theirs));
        uint64_t taken_ns = ch_now_ns() - before;
        if (taken_ns < least_ns)
            sampler->clock_shift_ns = before + taken_ns / 2 - theirs;
        least_ns = CH_MIN(least_ns, taken_ns);
    }
    return CH_OK;
}

static ch_status decode_into(struct ch_sampler *sampler, struct ch_samples *samples,
                             size_t *complete)
{
    enum { MOST_UNFINISHED = 16 }; /* more, and no others, wait for a unit that is off */
    sampler->decoded_ns = ch_now_ns();
    CH_CUPTI_PARAMS(CUpti_PmSampling_DecodeData_Params, request,
                    .pPmSamplingObject = sampler->object, .pCounterDataImage = samples->image,
                    .counterDataImageSize = samples->image_size);
    CUptiResult result = CH_CUPTI_RAW(cuptiPmSamplingDecodeData, &request);
    if (request.overflow || result == CUPTI_ERROR_OUT_OF_MEMORY)
        return ch_fail(CH_ETIMEOUT, "the sampler's buffer overflowed");
    CH_TRY(ch_cupti_status(result, "cuptiPmSamplingDecodeData"));
    CH_CUPTI_PARAMS(CUpti_PmSampling_GetCounterDataInfo_Params, held,
                    .pCounterDataImage = samples->image,
                    .counterDataImageSize = samples->image_size);
    CH_TRY(CH_CUPTI(cuptiPmSamplingGetCounterDataInfo, &held));
    *complete = held.numCompletedSamples;
    size_t begun = CH_MIN(held.numPopulatedSamples, CH_IMAGE_SAMPLES);
    samples->unfinished = begun - CH_MIN(begun, *complete);
    if (!*complete && begun > MOST_UNFINISHED)
        samples->unfinished = 1;
    samples->count = begun - samples->unfinished;
    return CH_OK;
}

static ch_status read_times(struct ch_sampler *sampler, struct ch_samples *samples, size_t index)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, sample,
                    .pPmSamplingObject = sampler->object, .pCounterDataImage = samples->image,
                    .counterDataImageSize = samples->image_size, .sampleIndex = index);
    CH_TRY(CH_CUPTI(cuptiPmSamplingCounterDataGetSampleInfo, &sample));
    /* The clocks drift a little between two decodings, which must not part two samples. */
    uint64_t slack = sampler->interval_ns / 4;
    bool follows_last = sample.startTimestamp - sampler->last_end + slack < 2 * slack;
    samples->times[index].start_ns =
        follows_last ? sampler->last_end_ns : sample.startTimestamp + sampler->clock_shift_ns;
    sampler->last_end_ns = sample.endTimestamp + sampler->clock_shift_ns;
    samples->times[index].end_ns = sampler->last_end_ns;
    sampler->last_end = sample.endTimestamp;
    return CH_OK;
}

ch_status ch_sampler_decode(struct ch_sampler *sampler, struct ch_samples **samples)
{
    size_t complete;
    *samples = current(sampler);
    CH_TRY(compare_clocks(sampler));
    CH_TRY(decode_into(sampler, *samples, &complete));
    for (size_t i = 0; i < (*samples)->count; i++)
        CH_TRY(read_times(sampler, *samples, i));
    return CH_OK;
}

ch_status ch_sampler_turn(struct ch_sampler *sampler)
{
    const struct ch_samples *last = current(sampler);
    sampler->turns++;
    current(sampler)->unfinished = last->unfinished;
    return last->unfinished ? ch_combiner.copy(current(sampler)->image, last->image, last->count,
                                               last->unfinished)
                            : CH_OK;
}

ch_status ch_sampler_try(struct ch_sampler *sampler, bool *completes)
{
    enum { SAMPLES = 5 };
    size_t complete = 0;
    CH_TRY(ch_sampler_start(sampler));
    ch_sleep_ns(SAMPLES * sampler->interval_ns);
    CH_TRY(ch_sampler_stop(sampler));
    CH_TRY(decode_into(sampler, sampler->samples, &complete));
    ch_sampler_clear(sampler, sampler->samples);
    *completes = complete > 0;
    return CH_OK;
}
