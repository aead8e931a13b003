/* Writes made-up runs with known answers: make_run SCENARIO FOLDER [RECORDS]. Each call adds one
 * process to the folder. */
#include "base/clock.h"
#include "base/log.h"
#include "base/vector.h"
#include "record/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { THREAD = 11, STREAM = 7, GAP_NS = 500 };
enum { FLOPS, READ_BYTES, WRITTEN_BYTES, OCCUPANCY, EVENT_COUNT };

static uint64_t now, correlation, record_count;
static size_t value_count = EVENT_COUNT;
static const char *method = "replay";

struct launch {
    const char *name;
    uint64_t ns; /* 0 if it is not traced */
    uint32_t blocks;
    ch_scope_id scope;
    const double *values;
    const char *cause; /* with neither values nor a cause, it is not selected */
};

static void write_device(const char *name)
{
    struct ch_record_device device = {.name = ch_store_string(name),
                                      .sm_count = 100,
                                      .peak_fp16 = 2e13,
                                      .peak_fp32 = 1e13,
                                      .peak_dram_bytes = 1e12};
    ch_store_write(&device);
}

static void write_event(uint32_t index, const char *name, const char *unit, uint32_t flags)
{
    struct ch_record_event event = {.index = index,
                                    .name = ch_store_string(name),
                                    .unit = ch_store_string(unit),
                                    .flags = flags};
    ch_store_write(&event);
}

static void write_events(void)
{
    write_event(FLOPS, "flop_count_sp", "flop", 0);
    write_event(READ_BYTES, "dram_read_bytes", "byte", 0);
    write_event(WRITTEN_BYTES, "DRAM__bytes_write.sum", "byte", 0);
    write_event(OCCUPANCY, "achieved_occupancy", "percent", CH_EVENT_RATIO);
}

static void write_term(uint32_t index, const char *name)
{
    struct ch_record_term term = {.index = index, .name = ch_store_string(name)};
    ch_store_write(&term);
}

static void write_recipe(uint32_t event, const char *text)
{
    struct ch_record_recipe recipe = {.event = event, .text = ch_store_string(text)};
    ch_store_write(&recipe);
}

/* Each launch then has two more values: its occupancy times its active cycles, and those. */
static void write_events_and_terms(void)
{
    write_events();
    write_term(EVENT_COUNT, "occupancy*cycles");
    write_term(EVENT_COUNT + 1, "cycles");
    write_recipe(OCCUPANCY, "occupancy*cycles cycles /");
    value_count = EVENT_COUNT + 2;
}

static struct ch_gpu_span write_call(const char *name, ch_scope_id scope, uint64_t gpu_ns)
{
    struct ch_record_call call = {.start_ns = now,
                                  .end_ns = now + GAP_NS / 2,
                                  .correlation = ++correlation,
                                  .thread = THREAD,
                                  .name = ch_store_string(name),
                                  .scope = scope};
    ch_store_write(&call);
    now += GAP_NS + gpu_ns;
    return (struct ch_gpu_span){
        .start_ns = now - gpu_ns, .end_ns = now, .correlation = correlation, .stream = STREAM};
}

static void write_measurement(const double *values, const char *cause)
{
    struct ch_record_measurement measurement = {.correlation = correlation,
                                                .cause = ch_store_string(cause),
                                                .method = ch_store_string(method),
                                                .coverage = 1};
    ch_store_write_with(&measurement, values, values ? value_count * sizeof(double) : 0);
}

static void write_launch(struct launch launch)
{
    struct ch_gpu_span span = write_call("cudaLaunchKernel", launch.scope, launch.ns);
    struct ch_kernel_shape shape = {.name = ch_store_string(launch.name),
                                    .grid = {launch.blocks, 1, 1},
                                    .block = {256, 1, 1},
                                    .registers = 64};
    struct ch_record_kernel kernel = {.span = span, .shape = shape};
    if (launch.ns)
        ch_store_write(&kernel);
    if (!launch.values && !launch.cause)
        return;
    struct ch_record_launch launch_record = {.time_ns = span.start_ns,
                                             .correlation = correlation,
                                             .shape = shape,
                                             .occupancy = {50, 4, 32, {8, 4, CH_NO_LIMIT, 32}}};
    ch_store_write(&launch_record);
    write_measurement(launch.values, launch.cause);
}

