/* What the injected library writes to the run folder, for each way of choosing launches. */
#include "fake/counting.h"
#include "fake/program.h"

#include "front/observer.h"
#include "front/parts.h"
#include "front/run/injection.h"
#include "read/rows.h"
#include "record/writer.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORK "smsp__inst_executed.sum"
#define SECOND_PASS "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"

static char folder[] = "/tmp/cudahook-launcher-XXXXXX";
static CUdeviceptr x;

/* The timeline's records never come in, so that only the chosen launches have rows. */
void __wrap_ch_buffers_collect(void);
void __wrap_ch_buffers_collect(void)
{
}

/* The variant is whether the events need replay. Settings come in pairs, and end with NULL. */
static void start_injected(int variant, const char *const *settings)
{
    expect(mkdtemp(folder));
    set_setting("TRACE", folder);
    set_setting("EVENTS", variant ? WORK "," SECOND_PASS : WORK);
    for (; settings && *settings; settings += 2)
        set_setting(settings[0], settings[1]);
    expect_equal(InitializeInjection(), 1);
    start_program(LATE);
    x = allocate_zeroed(BYTES);
}

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

static ch_status describe_row(void *text, const struct ch_kernel_row *row)
{
    char *end = strchr(text, '\0');
    end += sprintf(end, "%s%s", end == text ? "" : " ", row->name);
    if (*row->cause)
        end += sprintf(end, "!");
    if (row->values && !isnan(row->values[0]))
        sprintf(end, "=%g", row->values[0]);
    return CH_OK;
}

static struct ch_run *end_run(void)
{
    struct ch_run *run;
    ch_engine_flush();
    ch_store_close();
    ENGINE_OK(ch_run_open(folder, &run));
    expect_equal(run->processes.count, 1);
    return run;
}

/* Each row is its kernel's name, then "=" and its first value, or "!" if it has a cause instead. */
static _Noreturn void expect_rows_of(struct ch_run *run, const char *rows)
{
    static char text[4096];
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = describe_row}, text));
    unlink(run->processes.items[0].path);
    rmdir(folder);
    ch_run_close(run);
    if (strcmp(text, rows) != 0)
        fail_at(HERE, "the rows are \"%s\", not \"%s\"", text, rows);
    end_case_attached();
}

#define expect_rows(rows) expect_rows_of(end_run(), rows)

static CUresult launch_grid(unsigned blocks)
{
    struct arguments given = {x, WORDS, 0};
    void *parameters[] = {&given.x, &given.count, &given.y};
    return CU(
        cuLaunchKernel(kernels.increment, blocks, 1, 1, 256, 1, 1, 0, NULL, parameters, NULL));
}

static void every_launch(int variant)
{
    start_injected(variant, NULL);
    increment(x, 3);
    expect_words(x, 3);
    expect_equal(fake_usage().checkpoints_saved, 0);
    expect_rows("increment=500 increment=501 increment=502");
}

static ch_status check_method_and_terms(void *method, const struct ch_kernel_row *row)
{
    const struct ch_record_term *cycles = ch_process_term(row->process, "sm__cycles_active.sum");
    expect(!strcmp(row->method, method) && row->coverage == 1);
    expect(ch_process_recipe(row->process, 1) && cycles);
    expect(ch_row_term(row, cycles->index) == row->values[0]); /* the fake's sums are all alike */
    return CH_OK;
}

static void method_and_terms(int variant)
{
    start_injected(variant, SETTINGS("EVENTS", variant ? WORK ",achieved_occupancy," SECOND_PASS
                                                       : WORK ",achieved_occupancy"));
    increment(x, 2);
    struct ch_run *run = end_run();
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = check_method_and_terms},
                          variant ? "replay" : "live"));
    expect_rows_of(run, "increment=500 increment=501");
}

static ch_status check_estimate(void *unused, const struct ch_kernel_row *row)
{
    (void)unused;
    expect(!strcmp(row->method, "rotate") && row->coverage > 0 && row->coverage < 1);
    return CH_OK;
}

