/* The public API: counters, and profiles that come and go in one process. */
#include "fake/traced.h"

#include "cudahook/cudahook.h"
#include "engine/engine.h"
#include "front/run/injection.h"
#include "read/rows.h"
#include "record/writer.h"
#include "services/nvtx/operators.h"
#include "services/timeline/service.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORK "smsp__inst_executed.sum"
#define TWO_PASSES WORK ",smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"
#define API_OK(call) ((call) == CUDAHOOK_SUCCESS ? (void)0 : fail_at(HERE, "%s", cudahook_error()))
#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

static char scratch[] = "/tmp/cudahook-api-XXXXXX";
static CUdeviceptr x;

/* In most cases the variant is whether the events need replay. */
static const char *events_of(int variant)
{
    return variant ? TWO_PASSES : WORK;
}

static void start(void)
{
    API_OK(cudahook_attach());
    start_program(LATE);
    x = allocate_zeroed(BYTES);
}

/* Good until the next call. */
static const char *folder(const char *name)
{
    static char path[128];
    snprintf(path, sizeof path, "%s/%d-%s", scratch, getpid(), name);
    return path;
}

static void expect_error(cudahook_status got, cudahook_status want, const char *part)
{
    expect_equal(got, want);
    if (!strstr(cudahook_error(), part))
        fail_at(HERE, "\"%s\" lacks \"%s\"", cudahook_error(), part);
}

static ch_status describe_row(void *text, const struct ch_kernel_row *row)
{
    const char *op = ch_process_innermost(row->process, row->scope, CH_DOMAIN_OP);
    const char *module = ch_process_innermost(row->process, row->scope, CH_DOMAIN_MODULE);
    char *end = strchr(text, '\0');
    expect(row->kernel && ch_process_device(row->process, 0));
    end += sprintf(end, "%s%s", end == text ? "" : " ", *op ? op : row->name);
    if (*module)
        end += sprintf(end, "@%s", module);
    if (row->values)
        sprintf(end, "=%g", row->values[0]);
    return CH_OK;
}

/* Each row is its operator or else its kernel, then "@" and any module, then "=" and any value. */
static void expect_rows(const char *name, const char *rows)
{
    char text[4096] = "";
    struct ch_run *run;
    ENGINE_OK(ch_run_open(folder(name), &run));
    for (size_t i = 0; i < run->processes.count; i++)
        expect(run->processes.items[i].complete && !run->processes.items[i].dropped);
    ENGINE_OK(ch_run_rows(run, &(struct ch_row_visitor){.kernel = describe_row}, text));
    ch_run_close(run);
    if (strcmp(text, rows) != 0)
        fail_at(HERE, "the rows are \"%s\", not \"%s\"", text, rows);
}

static double count_increments(struct cudahook_counter *counter, int launches)
{
    double values[2];
    struct cudahook_coverage coverage;
    API_OK(cudahook_counter_start(counter));
    increment(x, launches);
    API_OK(cudahook_counter_stop(counter, values, &coverage));
    expect_equal(coverage.measured, launches);
    expect_equal(coverage.unmeasured, 0);
    return values[0];
}

static void profile_increments(const char *name, const char *events, const char *const *options,
                               int launches)
{
    API_OK(cudahook_profile_start(folder(name), events, options));
    increment(x, launches);
    API_OK(cudahook_profile_stop());
}

static void counter_starts_from_zero(int variant)
{
    struct cudahook_counter *counter;
    start();
    API_OK(cudahook_counter_create(events_of(variant), &counter));
    expect(!strcmp(cudahook_counter_name(counter, 0), WORK));
    expect(!cudahook_counter_name(counter, cudahook_counter_size(counter)));
    expect_equal(count_increments(counter, 2), 500 + 501);
    increment(x, 1);
    expect_equal(count_increments(counter, 1), 503);
    expect_words(x, 4);
    cudahook_counter_destroy(counter);
}

