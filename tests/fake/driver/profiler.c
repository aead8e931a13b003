/* CUPTI's range profiler. The number of passes comes from the real configuration image. */
#include "fake/driver/gpu.h"

#include "events/metric.h"

#include <stdio.h>
#include <string.h>

enum { MAX_NAMES = 4096, NAME_BYTES = 32 };

struct pass {
    CH_VECTOR(struct fake_range) ranges;
    size_t dropped;
};

struct CUpti_RangeProfiler_Object {
    struct fake_object object;
    CUpti_RangeProfiler_SetConfig_Params config;
    uint64_t config_hash, missing_metrics;
    size_t pass_count, pass;
    uint64_t passes_run; /* that are in `first` */
    bool is_started, saw_graph, has_outer_range, lacks_tensor_passes;
    size_t open_range; /* counting from 1, or 0 */
    char names[MAX_NAMES][NAME_BYTES];
    struct pass current, first, undecoded;
};

typedef CUpti_RangeProfiler_Object profiler;

static bool is_initialized;
static profiler *holders[FAKE_MAX_DEVICES];
static __typeof__(cuptiProfilerHostGetNumOfPasses) *real_pass_count;
static __typeof__(cuptiProfilerHostConfigAddMetrics) *real_add_metrics;
static __typeof__(cuptiProfilerHostGetConfigImage) *real_get_config;

/* The hashes of configurations that only probe for tensor work. */
static uint64_t probing_configs[16];
static atomic_size_t probing_count;
static _Thread_local bool only_probes;

bool fake_profiler_is_initialized(void)
{
    return is_initialized;
}

bool fake_counts_ranges(CUdevice device)
{
    return holders[device];
}

bool fake_is_counting(CUcontext context)
{
    return context->profiler && context->profiler->is_started;
}

static profiler *profiler_of(profiler *handle)
{
    return fake_checked(handle, FAKE_TYPE_PROFILER);
}

static void clear(struct pass *pass)
{
    ch_vector_free(&pass->ranges);
    pass->dropped = 0;
}

/* Its number, or 0 if there is no room for it. */
static size_t add_range(profiler *self, struct pass *pass, struct fake_range range)
{
    if (pass->ranges.count >= self->config.maxRangesPerPass) {
        pass->dropped++;
        return 0;
    }
    if (ch_vector_push(&pass->ranges, range) != CH_OK)
        fake_fail("out of host memory");
    return pass->ranges.count;
}

static bool is_running(const profiler *self, CUpti_ProfilerRange mode)
{
    return self && self->is_started && self->config.range == mode;
}

size_t fake_next_auto_range(CUcontext context)
{
    profiler *self = context->profiler;
    bool needs_outer_range = ch_cupti_cuda_version(ch_cupti_version()) < 13000;
    return is_running(self, CUPTI_AutoRange) && (self->has_outer_range || !needs_outer_range)
               ? add_range(self, &self->current, (struct fake_range){0})
               : 0;
}

void fake_note_graph_launch(CUcontext context)
{
    if (is_running(context->profiler, CUPTI_AutoRange))
        context->profiler->saw_graph = true;
}

static bool uses_tensors;

void fake_use_tensor_cores(void)
{
    uses_tensors = true;
}

/* A user range counts whatever runs while it is open, whenever that was launched. */
void fake_count(CUcontext context, size_t auto_range, int64_t work)
{
    profiler *self = context->profiler;
    int64_t tensor_work = uses_tensors ? work : 0;
    uses_tensors = false;
    if (!self || !self->is_started)
        return;
    size_t number = self->config.range == CUPTI_AutoRange ? auto_range : self->open_range;
    if (!number || number > self->current.ranges.count)
        return;
    struct fake_range *range = &self->current.ranges.items[number - 1];
    range->kernels++;
    range->work += work;
    range->tensor_work += tensor_work;
    range->gaps += self->config.range == CUPTI_UserRange;
}

void fake_count_traffic(CUcontext context, bool to_peer)
{
    profiler *self = context->profiler;
    if (!is_running(self, CUPTI_UserRange) || !self->open_range ||
        self->open_range > self->current.ranges.count)
        return;
    struct fake_range *range = &self->current.ranges.items[self->open_range - 1];
    ++*(to_peer ? &range->to_peer : &range->to_host);
}

