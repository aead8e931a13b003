#include "counters/session.h"

#include "base/vector.h"

#include <stdio.h>
#include <string.h>

size_t ch_session_most_ranges(const struct ch_plan *plan)
{
    /* A range takes about 85 KB for each pass, so this keeps the data near 100 MB. */
    enum { RANGE_PASSES = 1200, FEWEST = 8, MOST = 256 };
    return CH_MAX(FEWEST, CH_MIN(MOST, RANGE_PASSES / CH_MAX(plan->passes, 1)));
}

void ch_session_forget(struct ch_session *session)
{
    free(session->config);
    free(session->image);
    *session = (struct ch_session){0};
}

void ch_session_abandon(struct ch_session *session)
{
    char cause[768];
    snprintf(cause, sizeof cause, "%s", ch_error_text());
    if (session->is_pushed)
        (void)ch_session_pop(session);
    if (session->is_started)
        (void)ch_session_stop(session);
    ch_error_set("%s", cause);
}

void ch_session_release(struct ch_session *session)
{
    if (session->object) {
        ch_session_abandon(session);
        CH_CUPTI_PARAMS(CUpti_RangeProfiler_Disable_Params, disable,
                        .pRangeProfilerObject = session->object);
        (void)CH_CUPTI_RAW(cuptiRangeProfilerDisable, &disable);
    }
    ch_session_forget(session);
}

static ch_status clear_image(struct ch_session *session)
{
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, clear,
                    .pRangeProfilerObject = session->object, .counterDataSize = session->image_size,
                    .pCounterData = session->image);
    return CH_CUPTI(cuptiRangeProfilerCounterDataImageInitialize, &clear);
}

static ch_status configure(struct ch_session *session, const struct ch_plan *plan)
{
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params, size,
                    .pRangeProfilerObject = session->object, .pMetricNames = plan->metrics,
                    .numMetrics = plan->metric_count, .maxNumOfRanges = session->capacity,
                    .maxNumRangeTreeNodes = (uint32_t)session->capacity);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerGetCounterDataSize, &size));
    if (!size.counterDataSize)
        return ch_fail(CH_EVENDOR, "CUPTI wants no room for the counter data");
    session->image_size = size.counterDataSize;
    session->image = calloc(session->image_size, 1);
    session->config = malloc(plan->config_size); /* CUPTI keeps the pointer, and the plan may go */
    if (!session->image || !session->config)
        return ch_fail_memory();
    memcpy(session->config, plan->config, plan->config_size);
    CH_TRY(clear_image(session));
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_SetConfig_Params, config,
                    .pRangeProfilerObject = session->object, .configSize = plan->config_size,
                    .pConfig = session->config, .counterDataImageSize = session->image_size,
                    .pCounterDataImage = session->image,
                    .range = session->per_kernel ? CUPTI_AutoRange : CUPTI_UserRange,
                    .replayMode = CUPTI_UserReplay, .maxRangesPerPass = session->capacity,
                    .numNestingLevels = 1, .minNestingLevel = 1, .targetNestingLevel = 1);
    return CH_CUPTI(cuptiRangeProfilerSetConfig, &config);
}

/* Each round costs more with the capacity, but changing it costs as much as several passes. */
static bool is_reusable(struct ch_session *session, const struct ch_plan *plan, bool per_kernel,
                        size_t ranges)
{
    enum { SLACK = 16, PATIENCE = 8 };
    session->oversized_rounds =
        session->capacity > SLACK * ranges ? session->oversized_rounds + 1 : 0;
    return session->object && !session->is_spent && session->plan_id == plan->id &&
           session->per_kernel == per_kernel && ranges <= session->capacity &&
           session->oversized_rounds < PATIENCE;
}

static size_t capacity_for(const struct ch_plan *plan, size_t ranges)
{
    size_t capacity = 2;
    while (capacity < ranges)
        capacity *= 4;
    return CH_MAX(ranges, CH_MIN(capacity, ch_session_most_ranges(plan)));
}

ch_status ch_session_prepare(struct ch_session *session, CUcontext context,
                             const struct ch_plan *plan, bool per_kernel, size_t ranges)
{
    bool reuse = is_reusable(session, plan, per_kernel, ranges);
    session->is_spent = true;
    if (reuse)
        return clear_image(session);
    /* CUPTI accepts a second configuration, but then counts with the first one's mode. */
    ch_session_release(session);
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_Enable_Params, enable, .ctx = context);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerEnable, &enable));
    *session = (struct ch_session){.object = enable.pRangeProfilerObject,
                                   .plan_id = plan->id,
                                   .per_kernel = per_kernel,
                                   .capacity = capacity_for(plan, ranges),
                                   .is_spent = true};
    return configure(session, plan);
}

/* Before CUDA 13, CUPTI makes a range for each kernel only inside one that is pushed. */
static bool needs_outer_range(const struct ch_session *session)
{
    enum { CUDA_13_0 = 13000 };
    return session->per_kernel && ch_cupti_cuda_version(ch_cupti_version()) < CUDA_13_0;
}

static ch_status push_range(struct ch_session *session)
{
    char name[16]; /* ranges with one name would be added together */
    snprintf(name, sizeof name, "%u", session->pushed++);
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_PushRange_Params, push,
                    .pRangeProfilerObject = session->object, .pRangeName = name);
    return CH_CUPTI(cuptiRangeProfilerPushRange, &push);
}

static ch_status pop_range(struct ch_session *session)
{
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_PopRange_Params, pop,
                    .pRangeProfilerObject = session->object);
    return CH_CUPTI(cuptiRangeProfilerPopRange, &pop);
}

ch_status ch_session_start(struct ch_session *session)
{
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_Start_Params, start,
                    .pRangeProfilerObject = session->object);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerStart, &start));
    session->is_started = true;
    session->pushed = 0;
    if (!needs_outer_range(session))
        return CH_OK;
    CH_TRY(push_range(session));
    session->has_outer_range = true;
    return CH_OK;
}

ch_status ch_session_push(struct ch_session *session)
{
    CH_TRY(push_range(session));
    session->is_pushed = true;
    return CH_OK;
}

ch_status ch_session_pop(struct ch_session *session)
{
    CH_TRY(pop_range(session));
    session->is_pushed = false;
    return CH_OK;
}

ch_status ch_session_stop(struct ch_session *session)
{
    if (session->has_outer_range) {
        session->has_outer_range = false; /* so that after a failure the next try stops */
        CH_TRY(pop_range(session));
    }
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_Stop_Params, stop, .pRangeProfilerObject = session->object);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerStop, &stop));
    session->is_started = false;
    session->has_all_passes = stop.isAllPassSubmitted;
    return CH_OK;
}

ch_status ch_session_collect(struct ch_session *session, size_t ranges)
{
    if (!session->has_all_passes)
        return ch_fail(CH_EVENDOR, "CUPTI wanted more passes than it had planned");
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_DecodeData_Params, decode,
                    .pRangeProfilerObject = session->object);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerDecodeData, &decode));
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_GetCounterDataInfo_Params, info,
                    .pCounterDataImage = session->image,
                    .counterDataImageSize = session->image_size);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerGetCounterDataInfo, &info));
    if (decode.numOfRangeDropped || info.numTotalRanges != ranges)
        return ch_fail(CH_EVENDOR, "CUPTI returned %s ranges than were run",
                       info.numTotalRanges > ranges ? "more" : "fewer");
    session->is_spent = false;
    return CH_OK;
}