/* With one of a class selected, the launches that are passed over supply the other pass. */
static void estimated(int is_per_class)
{
    start_injected(true, is_per_class ? SETTINGS("PER_CLASS", "1") : NULL);
    OK(cuIpcGetMemHandle(&(CUipcMemHandle){0}, x));
    for (int i = 0; i < 3; i++) {
        OK(cuMemsetD32Async(x, 0, WORDS, NULL));
        increment(x, 1);
    }
    struct ch_run *run = end_run();
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = check_estimate}, NULL));
    expect_rows_of(run,
                   is_per_class ? "increment=500" : "increment=500 increment=500 increment=500");
}

static int64_t multiply(const void *arguments)
{
    fake_use_tensor_cores();
    return increment_body(arguments);
}

static ch_status check_tensor_row(void *rows, const struct ch_kernel_row *row)
{
    expect(row->values && row->values[0] == WORDS + (*(int *)rows)++);
    expect(row->values[1] == row->values[0]); /* a pushed range would add a gap */
    expect(row->values[2] == (strcmp(row->name, "product") ? 0 : row->values[0]));
    return CH_OK;
}

static void few_tensor_launches(int unused)
{
    enum { LAUNCHES = 400, EVERY = 20 };
    (void)unused;
    start_injected(
        true,
        SETTINGS("EVENTS", WORK ",gpu__time_duration.sum,op_count_tensor_int8,flop_count_tensor"));
    CUfunction product = make_kernel("product", multiply);
    for (int i = 0; i < LAUNCHES; i++)
        launch(i % EVERY == 3 ? product : kernels.increment, NULL, x, 0);
    expect_words(x, LAUNCHES);
    int rows = 0;
    struct ch_run *run = end_run();
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = check_tensor_row}, &rows));
    expect_equal(rows, LAUNCHES);
    unlink(run->processes.items[0].path);
    rmdir(folder);
    end_case_attached();
}

static void durations_alone(int unused)
{
    (void)unused;
    start_injected(false, SETTINGS("EVENTS", "gpu__time_duration.sum"));
    increment(x, 2);
    struct ch_run *run = end_run();
    expect_equal(fake_usage().replayed_kernels, CH_WITH_TRACE ? 2 : 0);
    expect_rows_of(run, "increment=500 increment=501");
}

static void skip_and_count(int variant)
{
    start_injected(variant, SETTINGS("SKIP", "2", "LAUNCHES", "2"));
    for (int i = 0; i < 6; i++) {
        expect_equal(launch_grid(0), CUDA_ERROR_INVALID_VALUE);
        increment(x, 1);
    }
    expect_words(x, 6);
    expect_rows("increment=502 increment=503");
}

static void per_class(int variant)
{
    static const unsigned grids[] = {2, 2, 2, 3, 2, 3, 3};
    start_injected(variant, SETTINGS("PER_CLASS", "2"));
    for (size_t i = 0; i < CH_COUNT_OF(grids); i++)
        expect_equal(launch_grid(grids[i]), CUDA_SUCCESS);
    expect_rows("increment=500 increment=501 increment=503 increment=505");
}

static void by_name(int variant)
{
    start_injected(variant, SETTINGS("KERNEL", "^scale$", "SKIP", "1"));
    CUfunction scale = make_kernel("_Z5scaleIfEvPT_", increment_body);
    for (int i = 0; i < 2; i++) {
        increment(x, 1);
        launch(scale, NULL, x, 0);
    }
    expect_rows("void scale<float>(float*)=503");
}

static void unselected_take_no_backup(int variant)
{
    start_injected(variant, SETTINGS("KERNEL", "chosen"));
    CUfunction chosen = make_kernel("chosen", increment_body);
    CUdeviceptr large = allocate_zeroed(64 << 20);
    increment(large, 2);
    expect_equal(fake_usage().bytes_saved, 0);
    launch(chosen, NULL, x, 0);
    increment(large, 2);
    launch(chosen, NULL, x, 0);
    ch_engine_flush();
    expect_rows("chosen=500 chosen=501");
}

static void *open_gate_soon(void *unused)
{
    usleep(30000);
    gate = 1;
    return unused;
}

static void excluded_kernel_that_ends(int variant)
{
    pthread_t thread;
    start_injected(variant, SETTINGS("EXCLUDE", "spin", "GRACE_MS", "5000"));
    launch(kernels.spin, NULL, x, 0);
    expect_equal(pthread_create(&thread, NULL, open_gate_soon, NULL), 0);
    increment(x, 1);
    pthread_join(thread, NULL);
    expect_rows("increment=501");
}