static CUptiResult finish_work(const profiler *self)
{
    return fake_check_strict_captures() || fake_finish_context(self->object.context)
               ? CUPTI_ERROR_UNKNOWN
               : CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiProfilerInitialize, FAKE_ANY_TIME, CUpti_Profiler_Initialize_Params)
{
    is_initialized = true;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiProfilerDeviceSupported, FAKE_ANY_TIME, CUpti_Profiler_DeviceSupported_Params)
{
    if (!is_initialized)
        return CUPTI_ERROR_NOT_INITIALIZED;
    p->isSupported = p->architecture = p->sli = p->vGpu = p->confidentialCompute = p->cmp = p->wsl =
        CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiDeviceGetChipName, FAKE_ANY_TIME, CUpti_Device_GetChipName_Params)
{
    p->pChipName = "GH100";
    return p->deviceIndex < (size_t)fake_machine.devices ? CUPTI_SUCCESS
                                                         : CUPTI_ERROR_INVALID_PARAMETER;
}

FAKE_CUPTI(cuptiRangeProfilerEnable, FAKE_ANY_TIME, CUpti_RangeProfiler_Enable_Params)
{
    if (!is_initialized)
        return CUPTI_ERROR_NOT_INITIALIZED;
    if (fake_machine.counters_forbidden)
        return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    CUcontext context = fake_checked(p->ctx, FAKE_TYPE_CONTEXT);
    if (context->profiler || context->fault || fake_check_strict_captures())
        return CUPTI_ERROR_INVALID_OPERATION;
    if (!fake_charge_device(context->device, (ptrdiff_t)fake_machine.session_bytes))
        return CUPTI_ERROR_OUT_OF_MEMORY;
    context->profiler = fake_create(FAKE_TYPE_PROFILER, sizeof(profiler), context);
    p->pRangeProfilerObject = context->profiler;
    fake_used.sessions++;
    return CUPTI_SUCCESS;
}

void fake_end_profiler_of(CUcontext context)
{
    profiler *self = context->profiler;
    if (!self)
        return;
    if (holders[context->device] == self) {
        holders[context->device] = NULL;
        fake_used.held_counters--;
    }
    clear(&self->current);
    clear(&self->first);
    clear(&self->undecoded);
    fake_charge_device(context->device, -(ptrdiff_t)fake_machine.session_bytes);
    context->profiler = NULL;
    fake_destroy(self);
}

FAKE_CUPTI(cuptiRangeProfilerDisable, FAKE_RELEASES, CUpti_RangeProfiler_Disable_Params)
{
    fake_end_profiler_of(profiler_of(p->pRangeProfilerObject)->object.context);
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiRangeProfilerGetCounterDataSize, FAKE_ANY_TIME,
           CUpti_RangeProfiler_GetCounterDataSize_Params)
{
    profiler *self = profiler_of(p->pRangeProfilerObject);
    self->missing_metrics = UINT64_MAX;
    for (size_t i = 0; i < p->numMetrics; i++)
        self->missing_metrics &= ~fake_metric_bit(p->pMetricNames[i]);
    p->counterDataSize =
        sizeof(struct fake_counter_data) + p->maxNumOfRanges * sizeof(struct fake_range);
    return p->numMetrics && p->maxNumOfRanges ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

FAKE_CUPTI(cuptiRangeProfilerCounterDataImageInitialize, FAKE_ANY_TIME,
           CUpti_RangeProfiler_CounterDataImage_Initialize_Params)
{
    profiler_of(p->pRangeProfilerObject);
    fake_init_counter_data(p->pCounterData, p->counterDataSize);
    return CUPTI_SUCCESS;
}

static uint64_t hash_image(uint64_t hash, const uint8_t *image, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = hash * 31 + image[i];
    return hash;
}

static uint64_t hash_config(const CUpti_RangeProfiler_SetConfig_Params *config)
{
    uint64_t hash = config->counterDataImageSize * 31 + config->maxRangesPerPass;
    return hash_image(hash * 31 + config->range, config->pConfig, config->configSize);
}

static CUptiResult add_metrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *p)
{
    bool probes = false, counts = false;
    for (size_t i = 0; i < p->numMetrics; i++) {
        probes |= strstr(p->ppMetricNames[i], "hfma2") != NULL;
        counts |= ch_metric_needs_tensor_work(p->ppMetricNames[i]);
    }
    only_probes = probes && !counts;
    return real_add_metrics(p);
}

