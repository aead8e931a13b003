#include "counters/sampler.h"
#include "base/clock.h"
#include "base/vector.h"
#include "vendor/activity.h"

enum { BUFFER_BYTES = 96 << 20 }; /* a sample takes up to 24 KB of it */

static ch_status clear_image(struct ch_sampler *sampler)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_CounterDataImage_Initialize_Params, request,
                    .pPmSamplingObject = sampler->object, .counterDataSize = sampler->image_size,
                    .pCounterData = sampler->image);
    sampler->first = sampler->end = 0;
    return CH_CUPTI(cuptiPmSamplingCounterDataImageInitialize, &request);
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
    sampler->image_size = size.counterDataSize;
    sampler->image = calloc(1, sampler->image_size);
    return sampler->image ? clear_image(sampler) : ch_fail_memory();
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
    free(sampler->image);
    *sampler = (struct ch_sampler){0};
}

ch_status ch_sampler_start(struct ch_sampler *sampler)
{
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

/* Clearing takes time for the whole image, so samples are added to it until it is over half full.
 */
ch_status ch_sampler_decode(struct ch_sampler *sampler)
{
    size_t waiting = (ch_now_ns() - sampler->decoded_ns) / sampler->interval_ns;
    if (sampler->end && sampler->end + waiting > CH_IMAGE_SAMPLES * 5 / 8)
        CH_TRY(clear_image(sampler));
    CH_TRY(compare_clocks(sampler));
    sampler->decoded_ns = ch_now_ns();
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
    /* With a unit that is off, such as an unused NVLink, no sample is ever called complete. Its
     * metrics are NaNs, and the others are whole. */
    sampler->first = sampler->end;
    sampler->end = held.numPopulatedSamples;
    return CH_OK;
}

ch_status ch_sampler_times(struct ch_sampler *sampler, size_t index, uint64_t *start_ns,
                           uint64_t *end_ns)
{
    CH_CUPTI_PARAMS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, sample,
                    .pPmSamplingObject = sampler->object, .pCounterDataImage = sampler->image,
                    .counterDataImageSize = sampler->image_size, .sampleIndex = index);
    CH_TRY(CH_CUPTI(cuptiPmSamplingCounterDataGetSampleInfo, &sample));
    /* The shift changes a little with each decoding, which must not tear two samples apart. */
    *start_ns = sample.startTimestamp == sampler->last_end
                    ? sampler->last_end_ns
                    : sample.startTimestamp + sampler->clock_shift_ns;
    *end_ns = sampler->last_end_ns = sample.endTimestamp + sampler->clock_shift_ns;
    sampler->last_end = sample.endTimestamp;
    return CH_OK;
}
