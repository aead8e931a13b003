#include "events/sampling.h"

#include "base/vector.h"
#include "events/denominator.h"
#include "events/formula.h"
#include "events/host.h"
#include "events/metric.h"

#include <math.h>
#include <string.h>

#define OF_PEAK ".avg.pct_of_peak_sustained_elapsed"
#define ABSENT SIZE_MAX

/* How a metric's value for some work follows from its values in the samples around that work. */
enum blend {
    COUNT,    /* they add up */
    CLOCK,    /* they add up, but grow with the time alone, so idle time is taken off */
    RATE,     /* a count over the time, which must be the work's own */
    STEADY,   /* the same whether or not there is work */
    QUOTIENT, /* of two counts */
};

/* Some are the sampler's alone, and so in no catalogue. */
static const struct {
    const char *metric;
    enum blend blend;
} extras[CH_EXTRA_COUNT] = {
    [CH_EXTRA_TIME] = {"gpu__time_duration.sum", CLOCK},
    [CH_EXTRA_BUSY] = {"gr__compute_cycles_active" OF_PEAK, RATE},
    [CH_EXTRA_BLOCKS] = {"gr__ctas_completed.sum", COUNT},
    [CH_EXTRA_LAUNCHES] = {"gr__dispatch_count.sum", COUNT},
    [CH_EXTRA_SWITCHING] = {"gpu__gr_cycles_active_cmd_ctxsw.sum", COUNT},
    [CH_EXTRA_L2_SECTORS] = {"lts__t_sectors.sum", COUNT},
    [CH_EXTRA_COPIED] = {"LTS.TriageCompute.lts__average_t_sector_srcnode_hub.pct", QUOTIENT},
    [CH_EXTRA_DRAM] = {"dram__bytes" OF_PEAK, RATE},
    [CH_EXTRA_SM] = {"sm__cycles_active" OF_PEAK, RATE},
    [CH_EXTRA_TENSOR] = {"TPC.TriageCompute.sm__pipe_tensor_cycles_active_realtime" OF_PEAK, RATE},
    [CH_EXTRA_PCIE_IN] = {"pcie__read_bytes.sum.per_second", RATE},
    [CH_EXTRA_PCIE_OUT] = {"pcie__write_bytes.sum.per_second", RATE},
    [CH_EXTRA_NVLINK_IN] = {"nvlrx__bytes.sum.per_second", RATE},
    [CH_EXTRA_NVLINK_OUT] = {"nvltx__bytes.sum.per_second", RATE},
};

struct counter {
    char *name;
    enum blend blend;
    size_t denominator; /* of a quotient; it comes earlier */
};

struct state {
    struct ch_sampling sampling;
    CH_VECTOR(struct counter) counters; /* each has a sum, and the time has one more */
    CH_VECTOR(size_t) asked;
    size_t extras[CH_EXTRA_COUNT];
    size_t before_links; /* the counters that are not only for those tracks */
    const char *chip;
    CUpti_Profiler_Host_Object *host;
};

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text), tail = strlen(end);
    return length >= tail && !strcmp(text + length - tail, end);
}

static bool is_clock(const char *metric)
{
    return strstr(metric, "__cycles_elapsed.") || strstr(metric, "gpu__time_duration.");
}

/* What it counts between two kernels could not be told from what it counts in them. */
static bool ticks_when_idle(const char *metric)
{
    char base[CH_MAX_METRIC_NAME];
    size_t length = ch_metric_base_length(metric);
    *(char *)mempcpy(base, metric, length) = '\0';
    bool is_of_an_sm = strstr(base, "sm__") || strstr(base, "smsp__");
    return strstr(base, "idle") || strstr(base, "inactive") || strstr(base, "cycles_in_") ||
           (!is_clock(metric) && !is_of_an_sm && (strstr(base, "cycle") || strstr(base, "__time")));
}