static CUptiResult get_config(CUpti_Profiler_Host_GetConfigImage_Params *p)
{
    FAKE_TRY(real_get_config(p));
    if (only_probes)
        probing_configs[probing_count++ % CH_COUNT_OF(probing_configs)] =
            hash_image(1, p->pConfigImage, p->configImageSize);
    return CUPTI_SUCCESS;
}

static bool is_probing(const CUpti_RangeProfiler_SetConfig_Params *config)
{
    uint64_t hash = hash_image(1, config->pConfig, config->configSize);
    for (size_t i = 0; i < CH_COUNT_OF(probing_configs); i++)
        if (probing_configs[i] == hash)
            return true;
    return false;
}

static size_t count_passes(const CUpti_RangeProfiler_SetConfig_Params *config)
{
    uint8_t *image = memcpy(fake_zeroed(config->configSize), config->pConfig, config->configSize);
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetNumOfPasses_Params, passes,
                    .configImageSize = config->configSize, .pConfigImage = image);
    if (real_pass_count(&passes))
        fake_fail("the configuration image is not CUPTI's");
    free(image);
    return passes.numOfPasses;
}

FAKE_CUPTI(cuptiRangeProfilerSetConfig, FAKE_ANY_TIME, CUpti_RangeProfiler_SetConfig_Params)
{
    profiler *self = profiler_of(p->pRangeProfilerObject);
    uint64_t hash = hash_config(p);
    if (self->is_started || (self->pass_count && hash != self->config_hash))
        return CUPTI_ERROR_INVALID_OPERATION;
    if (p->replayMode != CUPTI_UserReplay)
        return CUPTI_ERROR_NOT_SUPPORTED;
    self->config = *p;
    self->config_hash = hash;
    self->pass_count = count_passes(p);
    self->lacks_tensor_passes = is_probing(p);
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiRangeProfilerStart, FAKE_ANY_TIME, CUpti_RangeProfiler_Start_Params)
{
    profiler *self = profiler_of(p->pRangeProfilerObject);
    profiler **holder = &holders[self->object.context->device];
    if (!self->pass_count || self->is_started || fake_check_strict_captures())
        return CUPTI_ERROR_INVALID_OPERATION;
    if (fake_machine.counters_held || fake_samples_pcs(self->object.context->device) ||
        fake_is_sampled(self->object.context->device) || (*holder && *holder != self))
        return CUPTI_ERROR_HARDWARE_BUSY;
    fake_used.held_counters += !*holder;
    *holder = self;
    self->is_started = true;
    return CUPTI_SUCCESS;
}

static void compare_with_first(profiler *self)
{
    for (size_t i = 0; i < self->first.ranges.count; i++) {
        struct fake_range *first = &self->first.ranges.items[i];
        if (self->current.ranges.count != self->first.ranges.count ||
            self->current.ranges.items[i].work != first->work ||
            self->current.ranges.items[i].kernels != first->kernels)
            first->is_spoilt = true;
    }
}

/* The passes since the last decoding become one set of ranges, which lack any other passes. */
static void merge_passes(profiler *self)
{
    uint64_t all = self->pass_count < 64 ? (UINT64_C(1) << self->pass_count) - 1 : UINT64_MAX;
    for (size_t i = 0; i < self->first.ranges.count; i++) {
        struct fake_range range = self->first.ranges.items[i];
        range.missing_passes = all & ~self->passes_run;
        range.missing_metrics = self->missing_metrics;
        range.lacks_tensor_passes = self->lacks_tensor_passes;
        add_range(self, &self->undecoded, range);
    }
    self->undecoded.dropped += self->first.dropped;
    self->passes_run = 0;
    clear(&self->first);
}

static void end_pass(profiler *self)
{
    bool is_empty = !self->current.ranges.count;
    fake_used.passes += !is_empty;
    if (!self->passes_run) {
        self->first = self->current;
        self->current = (struct pass){0};
    } else {
        compare_with_first(self);
        clear(&self->current);
    }
    self->passes_run |= (uint64_t)!is_empty << self->pass % 64;
    self->pass = (self->pass + 1) % self->pass_count;
    if (!self->pass)
        merge_passes(self);
}

