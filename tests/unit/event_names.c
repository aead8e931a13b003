/* Event names against GH100's real catalogue: examples, then seeded random and damaged names. */
#include "base/vector.h"
#include "event_sets.h"
#include "events/formula.h"
#include "events/listing.h"
#include "seeded.h"
#include "stderr_capture.h"
#include "vendor/cupti.h"
#include "vendor/driver.h"

#include <ctype.h>
#include <math.h>

enum { ROUNDS = 3000, DAMAGED_ROUNDS = 400, NAME_SIZE = 400 };

static void foreign_names_touch_nothing(void)
{
    const char *const names[] = {
        "",       "PAPI_TOT_CYC", "perf::CYCLES", "INST_RETIRED:ANY_P", "__x",      "skx::a__b",
        "a__b c", "ipcx",         "trace.",       "coretemp:::temp__1", ":device=0"};
    const struct ch_event *event;
    for (size_t i = 0; i < CH_COUNT_OF(names); i++)
        tap_ok(ch_event_lookup(names[i], &event) != CH_OK && !ch_cupti.cuptiGetVersion &&
                   !ch_driver.cuInit,
               "\"%s\" is refused with no CUDA library loaded", names[i]);
    tap_ok(event_of("Replay_Passes")->field == CH_REPLAY_PASSES && !ch_cupti.cuptiGetVersion,
           "bookkeeping needs no catalogue");
}

static void spellings_resolve(void)
{
    const char *const cases[][2] = {
        {"dram__bytes_read.sum", "dram__bytes_read.sum"},
        {"cudahook:::DRAM__Bytes_Read.SUM", "dram__bytes_read.sum"},
        {"dram__bytes_read", "dram__bytes_read.sum"},
        {"dram__bytes_read:stat=max:device=0", "dram__bytes_read.max"},
        {"dram__bytes_read.per_second", "dram__bytes_read.sum.per_second"},
        {"dram__bytes_read.per_second:stat=avg", "dram__bytes_read.avg.per_second"},
        {"lts__t_sector_hit_rate", "lts__t_sector_hit_rate.pct"},
        {"lts__t_sector_hit_rate:stat=ratio", "lts__t_sector_hit_rate.ratio"},
        {"smsp__average_warp_latency", "smsp__average_warp_latency.ratio"},
        {"sm__throughput", "sm__throughput.avg.pct_of_peak_sustained_elapsed"},
        {"sm__throughput:stat=max", "sm__throughput.max.pct_of_peak_sustained_elapsed"},
        {"sm__throughput.min", "sm__throughput.min.pct_of_peak_sustained_elapsed"},
        {"tpc.triagecompute.sm__cycles_active", "TPC.TriageCompute.sm__cycles_active.sum"},
        {"cudahook:::event:inst_executed:device=0", "smsp__inst_executed.sum"},
        {"metric:dram_read_bytes", "dram__bytes_read.sum"},
        {"Threads_Launched", "smsp__threads_launched.sum"},
    };
    for (size_t i = 0; i < CH_COUNT_OF(cases); i++)
        tap_ok(!strcmp(event_of(cases[i][0])->formula->steps[0].metric, cases[i][1]), "%s is %s",
               cases[i][0], cases[i][1]);
    tap_ok(event_of("cudahook:::ipc") == event_of("ipc"), "one name gives one event");
}

static void check_refusal(const char *name, ch_status want, const char *words)
{
    const struct ch_event *event;
    ch_status status = ch_event_lookup(name, &event);
    if (!tap_ok(status == want && strstr(ch_error_text(), words), "%.60s: %s", name, words))
        tap_note("status %d: %s", status, ch_error_text());
}

static void mistakes_are_explained(void)
{
    check_refusal("dram__byte_read.sum", CH_ENOEVENT, "try dram__bytes_read or");
    check_refusal("qqq__qqqqqq", CH_ENOEVENT, "papi_native_avail");
    check_refusal("dram__bytes_read.summ", CH_ENOEVENT, "try .sum");
    check_refusal("flop_cuont_dp", CH_ENOEVENT, "try flop_count_dp");
    check_refusal("cf_issued", CH_ENOEVENT, "no equivalent");
    check_refusal("local_memory_overhead", CH_ENOEVENT, "no equivalent on this GPU (GH100");
    check_refusal("dram__bytes_read:stat=mean", CH_EINVAL, "no suffix \".mean\"");
    check_refusal("dram__bytes_read.sum:stat=avg", CH_EINVAL, ":stat is its first part");
    check_refusal("dram__bytes_read:colour=red", CH_EINVAL, "unknown qualifier \":colour\"");
    check_refusal("dram__bytes_read:", CH_EINVAL, "unknown qualifier");
    check_refusal("dram__bytes_read:kind=htod", CH_EINVAL, "does not take");
    check_refusal("ipc:stat=sum", CH_EINVAL, "does not take");
    check_refusal("ipc:device=0:device=0", CH_EINVAL, "only once");
    const char *const bad[] = {
        "ipc:device",     "ipc:device=",    "ipc:device=-1",  "ipc:device=64",
        "ipc:device=0x1", "ipc:scale=0",    "ipc:scale=-1",   "ipc:scale=nan",
        "ipc:scale=.",    "ipc:scale=1.2.", "ipc:type=float", "ipc:device=99999999999999999999"};
    for (size_t i = 0; i < CH_COUNT_OF(bad); i++)
        check_refusal(bad[i], CH_EINVAL, "bad qualifier");
    char long_name[5000] = "dram__";
    memset(long_name + 6, 'a', sizeof long_name - 7);
    check_refusal(long_name, CH_EINVAL, "too long");
}

