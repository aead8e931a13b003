/* Ties samples that were recorded on a card to their kernels: see tests/data/README.md. */
#include "tap.h"
#include "unit/event_sets.h"

#include "counters/combiner.h"
#include "methods/sample/ledger.h"

#include <math.h>

enum { MOST_SAMPLES = 256, MOST_KERNELS = 32, INTERVAL_NS = 100000, WARPS_AN_SM = 64 };

/* The columns of a sample. A kernel has the first four, as the range profiler counted them. */
enum {
    INSTRUCTIONS,
    WARPS,
    SM_CYCLES,
    READ,
    BUSY,
    CYCLES,
    BLOCKS,
    LAUNCHES,
    SWITCHING,
    SECTORS,
    COPIED,
    COLUMNS
};

struct sample {
    uint64_t start_ns, end_ns;
    double counts[COLUMNS];
};

static struct recording {
    struct sample samples[MOST_SAMPLES];
    struct kernel {
        struct ch_awaited launch;
        double truth[READ + 1];
    } kernels[MOST_KERNELS];
    size_t sample_count, kernel_count;
} recording;

static const char *const metrics[] = {"smsp__inst_executed.sum", "dram__bytes_read.sum",
                                      "sm__warps_active.avg.pct_of_peak_sustained_active",
                                      "dram__bytes_read.sum.per_second", "gpu__time_duration.sum"};
static struct ch_sampling *sampling;

static void read_numbers(char *text, double *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = strtod(text, &text);
}

static void add_line(char *line)
{
    char *rest = line + strcspn(line, " ");
    uint64_t start_ns = strtoull(rest, &rest, 10), end_ns = strtoull(rest, &rest, 10);
    if (*line == 's') {
        struct sample *sample = &recording.samples[recording.sample_count++];
        *sample = (struct sample){.start_ns = start_ns, .end_ns = end_ns};
        read_numbers(rest, sample->counts, COLUMNS);
        return;
    }
    struct kernel *kernel = &recording.kernels[recording.kernel_count++];
    kernel->launch = (struct ch_awaited){.range.kernel = "recorded",
                                         .correlation = (uint32_t)recording.kernel_count,
                                         .blocks = strtoull(rest, &rest, 10),
                                         .queued_ns = end_ns ? 0 : start_ns,
                                         .is_untraced = !end_ns,
                                         .start_ns = start_ns,
                                         .end_ns = end_ns};
    read_numbers(rest, kernel->truth, READ + 1);
}

static void load(const char *name)
{
    char path[4096], line[512];
    const char *top = getenv("TOP_SRCDIR");
    snprintf(path, sizeof path, "%s/tests/data/h200-samples.txt", top ? top : ".");
    FILE *file = fopen(path, "r");
    tap_require(file);
    recording.sample_count = recording.kernel_count = 0;
    for (bool is_wanted = false; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        if (*line == '#')
            is_wanted = !strcmp(line + 2, name);
        else if (is_wanted)
            add_line(line);
    }
    tap_require(fclose(file) == 0 && recording.kernel_count);
}

/* An image is an array of struct sample. These stand for the parts of CUPTI that read one. */

static double value_of(const char *metric, const struct sample *sample)
{
    static const char *const sums[COLUMNS] = {[INSTRUCTIONS] = "smsp__inst_executed.sum",
                                              [SM_CYCLES] = "sm__cycles_active.sum",
                                              [READ] = "dram__bytes_read.sum",
                                              [BLOCKS] = "gr__ctas_completed.sum",
                                              [LAUNCHES] = "gr__dispatch_count.sum",
                                              [SWITCHING] = "gpu__gr_cycles_active_cmd_ctxsw.sum",
                                              [SECTORS] = "lts__t_sectors.sum"};
    const double *counts = sample->counts;
    for (int i = 0; i < COLUMNS; i++)
        if (sums[i] && !strcmp(metric, sums[i]))
            return counts[i];
    if (strstr(metric, "cycles_elapsed"))
        return counts[CYCLES];
    if (strstr(metric, "compute_cycles_active"))
        return 100 * counts[BUSY] / counts[CYCLES];
    if (strstr(metric, "srcnode_hub"))
        return 100 * counts[COPIED] / counts[SECTORS];
    if (strstr(metric, "warps_active") && !strstr(metric, "pct"))
        return counts[SM_CYCLES] * WARPS_AN_SM;
    if (strstr(metric, "warps_active"))
        return 100 * counts[WARPS] / counts[SM_CYCLES] / WARPS_AN_SM;
    double ns = (double)(sample->end_ns - sample->start_ns);
    if (strstr(metric, "dram__bytes_read"))
        return 1e9 * counts[READ] / ns;
    return strstr(metric, "time_duration") ? ns : NAN;
}