FAKE_CUPTI(cuptiRangeProfilerStop, FAKE_ANY_TIME, CUpti_RangeProfiler_Stop_Params)
{
    profiler *self = profiler_of(p->pRangeProfilerObject);
    if (!self->is_started || self->open_range)
        return CUPTI_ERROR_INVALID_OPERATION;
    FAKE_TRY(finish_work(self));
    if (self->saw_graph)
        return CUPTI_ERROR_UNKNOWN;
    self->is_started = false;
    end_pass(self);
    p->passIndex = self->pass;
    p->targetNestingLevel = 1;
    p->isAllPassSubmitted = self->pass == 0 && fake_machine.mishap != FAKE_WANTS_ANOTHER_PASS;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiRangeProfilerPushRange, FAKE_ANY_TIME, CUpti_RangeProfiler_PushRange_Params)
{
    profiler *self = profiler_of(p->pRangeProfilerObject);
    if (is_running(self, CUPTI_AutoRange) && !self->has_outer_range) {
        self->has_outer_range = true;
        return CUPTI_SUCCESS;
    }
    if (!is_running(self, CUPTI_UserRange) || self->open_range)
        return CUPTI_ERROR_INVALID_OPERATION;
    size_t count = self->current.ranges.count, index = 0;
    while (index < count && strcmp(self->names[index], p->pRangeName) != 0)
        index++;
    if (index == MAX_NAMES)
        fake_fail("more than %d named ranges", MAX_NAMES);
    if (index == count && add_range(self, &self->current, (struct fake_range){0}))
        snprintf(self->names[index], NAME_BYTES, "%s", p->pRangeName);
    self->open_range = index + 1;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiRangeProfilerPopRange, FAKE_ANY_TIME, CUpti_RangeProfiler_PopRange_Params)
{
    profiler *self = profiler_of(p->pRangeProfilerObject);
    if (!self->open_range && !self->has_outer_range)
        return CUPTI_ERROR_INVALID_OPERATION;
    self->has_outer_range = false;
    CUptiResult result = finish_work(self);
    self->open_range = 0;
    return result;
}

/* Ranges are added to those that the image holds already. */
FAKE_CUPTI(cuptiRangeProfilerDecodeData, FAKE_ANY_TIME, CUpti_RangeProfiler_DecodeData_Params)
{
    profiler *self = profiler_of(p->pRangeProfilerObject);
    if (!self->pass_count)
        return CUPTI_ERROR_INVALID_OPERATION;
    struct fake_counter_data *data = fake_counter_data(self->config.pCounterDataImage);
    merge_passes(self);
    p->numOfRangeDropped = self->undecoded.dropped + (fake_machine.mishap == FAKE_DROPS_A_RANGE);
    for (size_t i = fake_machine.mishap == FAKE_LOSES_A_RANGE; i < self->undecoded.ranges.count;
         i++)
        if (data->count < data->capacity)
            data->ranges[data->count++] = self->undecoded.ranges.items[i];
        else
            p->numOfRangeDropped++;
    clear(&self->undecoded);
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiRangeProfilerGetCounterDataInfo, FAKE_ANY_TIME,
           CUpti_RangeProfiler_GetCounterDataInfo_Params)
{
    p->numTotalRanges = fake_counter_data(p->pCounterDataImage)->count;
    return CUPTI_SUCCESS;
}

void fake_install_profiler(void)
{
    real_pass_count = ch_cupti.cuptiProfilerHostGetNumOfPasses;
    real_add_metrics = ch_cupti.cuptiProfilerHostConfigAddMetrics;
    real_get_config = ch_cupti.cuptiProfilerHostGetConfigImage;
    ch_cupti.cuptiProfilerHostConfigAddMetrics = add_metrics;
    ch_cupti.cuptiProfilerHostGetConfigImage = get_config;
#define INSTALL(name) ch_cupti.name = fake_##name
    INSTALL(cuptiProfilerInitialize);
    INSTALL(cuptiProfilerDeviceSupported);
    INSTALL(cuptiDeviceGetChipName);
    INSTALL(cuptiRangeProfilerEnable);
    INSTALL(cuptiRangeProfilerDisable);
    INSTALL(cuptiRangeProfilerGetCounterDataSize);
    INSTALL(cuptiRangeProfilerCounterDataImageInitialize);
    INSTALL(cuptiRangeProfilerSetConfig);
    INSTALL(cuptiRangeProfilerStart);
    INSTALL(cuptiRangeProfilerStop);
    INSTALL(cuptiRangeProfilerPushRange);
    INSTALL(cuptiRangeProfilerPopRange);
    INSTALL(cuptiRangeProfilerDecodeData);
    INSTALL(cuptiRangeProfilerGetCounterDataInfo);
}
