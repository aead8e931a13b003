/* CUPTI's PM sampler. Samples are made up when they are decoded, from a log of what has run. */
#include "fake/driver/gpu.h"

#include "base/clock.h"

#include <math.h>
#include <string.h>

enum { BYTES_A_SAMPLE = 16 << 10 };

struct CUpti_PmSampling_Object {
    struct fake_object object;
    size_t device;
    uint64_t interval_ns, room_ns;
    uint64_t next_ns, stopped_ns; /* the start of the next sample; 0 while it runs */
    uint64_t clock_shift;
    bool is_stale, has_overflowed;
    struct fake_range rest; /* of a torn sample */
    CH_VECTOR(struct fake_range) log;
};

typedef CUpti_PmSampling_Object sampler;

static sampler *samplers[FAKE_MAX_DEVICES];
static bool counts_link; /* which is off, so that no sample is complete */

bool fake_is_sampled(CUdevice device)
{
    return samplers[device];
}

static sampler *sampler_of(sampler *handle)
{
    return fake_checked(handle, FAKE_TYPE_SAMPLER);
}

void fake_sample(CUdevice device, struct fake_range happening)
{
    sampler *self = samplers[device];
    if (self && self->next_ns && !self->stopped_ns &&
        ch_vector_push(&self->log, happening) != CH_OK)
        fake_fail("out of host memory");
}

FAKE_CUPTI(cuptiPmSamplingEnable, FAKE_ANY_TIME, CUpti_PmSampling_Enable_Params)
{
    if (fake_machine.counters_forbidden)
        return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    if (fake_machine.lacks_sampler)
        return CUPTI_ERROR_NOT_SUPPORTED;
    if (fake_machine.counters_held || fake_counts_ranges((CUdevice)p->deviceIndex) ||
        fake_samples_pcs((CUdevice)p->deviceIndex))
        return CUPTI_ERROR_HARDWARE_BUSY;
    if (samplers[p->deviceIndex] || fake_check_strict_captures())
        return CUPTI_ERROR_INVALID_OPERATION;
    sampler *self = fake_create(FAKE_TYPE_SAMPLER, sizeof *self, NULL);
    self->device = p->deviceIndex;
    p->pPmSamplingObject = samplers[self->device] = self;
    fake_used.held_counters++;
    fake_used.samplers++;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPmSamplingDisable, FAKE_RELEASES, CUpti_PmSampling_Disable_Params)
{
    sampler *self = sampler_of(p->pPmSamplingObject);
    samplers[self->device] = NULL;
    fake_used.held_counters--;
    ch_vector_free(&self->log);
    fake_destroy(self);
    return CUPTI_SUCCESS;
}

/* A second one succeeds, and does nothing. */
FAKE_CUPTI(cuptiPmSamplingSetConfig, FAKE_ANY_TIME, CUpti_PmSampling_SetConfig_Params)
{
    sampler *self = sampler_of(p->pPmSamplingObject);
    if (!self->interval_ns) {
        self->interval_ns = p->samplingInterval;
        self->room_ns = p->hardwareBufferSize / BYTES_A_SAMPLE * p->samplingInterval;
    }
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPmSamplingGetCounterDataSize, FAKE_ANY_TIME,
           CUpti_PmSampling_GetCounterDataSize_Params)
{
    sampler_of(p->pPmSamplingObject);
    counts_link = false;
    for (size_t i = 0; i < p->numMetrics; i++)
        counts_link |= !strncmp(p->pMetricNames[i], "nvl", 3);
    p->counterDataSize =
        sizeof(struct fake_counter_data) + p->maxSamples * sizeof(struct fake_range);
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPmSamplingCounterDataImageInitialize, FAKE_ANY_TIME,
           CUpti_PmSampling_CounterDataImage_Initialize_Params)
{
    sampler_of(p->pPmSamplingObject);
    fake_init_counter_data(p->pCounterData, p->counterDataSize);
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPmSamplingStart, FAKE_ANY_TIME, CUpti_PmSampling_Start_Params)
{
    sampler *self = sampler_of(p->pPmSamplingObject);
    if (!self->interval_ns || self->has_overflowed || (self->next_ns && !self->stopped_ns))
        return CUPTI_ERROR_INVALID_OPERATION;
    self->next_ns = ch_now_ns();
    self->clock_shift = fake_clock_shift();
    self->stopped_ns = self->rest.end_ns = self->log.count = 0;
    self->is_stale = true;
    fake_used.running_samplers++;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPmSamplingStop, FAKE_ANY_TIME, CUpti_PmSampling_Stop_Params)
{
    sampler *self = sampler_of(p->pPmSamplingObject);
    if (!self->next_ns || self->stopped_ns)
        return CUPTI_ERROR_INVALID_OPERATION;
    self->stopped_ns = ch_now_ns();
    fake_used.running_samplers--;
    return CUPTI_SUCCESS;
}

