#include "events/plan.h"

#include "base/map.h"
#include "events/formula.h"
#include "events/metric.h"
#include "vendor/cupti.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct ch_plan_state {
    struct ch_plan plan;
    struct ch_map places; /* from a step's key to its entry in plan.metrics */
    CUpti_Profiler_Host_Object *host;
    pthread_mutex_t lock; /* of the host object, which keeps the image's attributes */
};

/* An event without :device was looked up for the first GPU, and this one may be another. */
static ch_status add_metrics(struct ch_plan *plan, const struct ch_catalogue *catalogue,
                             const struct ch_event *event)
{
    for (size_t i = 0; i < event->formula->step_count; i++) {
        const struct ch_step *step = &event->formula->steps[i];
        if (!step->metric || ch_map_get(&plan->state->places, step->key))
            continue;
        if (!ch_catalogue_find(catalogue, step->metric))
            return ch_fail(CH_ENOEVENT, "%s cannot count %s: name another GPU with :device",
                           plan->chip, event->name);
        plan->metrics[plan->metric_count] = step->metric;
        CH_TRY(ch_map_put(&plan->state->places, step->key, &plan->metrics[plan->metric_count++]));
        plan->needs_kernel_ranges |= ch_metric_counts_gaps(step->metric);
        plan->patches_kernels |= ch_metric_patches_kernels(step->metric);
    }
    return CH_OK;
}

static ch_status collect_metrics(struct ch_plan *plan, const struct ch_catalogue *catalogue,
                                 const struct ch_event *const *events, size_t count)
{
    size_t most = 0;
    for (size_t i = 0; i < count; i++)
        if (events[i]->source == CH_SOURCE_COUNTERS)
            most += events[i]->formula->step_count;
    if (!most)
        return ch_fail(CH_EINVAL, "none of the events needs counters, so there are no passes");
    plan->metrics = calloc(most, sizeof *plan->metrics);
    if (!plan->metrics)
        return ch_fail_memory();
    for (size_t i = 0; i < count; i++)
        if (events[i]->source == CH_SOURCE_COUNTERS)
            CH_TRY(add_metrics(plan, catalogue, events[i]));
    return CH_OK;
}

static ch_status configure(const struct ch_plan *plan, const char **metrics, size_t count)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_ConfigAddMetrics_Params, list,
                    .pHostObject = plan->state->host, .ppMetricNames = metrics,
                    .numMetrics = count);
    return CH_CUPTI(cuptiProfilerHostConfigAddMetrics, &list);
}

static ch_status schedule(struct ch_plan *plan)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_Initialize_Params, host, .pChipName = plan->chip,
                    .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER);
    CH_TRY(CH_CUPTI(cuptiProfilerHostInitialize, &host));
    plan->state->host = host.pHostObject;
    ch_status status = configure(plan, plan->metrics, plan->metric_count);
    /* CUPTI does not say which metric it refused. */
    for (size_t i = 0; status != CH_OK && i < plan->metric_count; i++)
        if (configure(plan, &plan->metrics[i], 1) != CH_OK)
            return ch_fail(CH_ENOSUPPORT, "%s cannot collect %s (%s): leave it out", plan->chip,
                           plan->metrics[i], ch_error_text());
    return status;
}

static ch_status fetch_config(struct ch_plan *plan)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params, size,
                    .pHostObject = plan->state->host);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetConfigImageSize, &size));
    if (!size.configImageSize)
        return ch_fail(CH_EVENDOR, "CUPTI made an empty configuration for these events");
    plan->config_size = size.configImageSize;
    plan->config = calloc(1, plan->config_size);
    if (!plan->config)
        return ch_fail_memory();
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetConfigImage_Params, image,
                    .pHostObject = plan->state->host, .configImageSize = plan->config_size,
                    .pConfigImage = plan->config);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetConfigImage, &image));
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_GetNumOfPasses_Params, passes,
                    .configImageSize = plan->config_size, .pConfigImage = plan->config);
    CH_TRY(CH_CUPTI(cuptiProfilerHostGetNumOfPasses, &passes));
    plan->passes = (unsigned)passes.numOfPasses;
    return CH_OK;
}

ch_status ch_plan_create(const char *chip, const struct ch_event *const *events, size_t count,
                         struct ch_plan **plan)
{
    static _Atomic uint64_t last_id;
    const struct ch_catalogue *catalogue;
    CH_TRY(ch_catalogue_open(chip, &catalogue));
    struct ch_plan_state *state = calloc(1, sizeof *state);
    if (!state)
        return ch_fail_memory();
    pthread_mutex_init(&state->lock, NULL);
    state->plan = (struct ch_plan){.id = ++last_id, .chip = catalogue->chip, .state = state};
    ch_status status = collect_metrics(&state->plan, catalogue, events, count);
    if (status == CH_OK)
        status = schedule(&state->plan);
    if (status == CH_OK)
        status = fetch_config(&state->plan);
    if (status == CH_OK)
        *plan = &state->plan;
    else
        ch_plan_destroy(&state->plan);
    return status;
}

void ch_plan_destroy(struct ch_plan *plan)
{
    if (!plan)
        return;
    struct ch_plan_state *state = plan->state;
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_Deinitialize_Params, host, .pHostObject = state->host);
    if (state->host)
        (void)CH_CUPTI_RAW(cuptiProfilerHostDeinitialize, &host);
    pthread_mutex_destroy(&state->lock);
    ch_map_free(&state->places, NULL);
    free(plan->metrics);
    free(plan->config);
    free(state);
}

ch_status ch_plan_added_passes(const char *chip, const struct ch_event *const *events, size_t count,
                               int *added)
{
    int passes = 0;
    for (size_t i = 0; i < count; i++) {
        added[i] = 0;
        if (events[i]->source != CH_SOURCE_COUNTERS)
            continue;
        struct ch_plan *plan;
        CH_TRY(ch_plan_create(chip, events, i + 1, &plan));
        added[i] = (int)plan->passes - passes;
        passes = (int)plan->passes;
        ch_plan_destroy(plan);
    }
    return CH_OK;
}

ch_status ch_plan_evaluate(const struct ch_plan *plan, const uint8_t *image, size_t image_size,
                           size_t range, double *metric_values)
{
    CH_CUPTI_PARAMS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, request,
                    .pHostObject = plan->state->host, .pCounterDataImage = image,
                    .counterDataImageSize = image_size, .rangeIndex = range,
                    .ppMetricNames = plan->metrics, .numMetrics = plan->metric_count);
    request.pMetricValues = metric_values;
    pthread_mutex_lock(&plan->state->lock);
    ch_status status = CH_CUPTI(cuptiProfilerHostEvaluateToGpuValues, &request);
    pthread_mutex_unlock(&plan->state->lock);
    return status;
}

struct evaluation {
    const struct ch_plan *plan;
    const double *metric_values;
};

static double value_of(const struct ch_step *step, const void *context)
{
    const struct evaluation *evaluation = context;
    const char **place = ch_map_get(&evaluation->plan->state->places, step->key);
    return place ? evaluation->metric_values[place - evaluation->plan->metrics] : (double)NAN;
}

double ch_plan_event_value(const struct ch_plan *plan, const struct ch_event *event,
                           const double *metric_values)
{
    return ch_formula_evaluate(event->formula, value_of, &(struct evaluation){plan, metric_values});
}