static bool find_blend(const char *metric, enum blend *blend)
{
    const char *suffix = metric + ch_metric_base_length(metric);
    if (strncmp(suffix, ".sum", 4) != 0 && strncmp(suffix, ".avg", 4) != 0)
        return false;
    suffix += 4;
    if (!*suffix || !strcmp(suffix, ".peak_sustained_active"))
        *blend = is_clock(metric) && !*suffix ? CLOCK : COUNT;
    else if (!strcmp(suffix, ".peak_sustained_elapsed"))
        *blend = CLOCK;
    else if (!strcmp(suffix, ".peak_sustained") ||
             !strcmp(suffix, ".peak_sustained_elapsed.per_second"))
        *blend = STEADY;
    else if (!strcmp(suffix, ".per_second") || ends_with(suffix, "_elapsed"))
        *blend = is_clock(metric) ? STEADY : RATE;
    else
        return false;
    return true;
}

static ch_status keep_counter(struct state *state, const char *metric, struct counter counter,
                              size_t *index)
{
    for (*index = 0; *index < state->counters.count; ++*index)
        if (!strcmp(state->counters.items[*index].name, metric))
            return CH_OK;
    CH_TRY(ch_vector_reserve(&state->counters, 1));
    counter.name = strdup(metric);
    if (!counter.name)
        return ch_fail_memory();
    state->counters.items[state->counters.count++] = counter;
    return CH_OK;
}

static ch_status add_counter(struct state *state, const struct ch_catalogue *catalogue,
                             const char *metric, size_t *index)
{
    const struct ch_metric *base = ch_catalogue_find(catalogue, metric);
    struct counter counter = {.blend = QUOTIENT};
    char denominator[CH_MAX_METRIC_NAME];
    if (base && base->type == CH_METRIC_COUNTER && find_blend(metric, &counter.blend))
        return keep_counter(state, metric, counter, index);
    if (!ch_metric_denominator(catalogue, metric, denominator) ||
        !ch_metric_is_additive(denominator) || is_clock(denominator))
        return ch_fail(CH_ENOSUPPORT, "%s cannot be added up over samples", metric);
    CH_TRY(keep_counter(state, denominator, (struct counter){0}, &counter.denominator));
    return keep_counter(state, metric, counter, index);
}

static ch_status add_asked(struct state *state, const struct ch_catalogue *catalogue,
                           const char *metric, enum ch_sampling_use use)
{
    size_t index;
    CH_TRY(add_counter(state, catalogue, metric, &index));
    const struct counter *counter = &state->counters.items[index];
    if (use == CH_SAMPLE_LAUNCHES &&
        (ticks_when_idle(metric) ||
         (counter->blend == QUOTIENT &&
          ticks_when_idle(state->counters.items[counter->denominator].name))))
        return ch_fail(CH_ENOSUPPORT, "%s also counts between kernels", metric);
    return ch_vector_push(&state->asked, index);
}

/* The one quotient among them comes right after its denominator. */
static ch_status add_extras(struct state *state, size_t count)
{
    for (size_t i = 0; i < CH_EXTRA_COUNT; i++)
        state->extras[i] = ABSENT;
    for (size_t i = 0; i < count; i++) {
        struct counter counter = {.blend = extras[i].blend};
        counter.denominator = counter.blend == QUOTIENT ? state->extras[i - 1] : 0;
        CH_TRY(keep_counter(state, extras[i].metric, counter, &state->extras[i]));
        if (i < CH_EXTRA_NVLINK_IN)
            state->before_links = state->counters.count;
    }
    return CH_OK;
}

static void unschedule(struct state *state)
{
    ch_host_close(state->host);
    free(state->sampling.part.metrics);
    free(state->sampling.part.config);
    state->host = NULL;
    state->sampling.part = (struct ch_plan_part){0};
}

