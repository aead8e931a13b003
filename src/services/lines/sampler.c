#include "services/lines/sampler.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/vector.h"
#include "record/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define STALL_PREFIX "smsp__pcsamp_warps_issue_stalled_"
#define NOT_ISSUED "_not_issued"

enum { MOST_COUNTERS = 4 * CH_MOST_STALLS, PCS_A_BATCH = 2048 };
enum { IS_NO_STALL = -1, IS_NOT_ISSUED = -2 };

struct batch {
    CUpti_PCSamplingData data;
    CUpti_PCSamplingPCData pcs[PCS_A_BATCH];
    CUpti_PCSamplingStallReason *counts;
};

struct ch_pc_sampler {
    CUcontext context;
    int device;
    size_t counter_count;
    uint32_t counters[MOST_COUNTERS]; /* CUPTI's numbers for them */
    int meanings[MOST_COUNTERS];      /* by that number: a stall's id, or one of the above */
    struct batch cuptis, ours; /* its threads fill the first, and hand it over in the second */
};

static char stall_names[CH_MOST_STALLS][CUPTI_STALL_REASON_STRING_SIZE];

/* Devices may number their counters differently, so an id goes by the name. */
static int meaning_of(const char *counter)
{
    if (strncmp(counter, STALL_PREFIX, strlen(STALL_PREFIX)) != 0)
        return IS_NO_STALL;
    const char *name = counter + strlen(STALL_PREFIX);
    if (strstr(name, NOT_ISSUED))
        return IS_NOT_ISSUED;
    for (int id = 0; id < CH_MOST_STALLS; id++) {
        if (!*stall_names[id])
            snprintf(stall_names[id], sizeof stall_names[id], "%s", name);
        if (!strcmp(stall_names[id], name)) {
            struct ch_record_stall stall = {.id = (uint32_t)id, .name = ch_store_string(name)};
            ch_store_write(&stall);
            return id;
        }
    }
    return IS_NO_STALL;
}

static ch_status list_counters(struct ch_pc_sampler *sampler)
{
    static char texts[MOST_COUNTERS][CUPTI_STALL_REASON_STRING_SIZE];
    char *names[MOST_COUNTERS];
    CH_PC_PARAMS(CUpti_PCSamplingGetNumStallReasonsParams, count, .ctx = sampler->context,
                 .numStallReasons = &sampler->counter_count);
    CH_TRY(CH_PC_SAMPLING(cuptiPCSamplingGetNumStallReasons, &count));
    if (!sampler->counter_count || sampler->counter_count > MOST_COUNTERS)
        return ch_fail(CH_ENOSUPPORT,
                       "CUPTI has %zu stall reasons for this GPU, so cannot sample it: "
                       "the driver may be older than CUPTI",
                       sampler->counter_count);
    for (size_t i = 0; i < MOST_COUNTERS; i++) {
        names[i] = texts[i];
        sampler->meanings[i] = IS_NO_STALL;
    }
    CH_PC_PARAMS(CUpti_PCSamplingGetStallReasonsParams, list, .ctx = sampler->context,
                 .numStallReasons = sampler->counter_count, .stallReasonIndex = sampler->counters,
                 .stallReasons = names);
    CH_TRY(CH_PC_SAMPLING(cuptiPCSamplingGetStallReasons, &list));
    for (size_t i = 0; i < sampler->counter_count; i++) {
        if (sampler->counters[i] >= MOST_COUNTERS)
            return ch_fail(CH_ENOSUPPORT, "CUPTI has a stall reason with too great a number");
        sampler->meanings[sampler->counters[i]] = meaning_of(names[i]);
    }
    return CH_OK;
}

static ch_status make_batch(struct batch *batch, size_t counters)
{
    batch->counts = calloc(PCS_A_BATCH * counters, sizeof *batch->counts);
    if (!batch->counts)
        return ch_fail_memory();
    batch->data = (CUpti_PCSamplingData){
        .size = sizeof batch->data, .collectNumPcs = PCS_A_BATCH, .pPcData = batch->pcs};
    for (size_t i = 0; i < PCS_A_BATCH; i++)
        batch->pcs[i] = (CUpti_PCSamplingPCData){.size = sizeof *batch->pcs,
                                                 .stallReason = batch->counts + i * counters};
    return CH_OK;
}

void ch_pc_sampler_record(int device, uint64_t dropped, bool is_loss)
{
    struct ch_record_pc_sampler facts = {.dropped = dropped,
                                         .period = UINT64_C(1)
                                                   << ch_setting_number(CH_SETTING_LINES_PERIOD),
                                         .device = device,
                                         .losses = is_loss};
    ch_store_write(&facts);
}

/* A sample takes about 8 bytes there, so this holds a second of a large GPU, within limits. */
static size_t buffer_bytes(void)
{
    enum { LEAST = 64 << 20, MOST = 512 << 20, LOG2_BYTES_TIMES_PERIOD = 41 };
    size_t bytes =
        (size_t)1 << (LOG2_BYTES_TIMES_PERIOD - ch_setting_number(CH_SETTING_LINES_PERIOD));
    return CH_MAX(LEAST, CH_MIN(bytes, MOST));
}

