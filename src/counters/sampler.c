#include "counters/sampler.h"
#include "base/clock.h"
#include "base/vector.h"

enum { MOST_BYTES_A_SAMPLE = 24 << 10, /* in the GPU's buffer */ HEADROOM = 48 /* in the image */ };

#define OVERFLOW_TEXT "the sampler's buffer overflowed"

static ch_status clear_image(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_CounterDataImage_Initialize_Params, request,
                    .pPmSamplingObject = sampler->object, .counterDataSize = sampler->image_size,
                    .pCounterData = sampler->image);
    sampler->count = 0;
    return CH_CUPTI(cuptiPmSamplingCounterDataImageInitialize, &request);
}

static ch_status resize_image(struct ch_sampler *sampler, size_t capacity)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_GetCounterDataSize_Params, size,
                    .pPmSamplingObject = sampler->object, .pMetricNames = sampler->part->metrics,
                    .numMetrics = sampler->part->metric_count, .maxSamples = (uint32_t)capacity);
    CH_TRY(CH_CUPTI(cuptiPmSamplingGetCounterDataSize, &size));
    uint8_t *image = realloc(sampler->image, size.counterDataSize);
    if (!image)
        return ch_fail_memory();
    sampler->image = image;
    sampler->image_size = size.counterDataSize;
    sampler->capacity = capacity;
    return clear_image(sampler);
}

static ch_status configure(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_SetConfig_Params, config, .pPmSamplingObject = sampler->object,
                    .configSize = sampler->part->config_size, .pConfig = sampler->part->config,
                    .hardwareBufferSize = (size_t)CH_MOST_SAMPLES * MOST_BYTES_A_SAMPLE,
                    .samplingInterval = sampler->interval_ns,
                    .triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
    CH_TRY(CH_CUPTI(cuptiPmSamplingSetConfig, &config));
    return resize_image(sampler, (size_t)2 * HEADROOM);
}

ch_status ch_sampler_open(struct ch_sampler *sampler, int device, const struct ch_plan_part *part,
                          uint64_t interval_ns)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Enable_Params, request, .deviceIndex = (size_t)device);
    CH_TRY(CH_CUPTI(cuptiPmSamplingEnable, &request));
    *sampler = (struct ch_sampler){
        .object = request.pPmSamplingObject, .part = part, .interval_ns = interval_ns};
    ch_status status = configure(sampler);
    if (status != CH_OK)
        ch_sampler_close(sampler);
    return status;
}

void ch_sampler_close(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Disable_Params, request, .pPmSamplingObject = sampler->object);
    if (sampler->object)
        (void)CH_CUPTI_RAW(cuptiPmSamplingDisable, &request); /* the next to enable it will hear */
    free(sampler->image);
    *sampler = (struct ch_sampler){0};
}

ch_status ch_sampler_start(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Start_Params, request, .pPmSamplingObject = sampler->object);
    sampler->decoded_ns = ch_now_ns();
    sampler->stopped_ns = 0;
    return CH_CUPTI(cuptiPmSamplingStart, &request);
}

ch_status ch_sampler_stop(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Stop_Params, request, .pPmSamplingObject = sampler->object);
    CH_TRY(CH_CUPTI(cuptiPmSamplingStop, &request));
    sampler->stopped_ns = ch_now_ns();
    return CH_OK;
}

size_t ch_sampler_backlog(const struct ch_sampler *sampler)
{
    uint64_t until_ns = sampler->stopped_ns ? sampler->stopped_ns : ch_now_ns();
    return (until_ns - CH_MIN(until_ns, sampler->decoded_ns)) / sampler->interval_ns;
}

/* What does not fit into the image is lost, and more comes while it is made ready. But clearing it
 * takes time for its whole size, so it also shrinks. */
static ch_status make_room(struct ch_sampler *sampler)
{
    for (;;) {
        size_t backlog = ch_sampler_backlog(sampler), needed = backlog + backlog / 4 + HEADROOM;
        if (backlog > CH_MOST_SAMPLES)
            return ch_fail(CH_ETIMEOUT, OVERFLOW_TEXT);
        if (needed > sampler->capacity || needed < sampler->capacity / 8)
            CH_TRY(resize_image(sampler, needed + needed / 2));
        else if (sampler->count)
            CH_TRY(clear_image(sampler));
        else
            return CH_OK;
    }
}

ch_status ch_sampler_decode(struct ch_sampler *sampler)
{
    CH_TRY(make_room(sampler));
    sampler->decoded_ns = ch_now_ns();
    CH_CUPTI_PARAMS(CUpti_PmSampling_DecodeData_Params, request,
                    .pPmSamplingObject = sampler->object, .pCounterDataImage = sampler->image,
                    .counterDataImageSize = sampler->image_size);
    CUptiResult result = CH_CUPTI_RAW(cuptiPmSamplingDecodeData, &request);
    if (request.overflow || result == CUPTI_ERROR_OUT_OF_MEMORY ||
        request.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL)
        return ch_fail(CH_ETIMEOUT, OVERFLOW_TEXT);
    CH_TRY(ch_cupti_status(result, "cuptiPmSamplingDecodeData"));
    CH_CUPTI_PARAMS(CUpti_PmSampling_GetCounterDataInfo_Params, held,
                    .pCounterDataImage = sampler->image,
                    .counterDataImageSize = sampler->image_size);
    CH_TRY(CH_CUPTI(cuptiPmSamplingGetCounterDataInfo, &held));
    sampler->count = held.numCompletedSamples;
    if (!held.numCompletedSamples && held.numPopulatedSamples > HEADROOM / 4)
        return ch_fail(CH_ENOSUPPORT, "the sampler finishes no sample, as one of the units that "
                                      "are counted is off: leave out the events of links");
    return CH_OK;
}

ch_status ch_sampler_times(const struct ch_sampler *sampler, size_t index, uint64_t *start_ns,
                           uint64_t *end_ns)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, sample,
                    .pPmSamplingObject = sampler->object, .pCounterDataImage = sampler->image,
                    .counterDataImageSize = sampler->image_size, .sampleIndex = index);
    CH_TRY(CH_CUPTI(cuptiPmSamplingCounterDataGetSampleInfo, &sample));
    *start_ns = sample.startTimestamp;
    *end_ns = sample.endTimestamp;
    return CH_OK;
}