static void excluded_kernel_that_waits(int variant)
{
    start_injected(variant, SETTINGS("EXCLUDE", "spin", "GRACE_MS", "20"));
    launch(kernels.spin, NULL, x, 0);
    increment(x, 2);
    gate = 1;
    expect_words(x, 3);
    increment(x, 1);
    expect_rows("increment! increment! increment=503");
}

static void counters_held_elsewhere(int variant)
{
    start_injected(variant, NULL);
    fake_machine.counters_held = true;
    increment(x, 2);
    expect_words(x, 2);
    expect_rows("increment! increment!");
}

static void beside_an_event_set(int variant)
{
    start_injected(variant, NULL);
    increment(x, 1);
    struct ch_set *set = start_counting(REPLAYED);
    increment(x, 2);
    expect_counts(set, 2, 501 + 502, 0);
    ch_library_shutdown();
    increment(x, 1);
    expect_rows("increment=500 increment=501 increment=502 increment=503");
}

static void kernels_of_a_graph(int variant)
{
    start_injected(variant, SETTINGS("SKIP", "1", "LAUNCHES", "3"));
    increment_by_graph(x, 3, 2);
    expect_rows("increment=501 increment=502 increment=503");
}

/* A case is a forked process too, and the store is not closed before it is read here. */
static void worker_that_never_exits(int variant)
{
    struct ch_run *run;
    start_injected(variant, NULL);
    increment(x, 2);
    OK(cuStreamSynchronize(NULL));
    ENGINE_OK(ch_run_open(folder, &run));
    expect_rows_of(run, "increment=500 increment=501");
}

static ch_status check_columns(void *rows, const struct ch_kernel_row *row)
{
    expect(isnan(row->values[0]) && row->values[1] == 500000 && row->values[2] == 500);
    ++*(int *)rows;
    return CH_OK;
}

static void unknown_and_scaled_columns(int variant)
{
    start_injected(variant, SETTINGS("EVENTS", "ipx," WORK ":scale=1000,INST_EXECUTED"));
    increment(x, 1);
    struct ch_run *run = end_run();
    int rows = 0;
    expect(!strcmp(run->events.items[2].name, "INST_EXECUTED"));
    expect_equal(run->events.items[0].flags, CH_EVENT_UNKNOWN);
    expect_equal(run->processes.items[0].counts[CH_RECORD_ERROR], 1);
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = check_columns}, &rows));
    expect_equal(rows, 1);
    expect_rows_of(run, "increment");
}

static void filter_with_no_events(int variant)
{
    start_injected(variant, SETTINGS("EVENTS", "", "LAUNCHES", "2"));
    increment(x, 3);
    expect_equal(fake_usage().passes, 0);
    expect_rows("increment increment");
}

static ch_status check_facts(void *rows, const struct ch_kernel_row *row)
{
    int *seen = rows;
    expect_equal((int)row->values[0], 2 + *seen);
    expect_equal((int)row->values[1], 256000 * (2 + *seen));
    expect_equal((int)row->values[2], 9);
    ++*seen;
    return CH_OK;
}

#define FACTS                                                                                      \
    "launch__grid_size,launch__thread_count:scale=1000,device__attribute_compute_capability_major"

/* The variant is how many passes the events beside the facts take. */
static void facts_of_each_launch(int variant)
{
    static const char *const lists[] = {FACTS, FACTS "," WORK, FACTS "," WORK "," SECOND_PASS};
    start_injected(0, SETTINGS("EVENTS", lists[variant]));
    expect_equal(launch_grid(2), CUDA_SUCCESS);
    expect_equal(launch_grid(0), CUDA_ERROR_INVALID_VALUE);
    expect_equal(launch_grid(3), CUDA_SUCCESS);
    struct ch_run *run = end_run();
    int rows = 0;
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = check_facts}, &rows));
    expect_equal(rows, 2);
    expect_rows_of(run, "increment=2 increment=3");
}

static ch_status check_both_parts(void *unused, const struct ch_kernel_row *row)
{
    (void)unused;
    expect(row->values && row->values[0] == row->values[1] && row->values[3] == 1);
    return CH_OK;
}