static void write_upload(uint64_t bytes, uint64_t ns, enum ch_stored_memory kind, ch_scope_id scope)
{
    struct ch_record_copy copy = {.span = write_call("cudaMemcpy", scope, ns),
                                  .bytes = bytes,
                                  .direction = CH_DIRECTION_HTOD,
                                  .from_kind = kind,
                                  .to_kind = CH_STORAGE_DEVICE};
    ch_store_write(&copy);
}

static ch_scope_id scope_of(ch_scope_id parent, const char *name)
{
    return ch_store_scope(parent, 0, ch_store_string(name));
}

static void end_range(const char *name, uint64_t start_ns)
{
    struct ch_record_range range = {
        .start_ns = start_ns, .end_ns = now, .name = ch_store_string(name), .thread = THREAD};
    ch_store_write(&range);
}

static void write_overhead(const char *what, uint64_t from_ns, uint64_t to_ns)
{
    struct ch_record_overhead overhead = {
        .start_ns = now + from_ns, .end_ns = now + to_ns, .what = ch_store_string(what)};
    ch_store_write(&overhead);
}

static void known(void)
{
    write_device("Test GPU");
    write_events_and_terms();
    struct ch_record_filter filter = {.text = ch_store_string("--per-class 1")};
    ch_store_write(&filter);
    ch_scope_id step = scope_of(0, "step"), inner = scope_of(scope_of(step, "inner"), "step");
    uint64_t start_ns = now;
    write_upload(1000000, 100000, CH_STORAGE_PINNED, step);
    write_upload(3000000, 100000, CH_STORAGE_PINNED, 0);
    write_upload(1000, 1000, CH_STORAGE_PAGEABLE, 0);
    write_launch(
        (struct launch){"uneven", 1000, 8, step, (double[]){1e6, 3e5, 2e5, 10, 200, 20}, NULL});
    write_launch(
        (struct launch){"uneven", 9000, 8, inner, (double[]){3e6, 1e6, 5e5, 20, 1600, 80}, NULL});
    end_range("step", start_ns);
    write_launch(
        (struct launch){"sampled", 5000, 4000, 0, (double[]){1e7, 1e5, 0, 49, 49, 1}, NULL});
    for (int i = 0; i < 3; i++)
        write_launch((struct launch){"sampled", 5000, 4000, 0, NULL, NULL});
    write_launch((struct launch){"refused", 2000, 4000, 0, NULL, "it can reach shared memory"});
    write_launch((struct launch){"holed", 700, 4000, 0, (double[]){5, NAN, 1, 12, 12, 1}, NULL});
    write_launch((struct launch){"holed", 800, 4000, 0, (double[]){6, 2, 1, 12, 36, 3}, NULL});
    write_overhead("replay", 0, 1000);
    write_overhead("pass", 100, 600);
}

static void untraced(void)
{
    write_events();
    write_launch((struct launch){"timeless", 0, 8, 0, (double[]){1, 1, 1, 10}, NULL});
    write_launch((struct launch){"timeless", 0, 8, 0, (double[]){2, 1, 1, 20}, NULL});
}

static void killed(void)
{
    write_launch((struct launch){"last", 1000, 1, 0, NULL, NULL});
    ch_store_dropped("the disk stalled", 1234);
    ch_store_flush();
    _exit(0);
}