static void counters_linger(int variant)
{
    struct cudahook_counter *counter;
    start();
    API_OK(cudahook_counter_create(events_of(variant), &counter));
    count_increments(counter, 1);
    allocate_zeroed(BYTES);
    expect_equal(fake_usage().held_counters, 1);
    set_setting("LINGER_MS", "1");
    count_increments(counter, 1);
    for (int i = 0; i < 1000 && fake_usage().held_counters; i++)
        usleep(10000);
    expect_equal(fake_usage().held_counters, 0);
    expect_equal(fake_usage().device_bytes, 0);
    expect_equal(count_increments(counter, 1), 502);
    cudahook_counter_destroy(counter);
}

static void unmeasured_total_is_no_number(int variant)
{
    struct cudahook_counter *counter;
    struct cudahook_coverage coverage;
    double values[2];
    set_setting("EXCLUDE", "increment");
    start();
    API_OK(cudahook_counter_create(events_of(variant), &counter));
    API_OK(cudahook_counter_start(counter));
    increment(x, 3);
    API_OK(cudahook_counter_stop(counter, values, &coverage));
    expect(isnan(values[0]) && strstr(coverage.cause, "it is excluded"));
    expect_equal(coverage.unmeasured, 3);
    cudahook_counter_destroy(counter);
}

static void profiles_follow_each_other(int variant)
{
    start();
    profile_increments("a", events_of(variant), NULL, 2);
    increment(x, 1);
    profile_increments("b", events_of(!variant), OPTIONS("skip=1", "count=1"), 3);
    profile_increments("c", NULL, NULL, 1);
    API_OK(cudahook_detach());
    expect(!fake_usage().is_subscribed);
    profile_increments("d", WORK, NULL, 1);
    expect_rows("a", "increment=500 increment=501");
    expect_rows("b", "increment increment=504 increment");
    expect_rows("c", "increment");
    expect_rows("d", "increment=507");
    expect_words(x, 8);
}

static void sampled_profiles(int unused)
{
    (void)unused;
    set_setting("SAMPLE_US", "1000"); /* leaves a busy machine time to decode */
    start();
    profile_increments("a", WORK, OPTIONS("method=sample"), 2);
    increment(x, 1);
    profile_increments("b", WORK, OPTIONS("method=sample"), 1);
    profile_increments("c", TWO_PASSES, NULL, 1);
    profile_increments("d", WORK, OPTIONS("method=sample"), 1);
    expect_rows("a", "increment=500 increment=501");
    expect_rows("b", "increment=503");
    expect_rows("c", "increment=504");
    expect_rows("d", "increment=505");
}

static void counter_beside_profile(int variant)
{
    struct cudahook_counter *counter;
    start();
    API_OK(cudahook_counter_create(TWO_PASSES, &counter));
    API_OK(cudahook_profile_start(folder("a"), events_of(variant), NULL));
    expect_equal(count_increments(counter, 1), 500);
    increment(x, 1);
    API_OK(cudahook_profile_stop());
    expect_rows("a", "increment=500 increment=501");
    cudahook_counter_destroy(counter);
}

static void under_the_command(int variant)
{
    set_setting("TRACE", folder("outer"));
    set_setting("EVENTS", WORK);
    set_setting("LAUNCHES", "2");
    expect_equal(InitializeInjection(), 1);
    start();
    increment(x, 1);
    profile_increments("inner", events_of(variant), NULL, 3);
    increment(x, 2);
    expect_error(cudahook_detach(), CUDAHOOK_ERROR_STATE, "cudahook run");
    ch_engine_flush();
    ch_timeline_end();
    ch_store_close();
    expect_rows("inner", "increment=501 increment=502 increment=503");
    expect_rows("outer",
                "increment=500 increment=501 increment=502 increment=503 increment=504 increment");
    end_case_attached();
}

static int64_t product_body(const void *arguments)
{
    fake_use_tensor_cores();
    return increment_body(arguments);
}

