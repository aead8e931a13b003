// The peer for single-pass sets: CUPTI's user range, with nothing around it.
#include "bench.h"
#include "gpu/driver.h"

#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#define PARAMS(type, name)                                                                         \
    type name = {};                                                                                \
    (name).structSize = type##_STRUCT_SIZE

static const char *metrics[] = {INSTRUCTIONS, DRAM_READ};
static CUpti_Profiler_Host_Object *host;
static CUpti_RangeProfiler_Object *profiler;
static std::vector<uint8_t> config, image;

static void plan()
{
    PARAMS(CUpti_Profiler_Initialize_Params, initialize);
    CUDA(cuptiProfilerInitialize(&initialize));
    PARAMS(CUpti_Device_GetChipName_Params, chip);
    CUDA(cuptiDeviceGetChipName(&chip));
    PARAMS(CUpti_Profiler_Host_Initialize_Params, open);
    open.pChipName = chip.pChipName;
    CUDA(cuptiProfilerHostInitialize(&open));
    host = open.pHostObject;
    CUpti_Profiler_Host_ConfigAddMetrics_Params add = {
        CUpti_Profiler_Host_ConfigAddMetrics_Params_STRUCT_SIZE, nullptr, host, metrics, 2};
    CUDA(cuptiProfilerHostConfigAddMetrics(&add));
    PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params, size);
    size.pHostObject = host;
    CUDA(cuptiProfilerHostGetConfigImageSize(&size));
    config.resize(size.configImageSize);
    CUpti_Profiler_Host_GetConfigImage_Params get = {
        CUpti_Profiler_Host_GetConfigImage_Params_STRUCT_SIZE, nullptr, host, config.size(),
        config.data()};
    CUDA(cuptiProfilerHostGetConfigImage(&get));
}

static void clear_image()
{
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params clear = {
        CUpti_RangeProfiler_CounterDataImage_Initialize_Params_STRUCT_SIZE, nullptr, profiler,
        image.size(), image.data()};
    CUDA(cuptiRangeProfilerCounterDataImageInitialize(&clear));
}

static void enable()
{
    PARAMS(CUpti_RangeProfiler_Enable_Params, enable);
    CUDA(DRIVER(cuCtxGetCurrent)(&enable.ctx));
    CUDA(cuptiRangeProfilerEnable(&enable));
    profiler = enable.pRangeProfilerObject;
    CUpti_RangeProfiler_GetCounterDataSize_Params size = {
        CUpti_RangeProfiler_GetCounterDataSize_Params_STRUCT_SIZE,
        nullptr,
        profiler,
        metrics,
        2,
        1,
        1,
        0};
    CUDA(cuptiRangeProfilerGetCounterDataSize(&size));
    image.resize(size.counterDataSize);
    clear_image();
    CUpti_RangeProfiler_SetConfig_Params set = {CUpti_RangeProfiler_SetConfig_Params_STRUCT_SIZE,
                                                nullptr,
                                                profiler,
                                                config.size(),
                                                config.data(),
                                                image.size(),
                                                image.data(),
                                                CUPTI_UserRange,
                                                CUPTI_UserReplay,
                                                1,
                                                1,
                                                1,
                                                0,
                                                1};
    CUDA(cuptiRangeProfilerSetConfig(&set));
}

#define CALL(name, ...)                                                                            \
    do {                                                                                           \
        PARAMS(CUpti_RangeProfiler_##name##_Params, params);                                       \
        params.pRangeProfilerObject = profiler;                                                    \
        __VA_ARGS__;                                                                               \
        CUDA(cuptiRangeProfiler##name(&params));                                                   \
    } while (0)

static void count(float *x, int launches)
{
    clear_image();
    CALL(Start, );
    CALL(PushRange, params.pRangeName = "all");
    launch_add_one(x, launches, elements);
    CALL(PopRange, );
    CALL(Stop, );
    CALL(DecodeData, );
    double values[2] = {};
    CUpti_Profiler_Host_EvaluateToGpuValues_Params evaluate = {
        CUpti_Profiler_Host_EvaluateToGpuValues_Params_STRUCT_SIZE,
        nullptr,
        host,
        image.data(),
        image.size(),
        0,
        metrics,
        2,
        values};
    CUDA(cuptiProfilerHostEvaluateToGpuValues(&evaluate));
    tap_require(values[0] > 0);
}

static void count_once()
{
    float *x = zeros(elements);
    plan();
    enable();
    count(x, 1);
    CALL(Disable, );
    PARAMS(CUpti_Profiler_DeInitialize_Params, end);
    CUDA(cuptiProfilerDeInitialize(&end));
}

// With an argument, it times launches after its session has ended.
int main(int argc, char **)
{
    tap_require_gpu();
    if (argc > 1)
        return time_launches_after("bare", count_once), EXIT_SUCCESS;
    float *x = zeros(elements);
    plan();
    enable();
    report("bare_thousand", median_milliseconds(15, [&] { count(x, 1000); }));
    report("bare_single", median_milliseconds(25, [&] { count(x, 1); }));
}