static CUptiResult evaluate(CUpti_Profiler_Host_EvaluateToGpuValues_Params *request)
{
    const struct sample *samples = (const void *)request->pCounterDataImage;
    for (size_t i = 0; i < request->numMetrics; i++)
        request->pMetricValues[i] =
            value_of(request->ppMetricNames[i], &samples[request->rangeIndex]);
    return CUPTI_SUCCESS;
}

static ch_status create_sum(const uint8_t *model, size_t model_size, struct ch_sum *sum)
{
    (void)model, (void)model_size;
    struct sample *total = calloc(1, sizeof *total);
    *sum = (struct ch_sum){.image = (void *)total, .size = sizeof *total};
    return sum->image ? CH_OK : ch_fail_memory();
}

static ch_status add_to_sum(struct ch_sum *sum, const uint8_t *image, size_t size, size_t index)
{
    (void)image, (void)size;
    struct sample *total = (void *)sum->image;
    total->end_ns += recording.samples[index].end_ns - recording.samples[index].start_ns;
    for (int i = 0; i < COLUMNS; i++)
        total->counts[i] += recording.samples[index].counts[i];
    return CH_OK;
}

static void destroy_sum(struct ch_sum *sum)
{
    free(sum->image);
}

struct result {
    int exact, wrong, marked;
    const char *cause; /* the first */
};

static uint64_t take(void *ledger, const struct ch_piece *piece)
{
    ch_ledger_add_piece(ledger, piece);
    return 3 * (uint64_t)INTERVAL_NS;
}

static bool is_exact(const struct ch_outcome *outcome)
{
    const double *truth = recording.kernels[outcome->launch.correlation - 1].truth;
    const double large_read = 1e7, occupancy = 100 * truth[WARPS] / truth[SM_CYCLES] / WARPS_AN_SM;
    double got[CH_COUNT_OF(metrics)],
        ns = (double)(outcome->launch.end_ns - outcome->launch.start_ns);
    double points = ns > 8000 ? 3 : 7; /* a short kernel's occupancy varies from run to run */
    ch_sampling_values(sampling, outcome->sums, ns, got);
    return got[0] == truth[INSTRUCTIONS] &&
           (truth[READ] < large_read || fabs(got[1] / truth[READ] - 1) < 0.02) &&
           fabs(got[2] - occupancy) < points && fabs(got[3] * ns / 1e9 - got[1]) < 1 &&
           got[4] == ns;
}

static void settle(struct ch_ledger *ledger, bool is_final, struct result *result)
{
    double sums[64];
    struct ch_outcome outcome = {.sums = sums};
    while (ch_ledger_settle(ledger, is_final, &outcome)) {
        result->cause = result->cause ? result->cause : outcome.cause;
        ++*(outcome.cause ? &result->marked : is_exact(&outcome) ? &result->exact : &result->wrong);
    }
}

/* Decodes so many samples at a time, with the kernels' clock off by so much. */
static struct result attribute(size_t batch, int64_t shift_ns)
{
    double sums[64];
    struct result result = {0};
    struct ch_ledger ledger = {.sampling = sampling};
    struct ch_cutter cutter = {sampling, CH_SAMPLE_LAUNCHES, take, &ledger, sums, .is_stale = true};
    for (size_t i = 0; i < recording.kernel_count; i++) {
        struct ch_awaited launch = recording.kernels[i].launch;
        launch.start_ns = launch.end_ns = 0;
        must(ch_ledger_await(&ledger, &launch));
    }
    for (size_t i = recording.kernel_count; i-- > 0;) {
        const struct ch_awaited *launch = &recording.kernels[i].launch;
        if (!launch->is_untraced)
            ch_ledger_add_times(&ledger, launch->correlation, launch->start_ns + (uint64_t)shift_ns,
                                launch->end_ns + (uint64_t)shift_ns);
    }
    for (size_t first = 0; first < recording.sample_count; first += batch) {
        struct ch_samples samples = {.image = (void *)&recording.samples[first],
                                     .count = CH_MIN(batch, recording.sample_count - first),
                                     .interval_ns = INTERVAL_NS};
        for (size_t i = 0; i < samples.count; i++) {
            samples.times[i].start_ns = recording.samples[first + i].start_ns;
            samples.times[i].end_ns = recording.samples[first + i].end_ns;
        }
        must(ch_pieces_cut(&cutter, &samples));
        settle(&ledger, false, &result);
    }
    settle(&ledger, true, &result);
    ch_ledger_free(&ledger);
    return result;
}