/* Three rounds, so that each part comes first in one. */
static void links_beside_other_events(int variant)
{
    start_injected(
        variant, SETTINGS("EVENTS", "pcie__read_bytes," WORK "," SECOND_PASS ",sm__ctas_launched"));
    for (int round = 0; round < 3; round++) {
        increment(x, 2);
        ch_engine_flush();
    }
    expect_words(x, 6);
    expect_equal(fake_usage().passes, 3 * 3);
    expect_equal(fake_usage().sessions, 1 + 1 + 3); /* the first only warms CUPTI up */
    struct ch_run *run = end_run();
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = check_both_parts}, NULL));
    expect_rows_of(
        run, "increment=500 increment=501 increment=502 increment=503 increment=504 increment=505");
}

static atomic_bool is_in_background_pass, has_begun_a_pass;
static pthread_t launching_thread;

/* As CUPTI's does. */
static void shut_down_counters(void)
{
    expect(!is_in_background_pass);
}

static void stretch_passes(enum fake_call_kind kind, const char *function)
{
    (void)kind;
    if (strcmp(function, "cuptiRangeProfilerStart") != 0)
        return;
    if (!atomic_exchange(&has_begun_a_pass, true))
        expect_equal(atexit(shut_down_counters), 0);
    if (pthread_equal(pthread_self(), launching_thread))
        return;
    is_in_background_pass = true;
    usleep(100000);
    is_in_background_pass = false;
}

static void *launch_and_go_idle(void *unused)
{
    launching_thread = pthread_self();
    fake_machine.on_engine_call = stretch_passes;
    start_injected(true, NULL);
    char command[64];
    snprintf(command, sizeof command, "rm -r %s", folder);
    expect_equal(system(command), 0); // NOLINT(cert-env33-c)
    increment(x, 1);
    fake_let_time_pass();
    return unused;
}

/* Where the main thread has launched, even a handler that is newer than ours waits. */
static void exit_during_a_replay(int from_main)
{
    pthread_t thread;
    if (from_main) {
        launch_and_go_idle(NULL);
        expect_equal(atexit(shut_down_counters), 0);
    } else {
        expect_equal(pthread_create(&thread, NULL, launch_and_go_idle, NULL), 0);
        pthread_join(thread, NULL);
    }
    while (!is_in_background_pass)
        usleep(1000);
    exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {every_launch, "every launch has a row"},
        {method_and_terms, "a row has its method, and the terms of its ratios"},
        {skip_and_count, "skip and count, with refused launches between"},
        {per_class, "the first launches of each class"},
        {by_name, "a kernel by its bare name"},
        {unselected_take_no_backup, "launches that are not selected take no backup"},
        {excluded_kernel_that_ends, "a launch is measured once an excluded kernel has ended"},
        {excluded_kernel_that_waits, "an excluded kernel that waits for the host hangs nothing"},
        {counters_held_elsewhere, "launches are marked while the counters are held elsewhere"},
        {beside_an_event_set, "an event set of the program's own"},
        {worker_that_never_exits, "a forked worker has saved its rows when it has waited"},
        {kernels_of_a_graph, "filters count the kernels of a graph"},
    };
    cases_begin(argc, argv);
    for (size_t i = 0; i < 2 * CH_COUNT_OF(cases); i++)
        run_case(cases[i / 2].body, i % 2, "%s: %s", cases[i / 2].name, i % 2 ? "replay" : "live");
    run_case(unknown_and_scaled_columns, 0, "an unknown event is an empty column and an error");
    run_case(filter_with_no_events, 0, "filters apply with no events");
    for (int passes = 0; passes <= 2; passes++)
        run_case(facts_of_each_launch, passes, "a launch's facts, beside %d passes", passes);
    run_case(estimated, false, "launches that cannot be replayed get their class's estimate");
    run_case(estimated, true, "so does the only one that is selected");
    run_case(few_tensor_launches, 0, "launches with tensor work get those passes after the others");
    run_case(exit_during_a_replay, false,
             "CUPTI does not shut down under a replay in the background");
    run_case(exit_during_a_replay, true, "nor does any other library");
    run_case(durations_alone, 0,
             "durations are replayed only beside tracing, which lengthens them");
    run_case(links_beside_other_events, 0, "a link's metric has passes of its own");
    return cases_end();
}
