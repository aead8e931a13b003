#include "events/host.h"

#include <stdlib.h>

void ch_host_close(CUpti_Profiler_Host_Object *object)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_Deinitialize_Params, host, .pHostObject = object);
    if (object)
        (void)CH_CUPTI_RAW(cuptiProfilerHostDeinitialize, &host);
}

ch_status ch_host_open(const char *chip, CUpti_ProfilerType type, const char **metrics,
                       size_t count, CUpti_Profiler_Host_Object **object)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_Initialize_Params, host, .pChipName = chip,
                    .profilerType = type);
    CH_TRY(CH_CUPTI(cuptiProfilerHostInitialize, &host));
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_ConfigAddMetrics_Params, list,
                    .pHostObject = host.pHostObject, .ppMetricNames = metrics, .numMetrics = count);
    ch_status status = CH_CUPTI(cuptiProfilerHostConfigAddMetrics, &list);
    if (status == CH_OK)
        *object = host.pHostObject;
    else
        ch_host_close(host.pHostObject);
    return status;
}

ch_status ch_host_schedule(CUpti_Profiler_Host_Object *host, struct ch_plan_part *part)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params, size, .pHostObject = host);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetConfigImageSize, &size));
    if (!size.configImageSize)
        return ch_fail(CH_EVENDOR, "CUPTI made an empty configuration for these events");
    part->config_size = size.configImageSize;
    part->config = calloc(1, part->config_size);
    if (!part->config)
        return ch_fail_memory();
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetConfigImage_Params, image, .pHostObject = host,
                    .configImageSize = part->config_size, .pConfigImage = part->config);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetConfigImage, &image));
    return ch_host_count_passes(part);
}

ch_status ch_host_count_passes(struct ch_plan_part *part)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetNumOfPasses_Params, passes,
                    .configImageSize = part->config_size, .pConfigImage = part->config);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetNumOfPasses, &passes));
    part->passes = (unsigned)passes.numOfPasses;
    return CH_OK;
}

ch_status ch_host_evaluate(CUpti_Profiler_Host_Object *host, const struct ch_plan_part *part,
                           struct ch_image image, size_t range, double *values)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, request, .pHostObject = host,
                    .pCounterDataImage = image.bytes, .counterDataImageSize = image.size,
                    .rangeIndex = range, .ppMetricNames = part->metrics,
                    .numMetrics = part->metric_count);
    request.pMetricValues = values;
    return CH_CUPTI(cuptiProfilerHostEvaluateToGpuValues, &request);
}