static void tensor_count_spans_fills(int unused)
{
    struct cudahook_counter *counter;
    struct cudahook_coverage coverage;
    double value;
    (void)unused;
    start();
    API_OK(cudahook_counter_create("flop_count_tensor_bf16", &counter));
    CUfunction product = make_kernel("product", product_body);
    API_OK(cudahook_counter_start(counter));
    uint64_t passes = fake_usage().passes;
    for (int i = 0; i < 100; i++) {
        OK(cuMemsetD32Async(x, 0, WORDS, NULL));
        launch(product, NULL, x, 0);
    }
    API_OK(cudahook_counter_stop(counter, &value, &coverage));
    expect_equal(value, 100 * 500);
    expect_equal(fake_usage().passes - passes, 1); /* which has no room for a range each */
    cudahook_counter_destroy(counter);
}

/* The variant is whether this process asked, or only inherited the variables. */
static void attaches_when_cuda_starts(int has_asked)
{
    if (has_asked)
        ENGINE_OK(ch_injection_await("/libcudahook.so"));
    else
        setenv("CUDAHOOK_AWAITS_CUDA", "1", 1);
    expect(ch_injection_is_free() && !fake_usage().is_subscribed);
    expect_equal(InitializeInjection(), 1);
    expect_equal(fake_usage().is_subscribed, has_asked);
    expect(!getenv("CUDA_INJECTION64_PATH") && !ch_store_is_open());
    API_OK(cudahook_detach());
    expect(!fake_usage().is_subscribed);
    expect_silence();
}

static void run_operator(const char *text)
{
    expect(ch_operators_push(text) >= 0);
    increment(x, 1);
    ch_operators_pop();
}

/* As PyTorch runs a derivative, and then adds up its results. */
static void run_derivative(const char *name, const char *numbers)
{
    char text[128];
    snprintf(text, sizeof text, "autograd::engine::evaluate_function: %s, op_id = 1", name);
    ch_operators_push(text);
    snprintf(text, sizeof text, "%s, %s", name, numbers);
    run_operator(text);
    run_operator("sum, op_id = 1");
    ch_operators_pop();
}

static void run_backward_pass(void)
{
    run_derivative("Loss", "seq = 13, op_id = 4");
    run_derivative("Relu", "seq = 12, op_id = 5");
    run_derivative("Mm", "seq = 11, op_id = 6");
    run_derivative("AccumulateGrad", "op_id = 7");
    run_derivative("Older", "seq = 9, op_id = 8");
    expect(!ch_operators_is_innermost());
}

static void backward_pass_has_modules(int unused)
{
    (void)unused;
    start();
    expect_equal(ch_operators_push("mm, op_id = 1"), -1);
    API_OK(cudahook_profile_start(folder("a"), "", NULL));
    expect_equal(ch_operators_push("a range of the program"), -1);
    cudahook_module_enter("net", 10);
    cudahook_module_enter("linear", 10);
    run_operator("mm, seq = 11, op_id = 1");
    cudahook_module_leave(12);
    run_operator("relu, seq = 12, op_id = 2, sizes = [[2]]");
    cudahook_module_leave(13);
    cudahook_module_leave(13);
    run_operator("loss, seq = 13, op_id = 3");
    run_in_thread(run_backward_pass);
    API_OK(cudahook_profile_stop());
    expect_rows("a", "mm@linear relu@net loss Loss sum Relu@net sum@net Mm@linear sum@linear "
                     "AccumulateGrad@linear sum@linear Older sum");
}

static void mistakes_with_counters(int unused)
{
    struct cudahook_counter *counter, *second;
    struct cudahook_coverage coverage;
    double value;
    (void)unused;
    start();
    expect_error(cudahook_counter_create("flop_cuont_sp", &counter), CUDAHOOK_ERROR_EVENT,
                 "flop_cuont_sp");
    expect_error(cudahook_counter_create(" ,", &counter), CUDAHOOK_ERROR_ARGUMENT, "name from 1");
    expect_error(cudahook_counter_create("launch__grid_size", &counter), CUDAHOOK_ERROR_EVENT,
                 "launch");
    API_OK(cudahook_counter_create(WORK "," WORK, &counter));
    API_OK(cudahook_counter_create("occupancy", &second));
    expect_equal(cudahook_counter_size(counter), 1);
    expect(!strcmp(cudahook_counter_name(second, 0), "achieved_occupancy"));
    expect_error(cudahook_counter_stop(counter, &value, &coverage), CUDAHOOK_ERROR_STATE,
                 "not running");
    API_OK(cudahook_counter_start(counter));
    expect_error(cudahook_counter_start(second), CUDAHOOK_ERROR_STATE, "counting already");
    expect_error(cudahook_detach(), CUDAHOOK_ERROR_STATE, "end the count");
    cudahook_counter_destroy(counter);
    cudahook_counter_destroy(second);
}