static void other_tools_names_get_hints(void)
{
    const char *const cases[][2] = {
        {"derived__memory_l1_conflicts_shared_nway", "section file"},
        {"sass__inst_executed_per_opcode", "run --sass"},
        {"memory_l2_theoretical_sectors_global", "run --sass"},
        {"smsp__pcsamp_warps_issue_stalled_wait", "--group stalls"},
        {"breakdown:sm__throughput.avg.pct_of_peak_sustained_elapsed", "parts of a throughput"},
        {"pmsampling:dram__bytes.sum", "sampled over time"},
        {"group:memory__first_level_cache_table", "list --groups"},
        {"nvlink__bandwidth", "nvidia-smi topo"},
        {"launch__uses_mps", "`cudahook list launch__`"},
        {"device__attribute_fbp_count", "`cudahook list device__`"},
        {"launch__grid_siz", "try launch__grid_size"},
        {"launch__kernel_name", "is text"},
        {"cuda:::dram__bytes_read", ":stat=avg"},
        {"regex:dram__.*", "only the command expands"},
        {"dram__bytes*", "only the command expands"},
    };
    for (size_t i = 0; i < CH_COUNT_OF(cases); i++)
        check_refusal(cases[i][0], CH_ENOEVENT, cases[i][1]);
}

static void trace_names(void)
{
    if (!CH_WITH_TRACE) {
        check_refusal("trace.kernel_ns", CH_ENOSUPPORT, "--disable-trace");
        return;
    }
    const struct ch_event *event = event_of("trace.memcpy_bytes:kind=DtoH:device=2");
    tap_ok(event->source == CH_SOURCE_TRACE && event->field == CH_TRACE_MEMCPY_BYTES &&
               event->kind == CH_KIND_DTOH && event->device == 2,
           "a trace event keeps its field, kind and device");
    tap_equal(event_of("trace.memcpy_ns")->kind, CH_KIND_ANY, "with no kind it covers all copies");
    check_refusal("trace.memcpy_ns:kind=up", CH_EINVAL, "htod, dtoh");
    check_refusal("trace.kernel_ns:kind=htod", CH_EINVAL, "does not take");
}

static void values_are_encoded(void)
{
    const struct ch_event *count = event_of("inst_executed");
    tap_equal(ch_event_encode(count, 2.5), 3, "a half rounds up");
    tap_equal(ch_event_encode(count, 0x1p53 - 1), (1LL << 53) - 1, "a large count is exact");
    tap_equal(ch_event_encode(event_of("ipc:scale=1000"), 1.2344), 1234, ":scale is fixed point");
    int64_t bits = ch_event_encode(event_of("ipc:type=double:scale=0.5"), 0.25);
    double value;
    memcpy(&value, &bits, sizeof value);
    tap_near(value, 0.125, 0, ":type=double gives the bits of a double");

    capture_begin();
    ch_event_encode(count, 0.4);
    ch_event_encode(event_of("ipc"), 0);
    ch_event_encode(event_of("ipc"), 20.4);
    tap_ok(!*capture_end(), "harmless rounding is silent");
    capture_begin();
    ch_event_encode(event_of("ipc"), 1.4);
    ch_event_encode(event_of("ipc"), 0.3);
    const char *text = capture_end();
    tap_ok(is_one_line(text) && strstr(text, ":scale"), "lossy rounding names :scale once");
    capture_begin();
    tap_equal(ch_event_encode(count, NAN), CH_NO_VALUE, "a NaN is marked");
    tap_contains(capture_end(), "has no value", "and reported");
    capture_begin();
    tap_equal(ch_event_encode(event_of("ipc"), 1e30), INT64_MAX, "an overflow saturates");
    tap_contains(capture_end(), "too large", "and is reported");
}

