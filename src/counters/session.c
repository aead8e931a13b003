#include "counters/session.h"

#include "base/vector.h"

#include <stdio.h>
#include <string.h>

void ch_session_forget(struct ch_session *session)
{
    free(session->config);
    free(session->image);
    memset(session, 0, sizeof *session);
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

static void disable(struct ch_session *session)
{
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_Disable_Params, request,
                    .pRangeProfilerObject = session->object);
    session->object = NULL;
    (void)CH_CUPTI_RAW(cuptiRangeProfilerDisable, &request);
}

void ch_session_release(struct ch_session *session)
{
    if (session->object) {
        ch_session_abandon(session);
        disable(session);
    }
    ch_session_forget(session);
}

static uint8_t *image_of(const struct ch_session *session, size_t part)
{
    return session->image + session->table.offsets[part];
}

static ch_status clear_image(struct ch_session *session)
{
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, clear,
                    .pRangeProfilerObject = session->object,
                    .counterDataSize = session->table.sizes[session->part],
                    .pCounterData = image_of(session, session->part));
    return CH_CUPTI(cuptiRangeProfilerCounterDataImageInitialize, &clear);
}

/* The counter data may move, so CUPTI must not have been given it since it was last disabled. */
static ch_status make_room(struct ch_session *session, size_t size)
{
    enum { ALIGNMENT = 64 };
    struct ch_image_table *table = &session->table;
    if (size == table->sizes[session->part])
        return CH_OK;
    size_t head = session->plan->part_count > 1 ? sizeof *table : 0;
    size_t offset = (CH_MAX(session->image_size, head) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    uint8_t *image = calloc(offset + size, 1);
    if (!image)
        return ch_fail_memory();
    if (session->image)
        memcpy(image, session->image, session->image_size);
    free(session->image);
    table->offsets[session->part] = offset;
    table->sizes[session->part] = size;
    session->image = memcpy(image, table, head);
    session->image_size = offset + size;
    return CH_OK;
}

/* The probe has a place even where it is not counted, so that all of a plan's data can be summed.
 */
static ch_status find_image_size(const struct ch_session *session, size_t *size)
{
    struct ch_plan_part places =
        ch_part_with(&session->plan->parts[session->part], session->plan->host_probe);
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params, request,
                    .pRangeProfilerObject = session->object, .pMetricNames = places.metrics,
                    .numMetrics = places.metric_count, .maxNumOfRanges = session->capacity,
                    .maxNumRangeTreeNodes = (uint32_t)session->capacity);
    ch_status status = places.metrics ? CH_CUPTI(cuptiRangeProfilerGetCounterDataSize, &request)
                                      : ch_fail_memory();
    free(places.metrics);
    *size = request.counterDataSize;
    if (status == CH_OK && !*size)
        return ch_fail(CH_EVENDOR, "CUPTI wants no room for the counter data");
    return status;
}

/* Sets CUPTI up for the session's part. */
static ch_status enable(struct ch_session *session)
{
    const struct ch_plan_part *part = &session->plan->parts[session->part];
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_Enable_Params, request, .ctx = session->context);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerEnable, &request));
    session->object = request.pRangeProfilerObject;
    size_t size = 0;
    CH_TRY(find_image_size(session, &size));
    CH_TRY(make_room(session, size));
    free(session->config);
    session->config = malloc(part->config_size); /* CUPTI keeps the pointer, and the plan may go */
    if (!session->config)
        return ch_fail_memory();
    memcpy(session->config, part->config, part->config_size);
    CH_TRY(clear_image(session));
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_SetConfig_Params, config,
                    .pRangeProfilerObject = session->object, .configSize = part->config_size,
                    .pConfig = session->config, .counterDataImageSize = size,
                    .pCounterDataImage = image_of(session, session->part),
                    .range = session->per_kernel ? CUPTI_AutoRange : CUPTI_UserRange,
                    .replayMode = CUPTI_UserReplay, .maxRangesPerPass = session->capacity,
                    .numNestingLevels = 1, .minNestingLevel = 1, .targetNestingLevel = 1);
    return CH_CUPTI(cuptiRangeProfilerSetConfig, &config);
}

