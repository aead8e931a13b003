/* CUPTI's PC sampler. It takes one sample of every kernel that runs, whoever launched it, unless
 * that kernel first ran under counters. */
#include "fake/driver/gpu.h"

#include "vendor/pc_sampling.h"

#include <string.h>

static const char *const counters[] = {"smsp__pcsamp_sample_count",
                                       "smsp__pcsamp_warps_issue_stalled_wait",
                                       "smsp__pcsamp_warps_issue_stalled_wait_not_issued"};

static struct sampler {
    CUcontext context; /* NULL while it is disabled */
    bool is_started;
    CH_VECTOR(const char *) samples;
} samplers[FAKE_MAX_DEVICES];

static struct sampler *sampler_of(CUcontext context)
{
    struct sampler *sampler =
        &samplers[((CUcontext)fake_checked(context, FAKE_TYPE_CONTEXT))->device];
    if (sampler->context != context)
        fake_fail("the context has no PC sampler");
    return sampler;
}

bool fake_samples_pcs(CUdevice device)
{
    return samplers[device].context;
}

void fake_sample_pc(CUfunction function)
{
    struct sampler *sampler = &samplers[function->object.context->device];
    function->is_unsampled |= !function->has_run && fake_is_counting(function->object.context);
    function->is_unsampled |= fake_machine.names_no_pcs;
    function->has_run = true;
    if (!function->is_unsampled && sampler->is_started &&
        sampler->context == function->object.context &&
        ch_vector_push(&sampler->samples, function->kernel->name) != CH_OK)
        fake_fail("out of host memory");
}

FAKE_CUPTI(cuptiPCSamplingEnable, FAKE_ANY_TIME, CUpti_PCSamplingEnableParams)
{
    if (fake_machine.counters_forbidden)
        return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    if (samplers[p->ctx->device].context || fake_check_strict_captures())
        return CUPTI_ERROR_INVALID_OPERATION;
    samplers[p->ctx->device].context = p->ctx;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPCSamplingDisable, FAKE_ANY_TIME, CUpti_PCSamplingDisableParams)
{
    struct sampler *sampler = sampler_of(p->ctx);
    ch_vector_free(&sampler->samples);
    *sampler = (struct sampler){0};
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPCSamplingGetNumStallReasons, FAKE_ANY_TIME,
           CUpti_PCSamplingGetNumStallReasonsParams)
{
    *p->numStallReasons = CH_COUNT_OF(counters);
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPCSamplingGetStallReasons, FAKE_ANY_TIME, CUpti_PCSamplingGetStallReasonsParams)
{
    for (uint32_t i = 0; i < CH_COUNT_OF(counters); i++) {
        p->stallReasonIndex[i] = i;
        strcpy(p->stallReasons[i], counters[i]);
    }
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPCSamplingSetConfigurationAttribute, FAKE_ANY_TIME,
           CUpti_PCSamplingConfigurationInfoParams)
{
    return sampler_of(p->ctx)->is_started ? CUPTI_ERROR_INVALID_OPERATION : CUPTI_SUCCESS;
}

static CUptiResult switch_to(CUcontext context, bool is_started)
{
    struct sampler *sampler = sampler_of(context);
    if (sampler->is_started == is_started || fake_check_strict_captures() ||
        fake_finish_context(context))
        return CUPTI_ERROR_INVALID_OPERATION;
    sampler->is_started = is_started;
    return CUPTI_SUCCESS;
}

FAKE_CUPTI(cuptiPCSamplingStart, FAKE_ANY_TIME, CUpti_PCSamplingStartParams)
{
    return fake_counts_ranges(p->ctx->device) || fake_is_sampled(p->ctx->device)
               ? CUPTI_ERROR_HARDWARE_BUSY
               : switch_to(p->ctx, true);
}

FAKE_CUPTI(cuptiPCSamplingStop, FAKE_ANY_TIME, CUpti_PCSamplingStopParams)
{
    return switch_to(p->ctx, false);
}

/* It hands over one PC at a time. */
FAKE_CUPTI(cuptiPCSamplingGetData, FAKE_ANY_TIME, CUpti_PCSamplingGetDataParams)
{
    struct sampler *sampler = sampler_of(p->ctx);
    CUpti_PCSamplingData *data = p->pcSamplingData;
    data->totalNumPcs = sampler->samples.count > 0;
    if (!data->totalNumPcs)
        return CUPTI_SUCCESS;
    data->pPcData->functionName = (char *)sampler->samples.items[--sampler->samples.count];
    data->remainingNumPcs = sampler->samples.count;
    data->droppedSamples = fake_machine.pc_samples_dropped;
    data->hardwareBufferFull = fake_machine.pc_buffer_is_full;
    data->pPcData->stallReasonCount = CH_COUNT_OF(counters);
    for (uint32_t i = 0; i < CH_COUNT_OF(counters); i++)
        data->pPcData->stallReason[i] = (CUpti_PCSamplingStallReason){i, 1};
    return data->hardwareBufferFull ? CUPTI_ERROR_OUT_OF_MEMORY : CUPTI_SUCCESS;
}

void fake_install_pc_sampler(void)
{
    if (ch_pc_sampling_load() != CH_OK)
        fake_fail("%s", ch_error_text());
#define FAKE(name) ch_pc_sampling.name = fake_##name
    FAKE(cuptiPCSamplingEnable);
    FAKE(cuptiPCSamplingDisable);
    FAKE(cuptiPCSamplingGetNumStallReasons);
    FAKE(cuptiPCSamplingGetStallReasons);
    FAKE(cuptiPCSamplingSetConfigurationAttribute);
    FAKE(cuptiPCSamplingStart);
    FAKE(cuptiPCSamplingStop);
    FAKE(cuptiPCSamplingGetData);
#undef FAKE
}