static void listing_is_whole(const struct ch_catalogue *catalogue)
{
    struct ch_listing listing;
    must(ch_listing_create(catalogue, CH_FOR_EVENT_SETS, &listing));
    size_t metrics = 0;
    size_t described = 0;
    for (size_t i = 0; i < listing.count; i++) {
        const struct ch_event *event = event_of(listing.names[i]);
        struct ch_description description;
        must(ch_event_describe(event, &description));
        bool is_metric = strstr(listing.names[i], "__");
        metrics += is_metric;
        described += description.text[0] &&
                     strlen(description.text) < sizeof description.text - 1 &&
                     is_metric == (strstr(description.text, "Suffixes") != NULL) &&
                     event->is_ratio == (strstr(description.text, "PAPI_accum") != NULL);
    }
    tap_ok(catalogue->metric_count - metrics <= 1,
           "the listing has every base metric, or all but one that CUPTI refuses");
    tap_equal(described, listing.count, "each has a whole description, and ratios a warning");
    ch_listing_free(&listing);
}

struct sample {
    char text[NAME_SIZE], metric[NAME_SIZE];
    int device, scale;
    bool as_double;
};

static void append(char *text, const char *format, ...) TAP_PRINTF(2);
static void append(char *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(text + strlen(text), NAME_SIZE - strlen(text), format, args);
    va_end(args);
}

/* A random metric, in either spelling and mixed case, with random qualifiers in random order. */
static struct sample random_sample(const struct ch_catalogue *catalogue)
{
    const struct ch_metric *metric = &catalogue->metrics[seeded_below(catalogue->metric_count)];
    const struct ch_suffixes *suffixes = &catalogue->suffixes[metric->type];
    const char *suffix = suffixes->names[seeded_below(suffixes->count)];
    int stat_length = seeded_below(2) ? (int)strcspn(suffix + 1, ".") : -1;
    struct sample sample = {.device = (int)seeded_below(65) - 1,
                            .scale = seeded_below(2) ? 1 : 1 + (int)seeded_below(100000),
                            .as_double = seeded_below(2)};
    append(sample.metric, "%s%s", metric->name, suffix);
    append(sample.text, "%s%s", metric->name, suffix + stat_length + 1);
    for (size_t i = seeded_below(4), left = 4; left; i++, left--) {
        if (i % 4 == 0 && stat_length > 0)
            append(sample.text, ":stat=%.*s", stat_length, suffix + 1);
        if (i % 4 == 1 && sample.device != CH_ALL_DEVICES)
            append(sample.text, ":device=%d", sample.device);
        if (i % 4 == 2 && sample.scale != 1)
            append(sample.text, ":scale=%d", sample.scale);
        if (i % 4 == 3 && sample.as_double)
            append(sample.text, ":type=double");
    }
    for (char *letter = sample.text; *letter; letter++)
        *letter = (char)(seeded_below(4) ? *letter : toupper((unsigned char)*letter));
    return sample;
}

static bool means_what_it_says(const struct sample *sample)
{
    const struct ch_event *event = event_of(sample->text);
    return !strcmp(event->name, sample->text) && event->formula->step_count == 1 &&
           !strcmp(event->formula->steps[0].metric, sample->metric) &&
           event->device == sample->device && event->scale == sample->scale &&
           event->as_double == sample->as_double;
}

/* Either it is refused with a reason, or it still names a metric that exists. */
static bool survives_damage(struct sample *sample, const struct ch_catalogue *catalogue)
{
    static const char marks[] = ":=._ -%\n\xff"
                                "9a";
    for (size_t left = 1 + seeded_below(3); left; left--)
        sample->text[seeded_below(strlen(sample->text))] = marks[seeded_below(sizeof marks)];
    ch_error_set("%s", "");
    const struct ch_event *event;
    ch_status status = ch_event_lookup(sample->text, &event);
    if (status != CH_OK)
        return (status == CH_EINVAL || status == CH_ENOEVENT) && *ch_error_text();
    const struct ch_metric *metric = ch_catalogue_find(catalogue, event->formula->steps[0].metric);
    return metric && !strncasecmp(sample->text, metric->name, strlen(metric->name));
}

static void random_names(const struct ch_catalogue *catalogue)
{
    size_t understood = 0;
    size_t survived = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        struct sample sample = random_sample(catalogue);
        if (means_what_it_says(&sample))
            understood++;
        else
            tap_note("misread: %s", sample.text);
        survived += round < DAMAGED_ROUNDS && survives_damage(&sample, catalogue);
    }
    tap_equal(understood, ROUNDS, "random names mean what they say");
    tap_equal(survived, DAMAGED_ROUNDS, "damaged names are refused or still right");
}

int main(void)
{
    use_gh100();
    foreign_names_touch_nothing();
    const struct ch_catalogue *catalogue;
    tap_equal(ch_catalogue_open("GX999", &catalogue), CH_EINVAL, "an unknown chip is refused");
    tap_contains(ch_error_text(), "GH100", "with the known ones");
    must(ch_catalogue_open("GH100", &catalogue));
    if (ch_cupti_version() / 100 == 1300)
        tap_equal(catalogue->metric_count, 3650, "CUPTI 13.0 has 3,650 base metrics for GH100");
    spellings_resolve();
    mistakes_are_explained();
    other_tools_names_get_hints();
    trace_names();
    values_are_encoded();
    listing_is_whole(catalogue);
    random_names(catalogue);
    return tap_done();
}