#define ATTRIBUTE(NAME, member, ...)                                                               \
    {                                                                                              \
        .attributeType = CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_##NAME,                         \
        .attributeData.member = {                                                                  \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

static ch_status configure(struct ch_pc_sampler *sampler)
{
    CH_TRY(list_counters(sampler));
    CH_TRY(make_batch(&sampler->cuptis, sampler->counter_count));
    CH_TRY(make_batch(&sampler->ours, sampler->counter_count));
    CUpti_PCSamplingConfigurationInfo attributes[] = {
        ATTRIBUTE(SAMPLING_DATA_BUFFER, samplingDataBufferData, &sampler->cuptis.data),
        ATTRIBUTE(COLLECTION_MODE, collectionModeData,
                  CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS),
        ATTRIBUTE(STALL_REASON, stallReasonData, sampler->counter_count, sampler->counters),
        ATTRIBUTE(ENABLE_START_STOP_CONTROL, enableStartStopControlData, 1),
        ATTRIBUTE(HARDWARE_BUFFER_SIZE, hardwareBufferSizeData, buffer_bytes()),
        ATTRIBUTE(SAMPLING_PERIOD, samplingPeriodData,
                  (uint32_t)ch_setting_number(CH_SETTING_LINES_PERIOD)),
    };
    CH_PC_PARAMS(CUpti_PCSamplingConfigurationInfoParams, request, .ctx = sampler->context,
                 .numAttributes = CH_COUNT_OF(attributes),
                 .pPCSamplingConfigurationInfo = attributes);
    return CH_PC_SAMPLING(cuptiPCSamplingSetConfigurationAttribute, &request);
}

ch_status ch_pc_sampler_open(CUcontext context, int device, struct ch_pc_sampler **opened)
{
    CH_TRY(ch_cupti_load_profiler());
    struct ch_pc_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return ch_fail_memory();
    sampler->context = context;
    sampler->device = device;
    CH_PC_PARAMS(CUpti_PCSamplingEnableParams, request, .ctx = context);
    ch_status status = CH_PC_SAMPLING(cuptiPCSamplingEnable, &request);
    if (status != CH_OK)
        ch_pc_sampler_free(sampler);
    else if ((status = configure(sampler)) != CH_OK)
        ch_pc_sampler_close(sampler);
    else
        *opened = sampler;
    return status;
}

ch_status ch_pc_sampler_start(struct ch_pc_sampler *sampler)
{
    CH_PC_PARAMS(CUpti_PCSamplingStartParams, request, .ctx = sampler->context);
    return CH_PC_SAMPLING(cuptiPCSamplingStart, &request);
}

ch_status ch_pc_sampler_stop(struct ch_pc_sampler *sampler)
{
    CH_PC_PARAMS(CUpti_PCSamplingStopParams, request, .ctx = sampler->context);
    return CH_PC_SAMPLING(cuptiPCSamplingStop, &request);
}

void ch_pc_sampler_close(struct ch_pc_sampler *sampler)
{
    CH_PC_PARAMS(CUpti_PCSamplingDisableParams, request, .ctx = sampler->context);
    /* After a failure, CUPTI's threads may go on writing to its batch. */
    if (ch_pc_sampling.cuptiPCSamplingDisable(&request) == CUPTI_SUCCESS)
        ch_pc_sampler_free(sampler);
}

void ch_pc_sampler_free(struct ch_pc_sampler *sampler)
{
    free(sampler->cuptis.counts);
    free(sampler->ours.counts);
    free(sampler);
}

static struct ch_pc_samples read_pc(const struct ch_pc_sampler *sampler,
                                    const CUpti_PCSamplingPCData *pc)
{
    struct ch_pc_samples samples = {.code = pc->cubinCrc,
                                    .offset = pc->pcOffset,
                                    .symbol = pc->functionName ? pc->functionName : ""};
    for (size_t i = 0; i < pc->stallReasonCount; i++) {
        CUpti_PCSamplingStallReason count = pc->stallReason[i];
        uint32_t counter = count.pcSamplingStallReasonIndex;
        int meaning = counter < MOST_COUNTERS ? sampler->meanings[counter] : IS_NO_STALL;
        if (meaning == IS_NOT_ISSUED)
            samples.not_issued += count.samples;
        else if (meaning != IS_NO_STALL)
            samples.stalls[meaning] += count.samples;
    }
    return samples;
}

static ch_status fetch_batch(struct ch_pc_sampler *sampler)
{
    CUpti_PCSamplingData *data = &sampler->ours.data;
    data->totalSamples = data->totalNumPcs = data->remainingNumPcs = data->droppedSamples =
        data->hardwareBufferFull = 0;
    CH_PC_PARAMS(CUpti_PCSamplingGetDataParams, request, .ctx = sampler->context,
                 .pcSamplingData = data);
    CUptiResult result = ch_pc_sampling.cuptiPCSamplingGetData(&request);
    if (data->hardwareBufferFull || result == CUPTI_ERROR_OUT_OF_MEMORY)
        return ch_fail(CH_EVENDOR,
                       "the sampler's buffer overflowed: raise PAPI_CUDAHOOK_LINES_PERIOD");
    if (data->totalSamples)
        ch_log_debug("%" PRIu64 " PC samples, of which %" PRIu64 " are not in the program's code",
                     data->totalSamples, data->nonUsrKernelsTotalSamples);
    if (data->droppedSamples)
        ch_pc_sampler_record(sampler->device, data->droppedSamples, false);
    return ch_cupti_status(result, "cuptiPCSamplingGetData");
}

ch_status ch_pc_sampler_collect(struct ch_pc_sampler *sampler, bool has_stopped, ch_pc_taker *take,
                                void *context)
{
    const CUpti_PCSamplingData *data = &sampler->ours.data;
    do {
        CH_TRY(fetch_batch(sampler));
        for (size_t i = 0; i < data->totalNumPcs; i++) {
            struct ch_pc_samples samples = read_pc(sampler, &data->pPcData[i]);
            take(context, &samples);
        }
    } while (data->remainingNumPcs || (has_stopped && data->totalNumPcs));
    return CH_OK;
}