bool ch_session_is_for(const struct ch_session *session, const struct ch_plan *plan,
                       bool per_kernel)
{
    return session->object && !session->is_spent && session->plan_id == plan->id &&
           session->per_kernel == per_kernel;
}

size_t ch_session_capacity_for(const struct ch_plan *plan, size_t ranges)
{
    size_t capacity = 16;
    while (capacity < ranges)
        capacity *= 2;
    size_t most = plan->most_ranges;
    return CH_MAX(ranges, 2 * capacity > most ? most : capacity);
}

ch_status ch_session_prepare(struct ch_session *session, CUcontext context,
                             const struct ch_plan *plan, bool per_kernel, size_t ranges)
{
    bool reuse = ch_session_is_for(session, plan, per_kernel) && ranges <= session->capacity;
    if (!reuse) {
        /* CUPTI accepts a second configuration, but goes on counting with the first. */
        ch_session_release(session);
        session->context = context;
        session->plan_id = plan->id;
        session->per_kernel = per_kernel;
        session->capacity = ch_session_capacity_for(plan, ranges);
    }
    session->plan = plan;
    session->parts_left = plan->part_count - 1;
    session->has_all_passes = false;
    session->is_spent = true;
    return reuse ? CH_OK : enable(session);
}

/* Clearing takes 0.25 ms a MB, so a round goes behind the last one while there is room. */
ch_status ch_session_begin(struct ch_session *session, size_t ranges)
{
    bool appends = session->plan->part_count == 1 && session->used + ranges <= session->capacity;
    if (session->used && !appends) {
        CH_TRY(clear_image(session));
        session->used = 0;
    }
    session->first = session->used;
    session->has_all_passes = false;
    return CH_OK;
}

static ch_status decode(struct ch_session *session)
{
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_DecodeData_Params, request,
                    .pRangeProfilerObject = session->object);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerDecodeData, &request));
    return request.numOfRangeDropped
               ? ch_fail(CH_EVENDOR, "CUPTI returned fewer ranges than were run")
               : CH_OK;
}

static ch_status begin_next_part(struct ch_session *session)
{
    CH_TRY(decode(session));
    disable(session);
    session->part = (session->part + 1) % session->plan->part_count;
    session->parts_left--;
    session->has_all_passes = false;
    return enable(session);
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
    if (session->has_all_passes && session->parts_left)
        CH_TRY(begin_next_part(session));
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_Start_Params, start,
                    .pRangeProfilerObject = session->object);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerStart, &start));
    session->is_started = true;
    session->pushed = (unsigned)session->first;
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
    session->pass = session->has_all_passes ? 0 : session->pass + 1;
    return CH_OK;
}

static ch_status check_ranges(const struct ch_session *session, size_t part, size_t ranges)
{
    CH_CUPTI_PARAMS(CUpti_RangeProfiler_GetCounterDataInfo_Params, info,
                    .pCounterDataImage = image_of(session, part),
                    .counterDataImageSize = session->table.sizes[part]);
    CH_TRY(CH_CUPTI(cuptiRangeProfilerGetCounterDataInfo, &info));
    if (info.numTotalRanges != ranges)
        return ch_fail(CH_EVENDOR, "CUPTI returned %s ranges than were run",
                       info.numTotalRanges > ranges ? "more" : "fewer");
    return CH_OK;
}

ch_status ch_session_collect(struct ch_session *session, size_t ranges)
{
    if (!session->has_all_passes || session->parts_left)
        return ch_fail(CH_EVENDOR, "CUPTI wanted more passes than it had planned");
    CH_TRY(decode(session));
    for (size_t part = 0; part < CH_MAX_PLAN_PARTS && session->table.sizes[part]; part++)
        CH_TRY(check_ranges(session, part, session->first + ranges));
    session->used = session->first + ranges;
    session->is_spent = false;
    return CH_OK;
}

/* A later pass would be merged into these ranges, so nothing may go behind them. */
ch_status ch_session_collect_pass(struct ch_session *session, size_t ranges)
{
    CH_TRY(decode(session));
    CH_TRY(check_ranges(session, 0, session->first + ranges));
    session->used = session->capacity + 1;
    session->is_spent = false;
    return CH_OK;
}
