#include "counters/sampler.h"

#include <stdlib.h>

static ch_status clear_image(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_CounterDataImage_Initialize_Params, request,
                    .pPmSamplingObject = sampler->object, .counterDataSize = sampler->image_size,
                    .pCounterData = sampler->image);
    sampler->count = 0;
    return CH_CUPTI(cuptiPmSamplingCounterDataImageInitialize, &request);
}

static ch_status configure(struct ch_sampler *sampler, const struct ch_plan_part *part)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_SetConfig_Params, config, .pPmSamplingObject = sampler->object,
                    .configSize = part->config_size, .pConfig = part->config,
                    .hardwareBufferSize = sampler->shape.buffer_bytes,
                    .samplingInterval = sampler->shape.interval_ns,
                    .triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
    CH_TRY(CH_CUPTI(cuptiPmSamplingSetConfig, &config));
    CH_CUPTI_PARAMS(CUpti_PmSampling_GetCounterDataSize_Params, size,
                    .pPmSamplingObject = sampler->object, .pMetricNames = part->metrics,
                    .numMetrics = part->metric_count, .maxSamples = sampler->shape.capacity);
    CH_TRY(CH_CUPTI(cuptiPmSamplingGetCounterDataSize, &size));
    sampler->image_size = size.counterDataSize;
    sampler->image = calloc(1, sampler->image_size);
    return sampler->image ? clear_image(sampler) : ch_fail_memory();
}

ch_status ch_sampler_open(struct ch_sampler *sampler, int device, const struct ch_plan_part *part,
                          struct ch_sampler_shape shape)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Enable_Params, request, .deviceIndex = (size_t)device);
    CH_TRY(CH_CUPTI(cuptiPmSamplingEnable, &request));
    *sampler = (struct ch_sampler){.object = request.pPmSamplingObject, .shape = shape};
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
    free(sampler->image);
    *sampler = (struct ch_sampler){0};
}

ch_status ch_sampler_start(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Start_Params, request, .pPmSamplingObject = sampler->object);
    return CH_CUPTI(cuptiPmSamplingStart, &request);
}

ch_status ch_sampler_stop(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_Stop_Params, request, .pPmSamplingObject = sampler->object);
    return CH_CUPTI(cuptiPmSamplingStop, &request);
}

ch_status ch_sampler_decode(struct ch_sampler *sampler)
{
    if (sampler->count)
        CH_TRY(clear_image(sampler));
    CH_CUPTI_PARAMS(CUpti_PmSampling_DecodeData_Params, request,
                    .pPmSamplingObject = sampler->object, .pCounterDataImage = sampler->image,
                    .counterDataImageSize = sampler->image_size);
    CUptiResult result = CH_CUPTI_RAW(cuptiPmSamplingDecodeData, &request);
    if (request.overflow || result == CUPTI_ERROR_OUT_OF_MEMORY)
        return ch_fail(CH_ETIMEOUT, "the sampler's buffer overflowed");
    CH_TRY(ch_cupti_status(result, "cuptiPmSamplingDecodeData"));
    CH_CUPTI_PARAMS(CUpti_PmSampling_GetCounterDataInfo_Params, held,
                    .pCounterDataImage = sampler->image,
                    .counterDataImageSize = sampler->image_size);
    CH_TRY(CH_CUPTI(cuptiPmSamplingGetCounterDataInfo, &held));
    sampler->count = held.numCompletedSamples;
    sampler->has_more =
        request.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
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