static ch_status schedule(struct state *state)
{
    const char *chip = state->chip;
    struct ch_plan_part *part = &state->sampling.part;
    part->metrics = calloc(state->counters.count + 1, sizeof *part->metrics);
    if (!part->metrics)
        return ch_fail_memory();
    for (size_t i = 0; i < state->counters.count; i++)
        part->metrics[part->metric_count++] = state->counters.items[i].name;
    state->sampling.metric_count = state->asked.count;
    state->sampling.sum_count = state->counters.count + 1;
    if (ch_host_open(chip, CUPTI_PROFILER_TYPE_PM_SAMPLING, part->metrics, part->metric_count,
                     &state->host) != CH_OK)
        return ch_fail(CH_ENOSUPPORT, "the sampler of %s lacks a counter that is needed", chip);
    CH_TRY(ch_host_schedule(state->host, part));
    if (part->passes != 1)
        return ch_fail(CH_ENOSUPPORT, "the sampler has one pass, and would need %u", part->passes);
    return CH_OK;
}

static ch_status try_with_extras(const struct ch_catalogue *catalogue, const char *const *metrics,
                                 size_t count, size_t extra_count, struct ch_sampling **sampling)
{
    struct state *state = calloc(1, sizeof *state);
    if (!state)
        return ch_fail_memory();
    state->chip = catalogue->chip;
    ch_status status = CH_OK;
    for (size_t i = 0; status == CH_OK && i < count; i++)
        status = add_asked(state, catalogue, metrics[i],
                           extra_count > CH_EXTRA_BUSY ? CH_SAMPLE_LAUNCHES : CH_SAMPLE_TOTALS);
    if (status == CH_OK)
        status = add_extras(state, extra_count);
    if (status == CH_OK)
        status = schedule(state);
    if (status == CH_OK)
        *sampling = &state->sampling;
    else
        ch_sampling_destroy(&state->sampling);
    return status;
}

ch_status ch_sampling_create(const char *chip, const char *const *metrics, size_t count,
                             enum ch_sampling_use use, struct ch_sampling **sampling)
{
    const struct ch_catalogue *catalogue;
    CH_TRY(ch_catalogue_open(chip, &catalogue));
    if (use == CH_SAMPLE_TOTALS)
        return try_with_extras(catalogue, metrics, count, CH_EXTRA_BUSY, sampling);
    const size_t with_tracks[] = {CH_EXTRA_COUNT, CH_EXTRA_NVLINK_IN, CH_EXTRA_TENSOR};
    for (size_t i = 0; i < CH_COUNT_OF(with_tracks); i++)
        if (try_with_extras(catalogue, metrics, count, with_tracks[i], sampling) == CH_OK)
            return CH_OK;
    return try_with_extras(catalogue, metrics, count, CH_EXTRA_DRAM, sampling);
}

void ch_sampling_destroy(struct ch_sampling *sampling)
{
    struct state *state = (struct state *)sampling;
    if (!sampling)
        return;
    unschedule(state);
    for (size_t i = 0; i < state->counters.count; i++)
        free(state->counters.items[i].name);
    ch_vector_free(&state->counters);
    ch_vector_free(&state->asked);
    free(state);
}

bool ch_sampling_has_links(const struct ch_sampling *sampling)
{
    return ((const struct state *)sampling)->extras[CH_EXTRA_NVLINK_IN] != ABSENT;
}

ch_status ch_sampling_drop_links(struct ch_sampling *sampling)
{
    struct state *state = (struct state *)sampling;
    if (!ch_sampling_has_links(sampling))
        return CH_OK;
    unschedule(state);
    while (state->counters.count > state->before_links)
        free(state->counters.items[--state->counters.count].name);
    state->extras[CH_EXTRA_NVLINK_IN] = state->extras[CH_EXTRA_NVLINK_OUT] = ABSENT;
    return schedule(state);
}