static void awkward_names(void)
{
    static char long_name[50000];
    memset(long_name, 'x', sizeof long_name - 1);
    static const char *const names[] = {
        "</script><script>window.injected=1</script>",
        "<img src=x onerror=\"window.injected=1\">",
        "<!--<script>",
        "</SCRIPT ></style></title>&amp;",
        "quote\" back\\slash 'single' ${x} `tick` %s%n",
        "line\nbreak\r\ttab \033[2J \302\233 \342\200\250",
        "bad \377\376 \300\257 \355\240\200 utf-8 \342\202",
        "void \346\240\270<float, 3>(\360\237\230\200*)",
        "__proto__",
        "",
        long_name,
    };
    write_device(names[0]);
    write_events();
    write_event(EVENT_COUNT, names[1], names[5], CH_EVENT_UNKNOWN);
    struct ch_record_filter filter = {.text = ch_store_string(names[5])};
    ch_store_write(&filter);
    struct ch_record_name name_record = {
        .kind = CH_NAME_STREAM, .id = STREAM, .name = ch_store_string(names[1])};
    ch_store_write(&name_record);
    for (size_t i = 0; i < CH_COUNT_OF(names); i++) {
        uint64_t start_ns = now;
        double values[] = {1e6 * (double)(i + 1), 1e5, 1e5, 10};
        write_launch(
            (struct launch){names[i], 1000 * (i + 1), 8, scope_of(0, names[i]), values, NULL});
        write_launch((struct launch){names[i], 100, 8, 0, NULL, names[5]});
        end_range(names[i], start_ns);
        write_overhead(names[i], 0, 10);
        ch_store_error(names[i], names[i], 1, names[i]);
    }
}

/* Each turn writes 100 records: 49 launches with their calls, and two ranges. */
static void large(void)
{
    write_device("Test GPU");
    ch_scope_id scope = scope_of(scope_of(0, "step"), "inner");
    for (uint64_t turn = 0; turn < record_count / 100; turn++) {
        uint64_t start_ns = now;
        for (unsigned i = 0; i < 49; i++) {
            char name[32];
            snprintf(name, sizeof name, "kernel_%u", i);
            write_launch(
                (struct launch){name, 1000 + 97 * i + turn % 89, i + 1, scope, NULL, NULL});
        }
        end_range("inner", start_ns + 1);
        end_range("step", start_ns);
        if (turn % 64 == 0)
            ch_store_flush();
    }
}

static void unpopped(void)
{
    ch_scope_id scope = 0;
    for (uint64_t i = 0; i < record_count / 3; i++) {
        uint64_t start_ns = now;
        scope = scope_of(scope, "step");
        write_launch((struct launch){"kernel", 1000, 1, scope, NULL, NULL});
        struct ch_record_range range = {.start_ns = start_ns,
                                        .end_ns = start_ns + record_count * 1000,
                                        .name = ch_store_string("step"),
                                        .thread = THREAD,
                                        .flags = CH_RANGE_UNFINISHED};
        ch_store_write(&range);
    }
}

static void write_values(const char *name, const double *values)
{
    write_launch((struct launch){name, 1000, 8, 0, values, NULL});
}

/* The terms are hits, requests, two shares of a peak times cycles, a bound, and the cycles. */
static void ratios(void)
{
    static const char *const terms[] = {"hits", "requests", "a", "b", "unnamed", "cycles"};
    static const char *const names[] = {"hit_rate", "throughput", "busiest", "of_a_later_release"};
    for (uint32_t i = 0; i < CH_COUNT_OF(names); i++)
        write_event(i, names[i], "", CH_EVENT_RATIO);
    for (uint32_t i = 0; i < CH_COUNT_OF(terms); i++)
        write_term(4 + i, terms[i]);
    write_recipe(0, record_count ? "hits cycles /" : "hits requests / 100 *");
    write_recipe(1, "a cycles / b cycles / max unnamed cycles / atleast");
    write_recipe(3, "hits sqrt");
    value_count = 10;
    write_values("mixed", (double[]){100, 80, 1, 1, 10, 10, 80, 0, 1, 1});
    write_values("mixed", (double[]){0, 80, 2, 2, 0, 990, 20, 80, 1, 1});
    write_values("hidden", (double[]){0, 90, 1, 1, 0, 0, 10, 0, 90, 1});
    write_values("hidden", (double[]){50, 30, 1, 1, 1, 2, 30, 0, 0, 1});
}

/* In 1 us it can do 1e7 fp64, 2e7 fp32, 4e7 fp16, 2.56e7 fp64 tensor and 4.096e8 bf16 tensor flops,
 * and move 1e6 bytes of DRAM. */