static void all_are_exact(const char *name)
{
    load(name);
    for (size_t batch = 1; batch <= MOST_SAMPLES; batch *= 4)
        tap_equal(attribute(batch, 0).exact, recording.kernel_count,
                  "%s: every kernel is exact, with %zu samples a decoding", name, batch);
}

static void some_are_marked(const char *name, int fewest, const char *cause)
{
    load(name);
    struct result result = attribute(MOST_SAMPLES, 0);
    tap_ok(!result.wrong && result.marked >= fewest, "%s: %d are exact, %d marked and %d wrong",
           name, result.exact, result.marked, result.wrong);
    tap_contains(result.cause ? result.cause : "", cause, "and the cause is named");
}

static void wrong_clocks(void)
{
    int wrong = 0;
    load("apart");
    for (int64_t ns = -2 * (int64_t)INTERVAL_NS; ns <= 2 * (int64_t)INTERVAL_NS; ns += 1700)
        wrong += attribute(MOST_SAMPLES, ns).wrong;
    tap_equal(wrong, 0, "a clock that is off by up to two samples gives no wrong row");
    tap_equal(attribute(MOST_SAMPLES, 2000).exact + attribute(MOST_SAMPLES, -2000).exact,
              2 * recording.kernel_count, "and one that is 2 us off loses none");
}

static void lost_samples(const char *name)
{
    int wrong = 0, marked = 0;
    load(name);
    for (size_t i = 1; i < recording.sample_count; i++) {
        struct sample kept = recording.samples[i];
        recording.samples[i].start_ns = 1; /* as CUPTI gives the first after a loss */
        struct result result = attribute(MOST_SAMPLES, 0);
        wrong += result.wrong;
        marked += result.marked;
        recording.samples[i] = kept;
    }
    tap_ok(!wrong && marked >= (int)recording.kernel_count,
           "%s: the loss of any one sample marks its kernel", name);
}

static void expect_refusal(const char *metric, const char *reason)
{
    struct ch_sampling *refused = NULL;
    bool is_refused =
        ch_sampling_create("GH100", &metric, 1, CH_SAMPLE_LAUNCHES, &refused) != CH_OK;
    tap_contains(is_refused ? ch_error_text() : "", reason, "%s cannot be sampled", metric);
    ch_sampling_destroy(refused);
}

int main(void)
{
    use_gh100();
    expect_refusal("smsp__inst_executed.max", "cannot be added up");
    expect_refusal("lts__cycles_active.sum", "between kernels");
    expect_refusal("smsp__sass_thread_inst_executed_op_fadd_pred_on.sum", "lacks a counter");
    expect_refusal("lts__t_sector_hit_rate.pct", "one pass");
    must(ch_sampling_create("GH100", metrics, CH_COUNT_OF(metrics), CH_SAMPLE_LAUNCHES, &sampling));
    ch_cupti.cuptiProfilerHostEvaluateToGpuValues = evaluate;
    ch_combiner.create = create_sum;
    ch_combiner.add = add_to_sum;
    ch_combiner.destroy = destroy_sum;
    all_are_exact("apart");
    all_are_exact("untraced");
    some_are_marked("together", 20, "more than this one kernel");
    some_are_marked("overlap", 1, "more than this one kernel");
    some_are_marked("copy", 1, "a copy or fill");
    some_are_marked("neighbour", 1, "another process");
    wrong_clocks();
    lost_samples("apart");
    lost_samples("untraced");
    ch_sampling_destroy(sampling);
    return tap_done();
}