ch_status ch_sampling_check(const char *chip, const struct ch_event *const *events, size_t count,
                            enum ch_sampling_use use)
{
    const struct ch_catalogue *catalogue;
    CH_VECTOR(const char *) metrics = {0};
    struct ch_sampling *sampling = NULL;
    ch_status status = ch_catalogue_open(chip, &catalogue);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; events[i]->formula && j < events[i]->formula->step_count; j++)
            if (status == CH_OK && events[i]->formula->steps[j].metric)
                status = ch_vector_push(&metrics, events[i]->formula->steps[j].metric);
    if (status == CH_OK && metrics.count)
        status =
            try_with_extras(catalogue, metrics.items, metrics.count,
                            use == CH_SAMPLE_TOTALS ? CH_EXTRA_BUSY : CH_EXTRA_DRAM, &sampling);
    ch_sampling_destroy(sampling);
    ch_vector_free(&metrics);
    return status;
}

ch_status ch_sampling_sum(struct ch_sampling *sampling, struct ch_image image, size_t range,
                          double ns, double *sums)
{
    const struct state *state = (struct state *)sampling;
    CH_TRY(ch_host_evaluate(state->host, &sampling->part, image, range, sums));
    double its_ns = sums[state->extras[CH_EXTRA_TIME]];
    for (size_t i = 0; i < state->counters.count; i++) {
        const struct counter *counter = &state->counters.items[i];
        if (counter->blend == RATE || counter->blend == STEADY)
            sums[i] *= ends_with(counter->name, ".per_second") ? its_ns : ns;
        else if (counter->blend == QUOTIENT)
            sums[i] = sums[counter->denominator] != 0 ? sums[i] * sums[counter->denominator] : 0;
    }
    sums[state->counters.count] = ns;
    return CH_OK;
}

ch_status ch_sampling_peek(struct ch_sampling *sampling, struct ch_image image, size_t range,
                           enum ch_extra extra, double *value)
{
    const struct state *state = (struct state *)sampling;
    struct ch_plan_part one = {.metrics = sampling->part.metrics + state->extras[extra],
                               .metric_count = 1};
    return ch_host_evaluate(state->host, &one, image, range, value);
}

void ch_sampling_add(const struct ch_sampling *sampling, double *total, const double *sums)
{
    for (size_t i = 0; i < sampling->sum_count; i++)
        total[i] += sums[i];
}

bool ch_sampling_is_whole(const struct ch_sampling *sampling, const double *sums)
{
    const struct state *state = (const struct state *)sampling;
    bool is_whole = true;
    for (size_t i = 0; i < state->asked.count; i++)
        is_whole &= isfinite(sums[state->asked.items[i]]) != 0;
    for (size_t i = 0; i < CH_EXTRA_DRAM; i++)
        is_whole &= state->extras[i] == ABSENT || isfinite(sums[state->extras[i]]);
    return is_whole;
}

double ch_sampling_ns(const struct ch_sampling *sampling, const double *sums)
{
    return sums[sampling->sum_count - 1];
}

static double divide(double dividend, double divisor)
{
    return divisor != 0 ? dividend / divisor : 0;
}

static double value_of(const struct state *state, size_t index, const double *sums, double work_ns)
{
    const struct counter *counter = &state->counters.items[index];
    double ns = ch_sampling_ns(&state->sampling, sums);
    if (!strcmp(counter->name, "gpu__time_duration.sum"))
        return work_ns;
    switch (counter->blend) {
    case CLOCK:
        return divide(sums[index] * work_ns, ns);
    case RATE:
        return divide(sums[index], work_ns);
    case STEADY:
        return divide(sums[index], ns);
    case QUOTIENT:
        return divide(sums[index], sums[counter->denominator]);
    default:
        return sums[index];
    }
}

void ch_sampling_values(const struct ch_sampling *sampling, const double *sums, double work_ns,
                        double *values)
{
    const struct state *state = (const struct state *)sampling;
    for (size_t i = 0; i < state->asked.count; i++)
        values[i] = value_of(state, state->asked.items[i], sums, work_ns);
}

double ch_sampling_extra(const struct ch_sampling *sampling, const double *sums,
                         enum ch_extra extra)
{
    const struct state *state = (const struct state *)sampling;
    if (state->extras[extra] == ABSENT)
        return NAN;
    return value_of(state, state->extras[extra], sums, ch_sampling_ns(sampling, sums));
}