static void mistakes_with_profiles(int unused)
{
    (void)unused;
    start();
    expect_error(cudahook_profile_stop(), CUDAHOOK_ERROR_STATE, "no profile");
    expect_error(cudahook_profile_start(NULL, WORK, NULL), CUDAHOOK_ERROR_ARGUMENT, "empty");
    expect_error(cudahook_profile_start(folder("a"), "nothing", NULL), CUDAHOOK_ERROR_EVENT,
                 "nothing");
    expect_error(cudahook_profile_start(folder("a"), WORK, OPTIONS("kernel=(")),
                 CUDAHOOK_ERROR_ARGUMENT, "regular expression");
    expect_error(cudahook_profile_start(folder("a"), WORK, OPTIONS("skip=x")),
                 CUDAHOOK_ERROR_ARGUMENT, "whole number");
    expect_error(cudahook_profile_start(folder("a"), WORK, OPTIONS("sass=1")),
                 CUDAHOOK_ERROR_ARGUMENT, "no option");
    API_OK(cudahook_profile_start(folder("a"), WORK, NULL));
    expect_error(cudahook_profile_start(folder("b"), WORK, NULL), CUDAHOOK_ERROR_STATE,
                 "running already");
    increment(x, 1);
    API_OK(cudahook_profile_stop());
    expect_error(cudahook_profile_start(folder("a"), WORK, NULL), CUDAHOOK_ERROR_ARGUMENT,
                 "holds a run");
    expect_rows("a", "increment=500");
}

static void child_is_refused(int unused)
{
    int status = 0;
    (void)unused;
    start();
    API_OK(cudahook_profile_start(folder("a"), WORK, NULL));
    increment(x, 1);
    pid_t child = fork();
    if (!child) {
        cudahook_module_enter("net", 1);
        _exit((int)cudahook_profile_stop());
    }
    expect(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == CUDAHOOK_ERROR_STATE);
    API_OK(cudahook_profile_stop());
    expect_rows("a", "increment=500");
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

int main(int argc, char **argv)
{
    static const struct named_case each_way[] = {
        {counter_starts_from_zero, "a counter starts from zero each time"},
        {counters_linger, "the counters are kept for a while, and then given up"},
        {unmeasured_total_is_no_number, "a total with no measured launch is no number"},
        {profiles_follow_each_other, "profiles follow each other"},
        {counter_beside_profile, "a counter runs inside a profile"},
        {under_the_command, "a profile under the command, which misses no launch"},
    };
    cases_begin(argc, argv);
    prepare_counting();
    if (!mkdtemp(scratch))
        return EXIT_FAILURE;
    for (size_t i = 0; i < 2 * CH_COUNT_OF(each_way); i++)
        run_case(each_way[i / 2].body, (int)(i % 2), "%s: %s", each_way[i / 2].name,
                 i % 2 ? "replayed" : "live");
    run_case(sampled_profiles, 0, "sampled profiles take turns with others");
    run_case(tensor_count_spans_fills, 0, "a count of tensor flops does not pause for fills");
    run_case(attaches_when_cuda_starts, 1, "it attaches when CUDA starts, and can detach");
    run_case(attaches_when_cuda_starts, 0, "a program that inherits the variables is left alone");
    run_case(backward_pass_has_modules, 0, "the backward pass has the modules of the forward pass");
    run_case(mistakes_with_counters, 0, "mistakes with counters");
    run_case(mistakes_with_profiles, 0, "mistakes with profiles leave nothing behind");
    run_case(child_is_refused, 0, "a forked child cannot end its parent's profile");
    nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return cases_end();
}