/* Counts fall into the sample in which their work ends. */
static struct fake_range next_sample(sampler *self)
{
    struct fake_range sample = {.start_ns = self->next_ns,
                                .end_ns = self->next_ns + self->interval_ns,
                                .work = self->is_stale ? FAKE_SPOILT : 0};
    for (size_t i = self->log.count; i-- > 0;) {
        const struct fake_range *happening = &self->log.items[i];
        uint64_t from = CH_MAX(happening->start_ns, sample.start_ns);
        uint64_t to = CH_MIN(happening->end_ns, sample.end_ns);
        if (happening->kernels && from < to)
            sample.busy_ns += to - from;
        if (happening->end_ns > sample.end_ns)
            continue;
        fake_add_range(&sample, happening);
        ch_vector_remove(&self->log, i);
    }
    sample.switches = fake_machine.has_neighbour;
    self->next_ns = sample.end_ns;
    self->is_stale = false;
    return sample;
}

static void tear(sampler *self, struct fake_range *last)
{
    self->rest = *last;
    *last = (struct fake_range){.work = last->work / 2, .is_torn = true};
    self->rest.work -= last->work;
}

FAKE_CUPTI(cuptiPmSamplingDecodeData, FAKE_ANY_TIME, CUpti_PmSampling_DecodeData_Params)
{
    sampler *self = sampler_of(p->pPmSamplingObject);
    struct fake_counter_data *data = fake_counter_data(p->pCounterDataImage);
    uint64_t until_ns = self->stopped_ns ? self->stopped_ns : ch_now_ns();
    self->has_overflowed |= until_ns > self->next_ns + self->room_ns ||
                            atomic_exchange(&fake_machine.overflows_once, false);
    p->overflow = self->has_overflowed;
    if (p->overflow)
        return CUPTI_ERROR_OUT_OF_MEMORY;
    size_t first = data->count -= data->count && data->ranges[data->count - 1].is_torn;
    if (self->rest.end_ns) {
        self->rest.work += data->ranges[first].work;
        data->ranges[data->count++] = self->rest;
    }
    self->rest.end_ns = 0;
    while (data->count < data->capacity && self->next_ns + self->interval_ns <= until_ns)
        data->ranges[data->count++] = next_sample(self);
    while (self->next_ns + self->interval_ns <= until_ns)
        (void)next_sample(self); /* what does not fit is lost */
    if (fake_machine.tears_samples && data->count > first + 1)
        tear(self, &data->ranges[data->count - 1]);
    p->decodeStopReason = data->count == data->capacity
                              ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                              : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPmSamplingGetCounterDataInfo, FAKE_ANY_TIME,
           CUpti_PmSampling_GetCounterDataInfo_Params)
{
    const struct fake_counter_data *data = fake_counter_data(p->pCounterDataImage);
    p->numPopulatedSamples = data->count;
    for (size_t i = 0; i < data->count; i++)
        p->numCompletedSamples += !counts_link && !data->ranges[i].is_torn;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPmSamplingCounterDataGetSampleInfo, FAKE_ANY_TIME,
           CUpti_PmSampling_CounterData_GetSampleInfo_Params)
{
    const struct fake_range *sample =
        &fake_counter_data(p->pCounterDataImage)->ranges[p->sampleIndex];
    /* CUPTI's conversion of the GPU's clock may change a little from one call to the next. */
    uint64_t shift = sampler_of(p->pPmSamplingObject)->clock_shift + ch_now_ns() % 32;
    p->startTimestamp = sample->start_ns + shift;
    p->endTimestamp = sample->end_ns + shift;
    return CUPTI_SUCCESS;
}

double fake_sampled_value(const char *metric, const struct fake_range *sample)
{
    if (strstr(metric, "nvl"))
        return NAN;
    if (strstr(metric, "cycles_active") && strstr(metric, "_elapsed"))
        return 100.0 * (double)sample->busy_ns / (double)(sample->end_ns - sample->start_ns);
    if (strstr(metric, "cycles_elapsed."))
        return (double)(sample->end_ns - sample->start_ns);
    if (strstr(metric, "time_duration"))
        return (double)(sample->end_ns - sample->start_ns);
    if (strstr(metric, "ctas_completed"))
        return (double)sample->blocks;
    if (strstr(metric, "dispatch_count"))
        return (double)sample->kernels;
    if (strstr(metric, "ctxsw"))
        return (double)sample->switches;
    if (strstr(metric, "srcnode_hub"))
        return 100.0 * (double)sample->copied / (double)sample->work;
    return (double)sample->work;
}

void fake_install_sampler(void)
{
#define INSTALL(name) ch_cupti.cuptiPmSampling##name = fake_cuptiPmSampling##name
    INSTALL(Enable);
    INSTALL(Disable);
    INSTALL(SetConfig);
    INSTALL(GetCounterDataSize);
    INSTALL(CounterDataImageInitialize);
    INSTALL(Start);
    INSTALL(Stop);
    INSTALL(DecodeData);
    INSTALL(GetCounterDataInfo);
    INSTALL(CounterDataGetSampleInfo);
}
