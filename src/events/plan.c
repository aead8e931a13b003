#include "events/plan.h"

#include "base/map.h"
#include "base/vector.h"
#include "events/formula.h"
#include "events/host.h"
#include "events/metric.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct ch_plan_state {
    struct ch_plan plan;
    struct ch_map places; /* from a step's key to its entry in plan.metrics */
    CUpti_Profiler_Host_Object *hosts[CH_MAX_PLAN_PARTS];
    pthread_mutex_t lock; /* of the host objects, which keep an image's attributes */
};

/* Compilers load constants with HFMA2.MMA, which keeps the tensor pipe busy for so long. */
enum { CYCLES_OF_HFMA2 = 2 };
static const char *probes[] = {"sm__pipe_tensor_cycles_active.sum",
                               "sm__inst_executed_pipe_tensor_op_hmma_type_hfma2.sum"};

/* Blackwell has a second tensor pipe, which they are not known to see. */
static void choose_probes(struct ch_plan *plan, const struct ch_catalogue *catalogue)
{
    if (!ch_catalogue_find(catalogue, probes[0]) ||
        ch_catalogue_find(catalogue, "sm__pipe_tc_cycles_active"))
        return;
    plan->probes = probes;
    plan->probe_count = ch_catalogue_find(catalogue, probes[1]) ? 2 : 1;
}

static void choose_host_probe(struct ch_plan *plan, const struct ch_catalogue *catalogue)
{
    static const char *const names[] = {CH_TRAFFIC_TO("sysmem"), CH_BLACKWELL_TRAFFIC_TO("sysmem")};
    bool has_links = ch_metric_is_of_a_link(plan->metrics[plan->metric_count - 1]);
    for (size_t i = 0; !has_links && !plan->is_for_sampler && i < CH_COUNT_OF(names); i++)
        if (ch_catalogue_find(catalogue, names[i]))
            plan->host_probe = names[i];
}

/* An event without :device was looked up for the first GPU, and this one may be another. */
static ch_status add_metrics(struct ch_plan *plan, const struct ch_catalogue *catalogue,
                             const struct ch_event *event, bool of_links)
{
    for (size_t i = 0; i < event->formula->step_count; i++) {
        const struct ch_step *step = &event->formula->steps[i];
        if (!step->metric || ch_metric_is_of_a_link(step->metric) != of_links ||
            ch_map_get(&plan->state->places, step->key))
            continue;
        if (!ch_catalogue_find(catalogue, step->metric))
            return ch_fail(CH_ENOEVENT, "%s cannot count %s: name another GPU with :device",
                           plan->chip, event->name);
        plan->metrics[plan->metric_count] = step->metric;
        CH_TRY(ch_map_put(&plan->state->places, step->key, &plan->metrics[plan->metric_count++]));
        plan->needs_kernel_ranges |= ch_metric_counts_gaps(step->metric);
        plan->is_for_sampler |= ch_metric_is_for_sampling(step->metric);
        plan->patches_kernels |= ch_metric_patches_kernels(step->metric);
        if (ch_metric_needs_tensor_work(step->metric))
            choose_probes(plan, catalogue);
        plan->sees_transfers |= !ch_metric_counts_tensor_operations(step->metric);
    }
    return CH_OK;
}

/* Those of links go last. */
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
    for (int of_links = 0; of_links <= 1; of_links++)
        for (size_t i = 0; i < count; i++)
            if (events[i]->source == CH_SOURCE_COUNTERS)
                CH_TRY(add_metrics(plan, catalogue, events[i], of_links));
    return CH_OK;
}

ch_status ch_plan_check_metric(const char *chip, const char *metric)
{
    CUpti_Profiler_Host_Object *host = NULL;
    if (ch_host_open(chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, &metric, 1, &host) != CH_OK)
        return ch_fail(CH_ENOSUPPORT, "%s cannot collect %s (%s): leave it out", chip, metric,
                       ch_error_text());
    ch_host_close(host);
    return CH_OK;
}

/* Adds nothing if CUPTI refuses the metrics. */
static ch_status add_part(struct ch_plan *plan, size_t first, size_t end)
{
    CH_TRY(ch_host_open(plan->chip, CUPTI_PROFILER_TYPE_RANGE_PROFILER, plan->metrics + first,
                        end - first, &plan->state->hosts[plan->part_count]));
    plan->parts[plan->part_count++] =
        (struct ch_plan_part){.metrics = plan->metrics + first, .metric_count = end - first};
    return CH_OK;
}

/* One part is tried first, as a few metrics, such as the duration, do go with those of links. */
static ch_status divide(struct ch_plan *plan)
{
    size_t ordinary = 0;
    while (ordinary < plan->metric_count && !ch_metric_is_of_a_link(plan->metrics[ordinary]))
        ordinary++;
    ch_status status = add_part(plan, 0, plan->metric_count);
    if (status == CH_OK || !ordinary || ordinary == plan->metric_count)
        return status;
    CH_TRY(add_part(plan, 0, ordinary));
    return add_part(plan, ordinary, plan->metric_count);
}