static void write_hopper(const char *const *events, uint32_t count)
{
    struct ch_record_device device = {.name = ch_store_string("Test Hopper"),
                                      .major = 9,
                                      .sm_count = 100,
                                      .clock_khz = 1000000,
                                      .peak_fp16 = 4e13,
                                      .peak_fp32 = 2e13,
                                      .peak_fp64 = 1e13,
                                      .peak_dram_bytes = 1e12};
    ch_store_write(&device);
    for (uint32_t i = 0; i < count; i++)
        write_event(i, events[i], "", 0);
    write_term(count, CH_TERM_L2_PEAK);
    value_count = count + 1;
}

/* Each launch has 2,048 threads. */
static void roofline(void)
{
    static const char *const events[] = {
        "flop_count_dp",          "flop_count_sp",          "flop_count_hp",   "flop_count_tensor",
        "flop_count_tensor_fp64", "flop_count_tensor_bf16", "dram__bytes.sum", "lts__t_bytes.sum"};
    write_hopper(events, CH_COUNT_OF(events));
    write_values("dgemm", (double[]){3e3, 0, 0, 2.4e7, 2.4e7, 0, 1e5, 4e5, 4e6});
    write_values("attention", (double[]){0, 4e6, 0, 2.048e8, 0, 2.048e8, 2e5, 8e5, 4e6});
    write_values("fp4", (double[]){0, 0, 0, 5e8, 0, 0, 9e5, 9e5, 4e6});
    write_values("half2", (double[]){0, 0, 4e7, 0, 0, 0, 1e3, 1e3, 4e6});
    write_values("daxpy", (double[]){4096, 2048, 16384, 0, 0, 0, 8e5, 8e5, 4e6});
    write_values("sdot", (double[]){0, 1.8e5, 0, 0, 0, 0, 1e3, 2e3, 4e6});
    write_values("cached", (double[]){0, 1e6, 0, 0, 0, 0, 0, 3e6, 4e6});
    write_values("copy", (double[]){0, 0, 8192, 0, 0, 0, 9e5, 1e6, 4e6});
}

#define SASS(operation) "sm__sass_thread_inst_executed_op_" #operation "_pred_on.sum"

/* The list that roofline studies give Nsight Compute. The counters' time is 2 us. */
static void raw_roofline(void)
{
    static const char *const events[] = {"sm__cycles_elapsed.avg",
                                         "sm__cycles_elapsed.avg.per_second",
                                         SASS(dadd),
                                         SASS(dmul),
                                         SASS(dfma),
                                         SASS(fadd),
                                         SASS(fmul),
                                         SASS(ffma),
                                         SASS(hadd),
                                         SASS(hmul),
                                         SASS(hfma),
                                         "sm__inst_executed_pipe_tensor.sum",
                                         "dram__bytes.sum",
                                         "lts__t_bytes.sum"};
    write_hopper(events, CH_COUNT_OF(events));
    write_values("fp64",
                 (double[]){3e3, 1.5e9, 1e6, 2e6, 6e6, 0, 0, 0, 0, 0, 2048, 64, 1e5, 2e5, 8e6});
    write_values("fp32",
                 (double[]){3e3, 1.5e9, 0, 0, 0, 1e5, 2e5, 3e5, 0, 0, 0, 0, 1.8e6, 2e6, 8e6});
    write_values("fp16",
                 (double[]){3e3, 1.5e9, 0, 0, 0, 0, 0, 0, 1e6, 1e6, 9e6, 2e5, 1e5, 2e5, 8e6});
    write_values("mma", (double[]){3e3, 1.5e9, 0, 3e3, 0, 0, 0, 0, 0, 0, 0, 1e4, 1e6, 2e6, 8e6});
}

static void range_names(void)
{
    for (uint64_t i = 0; i < record_count; i++) {
        char name[32];
        uint64_t start_ns = now;
        snprintf(name, sizeof name, "step %" PRIu64, i);
        write_launch((struct launch){"kernel", 1000, 1, scope_of(0, name), NULL, NULL});
        end_range(name, start_ns);
    }
}

/* Each stream has two kernels, with as many registers as its number. */
static void many_streams(void)
{
    for (uint64_t i = 0; i < 2 * record_count; i++) {
        struct ch_record_kernel kernel = {.span = write_call("cudaLaunchKernel", 0, 1000),
                                          .shape.name = ch_store_string("kernel")};
        kernel.span.stream = kernel.shape.registers = (uint32_t)(1 + i % record_count);
        kernel.span.device = (int32_t)(kernel.span.stream % 2);
        ch_store_write(&kernel);
    }
}

/* Two kernels, of 1 and 2 us. */
static void write_whole_graph(ch_scope_id scope, const double *values, const char *cause)
{
    struct ch_gpu_span span = write_call("cudaGraphLaunch", scope, 3000);
    struct ch_record_kernel first = {.span = span, .shape.name = ch_store_string("first")};
    struct ch_record_kernel second = {.span = span, .shape.name = ch_store_string("second")};
    first.span.end_ns = second.span.start_ns = span.start_ns + 1000;
    first.shape.grid[0] = second.shape.grid[0] = 1;
    ch_store_write(&first);
    ch_store_write(&second);
    struct ch_record_launch launch = {.time_ns = span.start_ns,
                                      .correlation = correlation,
                                      .flags = CH_LAUNCH_WHOLE_GRAPH,
                                      .shape.name = ch_store_string("(a whole graph)")};
    ch_store_write(&launch);
    if (values || cause)
        write_measurement(values, cause);
}

static void traced_graph(void)
{
    write_whole_graph(scope_of(0, "step"), NULL, NULL);
}

static void counted_graphs(void)
{
    write_events_and_terms();
    ch_scope_id step = scope_of(0, "step");
    write_launch((struct launch){"first", 1000, 8, step, (double[]){100, 1, 1, 10, 10, 1}, NULL});
    method = "live";
    write_whole_graph(step, (double[]){600, 1, 1, 50, 150, 3}, NULL);
    write_whole_graph(0, NULL, "the counters were busy");
}

/* "step" is open from 1 to 11 us, and 4.5 us of that are ours. "idle" follows it, for 1 us. */
static void interrupted(void)
{
    write_overhead("replay", 4000, 7000);
    write_overhead("pass", 5000, 6000);
    write_overhead("backup", 0, 2000);
    write_overhead("collect", 10500, 11000);
    write_overhead("backup", 13000, 14000);
    uint64_t start_ns = now;
    now = start_ns + 11000;
    end_range("step", start_ns + 1000);
    now = start_ns + 12000;
    end_range("idle", start_ns + 11000);
}

/* One kernel, compiled twice, where every resource is a limit. */
static void alike_shapes(void)
{
    for (uint32_t registers = 64; registers <= 72; registers += 8) {
        struct ch_record_launch launch = {.time_ns = now,
                                          .correlation = ++correlation,
                                          .shape = {.name = ch_store_string("softmax"),
                                                    .grid = {8, 1, 1},
                                                    .block = {256, 1, 1},
                                                    .registers = registers},
                                          .occupancy = {50, 4, 32, {4, 4, 4, 4}}};
        ch_store_write(&launch);
    }
}

static void empty(void)
{
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*write)(void);
    } scenarios[] = {{"known", known},
                     {"untraced", untraced},
                     {"killed", killed},
                     {"names", awkward_names},
                     {"large", large},
                     {"unpopped", unpopped},
                     {"ratios", ratios},
                     {"roofline", roofline},
                     {"raw_roofline", raw_roofline},
                     {"range_names", range_names},
                     {"many_streams", many_streams},
                     {"traced_graph", traced_graph},
                     {"counted_graphs", counted_graphs},
                     {"interrupted", interrupted},
                     {"alike_shapes", alike_shapes},
                     {"empty", empty}};
    for (size_t i = 0; argc > 2 && i < CH_COUNT_OF(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        if (ch_store_open(argv[2]) != CH_OK) {
            ch_log("%s", ch_error_text());
            return EXIT_FAILURE;
        }
        record_count = argc > 3 ? strtoull(argv[3], NULL, 10) : 0;
        now = ch_now_ns();
        scenarios[i].write();
        ch_store_close();
        return EXIT_SUCCESS;
    }
    ch_log("usage: make_run SCENARIO FOLDER [RECORDS]");
    return EXIT_FAILURE;
}