static ch_status schedule(struct ch_plan *plan)
{
    ch_status status = divide(plan);
    /* CUPTI does not say which metric it refused. */
    for (size_t i = 0; status != CH_OK && i < plan->metric_count; i++)
        CH_TRY(ch_plan_check_metric(plan->chip, plan->metrics[i]));
    if (status != CH_OK)
        return ch_fail(status,
                       "%s can count each of these events, but not all together (%s): split them "
                       "over two runs",
                       plan->chip, ch_error_text());
    for (size_t i = 0; i < plan->part_count; i++) {
        CH_TRY(ch_host_schedule(plan->state->hosts[i], &plan->parts[i]));
        plan->passes += plan->parts[i].passes;
    }
    /* A range takes about 85 KB for each pass, so this keeps the data near 100 MB. */
    enum { RANGE_PASSES = 1200, FEWEST = 8, MOST = 1024 };
    plan->most_ranges = CH_MAX(FEWEST, CH_MIN(MOST, RANGE_PASSES / CH_MAX(plan->passes, 1)));
    return CH_OK;
}

uint64_t ch_plan_new_id(void)
{
    static _Atomic uint64_t last_id;
    return ++last_id;
}

ch_status ch_plan_create(const char *chip, const struct ch_event *const *events, size_t count,
                         struct ch_plan **plan)
{
    const struct ch_catalogue *catalogue;
    CH_TRY(ch_catalogue_open(chip, &catalogue));
    struct ch_plan_state *state = calloc(1, sizeof *state);
    if (!state)
        return ch_fail_memory();
    pthread_mutex_init(&state->lock, NULL);
    state->plan = (struct ch_plan){.id = ch_plan_new_id(), .chip = catalogue->chip, .state = state};
    ch_status status = collect_metrics(&state->plan, catalogue, events, count);
    if (status == CH_OK)
        status = schedule(&state->plan);
    if (status != CH_OK) {
        ch_plan_destroy(&state->plan);
        return status;
    }
    choose_host_probe(&state->plan, catalogue);
    *plan = &state->plan;
    return CH_OK;
}

void ch_plan_destroy(struct ch_plan *plan)
{
    if (!plan)
        return;
    struct ch_plan_state *state = plan->state;
    for (size_t i = 0; i < plan->part_count; i++) {
        ch_host_close(state->hosts[i]);
        free(plan->parts[i].config);
    }
    pthread_mutex_destroy(&state->lock);
    ch_map_free(&state->places, NULL);
    free(plan->metrics);
    free(state);
}

struct ch_image ch_plan_part_image(const struct ch_plan *plan, size_t part, const uint8_t *image,
                                   size_t image_size)
{
    if (plan->part_count == 1)
        return (struct ch_image){image, image_size};
    struct ch_image_table table;
    memcpy(&table, image, sizeof table);
    return (struct ch_image){image + table.offsets[part], table.sizes[part]};
}

static ch_status evaluate(const struct ch_plan *plan, size_t part,
                          const struct ch_plan_part *wanted, struct ch_image image, size_t range,
                          double *values)
{
    pthread_mutex_lock(&plan->state->lock);
    ch_status status = ch_host_evaluate(plan->state->hosts[part], wanted, image, range, values);
    pthread_mutex_unlock(&plan->state->lock);
    return status;
}

bool ch_plan_has_tensor_work(const struct ch_plan *plan, struct ch_image image, size_t range)
{
    double values[2] = {0};
    struct ch_plan_part wanted = {.metrics = plan->probes, .metric_count = plan->probe_count};
    return evaluate(plan, 0, &wanted, image, range, values) != CH_OK ||
           values[0] != CYCLES_OF_HFMA2 * values[1];
}

bool ch_plan_has_host_traffic(const struct ch_plan *plan, struct ch_image image, size_t range)
{
    double sectors = 0;
    struct ch_plan_part wanted = {.metrics = (const char *[]){plan->host_probe}, .metric_count = 1};
    return evaluate(plan, 0, &wanted, image, range, &sectors) != CH_OK || sectors != 0;
}

/* What was not counted reads as a NaN. */
static void fill_in_skipped(const struct ch_plan *plan, struct ch_image image, size_t range,
                            double *values)
{
    bool is_idle = false;
    for (size_t i = 0; i < plan->metric_count; i++) {
        if (!isnan(values[i]) || !ch_metric_needs_tensor_work(plan->metrics[i]))
            continue;
        if (!is_idle && ch_plan_has_tensor_work(plan, image, range))
            return;
        is_idle = true;
        values[i] = 0;
    }
}

ch_status ch_plan_evaluate_part(const struct ch_plan *plan, size_t part, struct ch_image image,
                                size_t range, double *metric_values)
{
    const struct ch_plan_part *own = &plan->parts[part];
    CH_TRY(evaluate(plan, part, own, image, range, metric_values + (own->metrics - plan->metrics)));
    if (plan->probe_count && plan->part_count == 1)
        fill_in_skipped(plan, image, range, metric_values);
    return CH_OK;
}

ch_status ch_plan_evaluate(const struct ch_plan *plan, const uint8_t *image, size_t image_size,
                           size_t range, double *metric_values)
{
    for (size_t i = 0; i < plan->part_count; i++)
        CH_TRY(ch_plan_evaluate_part(plan, i, ch_plan_part_image(plan, i, image, image_size), range,
                                     metric_values));
    return CH_OK;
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
