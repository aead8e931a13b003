/* The sample method: a row is exact or marked, and nothing hangs. */
#include "fake/traced.h"

#include "front/observer.h"
#include "record/writer.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORK "smsp__inst_executed.sum"
#define SAMPLERS_OWN "fp64_busy_percent"

enum { MOST_ROWS = 1024, AUTO = 0, FORCED = 1 };

static struct row {
    int64_t work;
    char method[16], cause[256];
} rows[MOST_ROWS];

static unsigned row_count, most_selected = MOST_ROWS;
static CUdeviceptr x;

static struct ch_selection select_launch(const struct ch_offer *offer)
{
    (void)offer;
    return (struct ch_selection){.ticket = row_count < most_selected ? ++row_count : 0};
}

static struct row *open_row(uint64_t ticket)
{
    struct row *row = &rows[ticket - 1];
    expect(!*row->method && !*row->cause);
    return row;
}

static void on_measured(uint64_t ticket, const struct ch_values *values)
{
    struct row *row = open_row(ticket);
    row->work = (int64_t)values->items[0];
    snprintf(row->method, sizeof row->method, "%s", values->method);
}

static void on_unmeasured(uint64_t ticket, size_t launches, const char *cause)
{
    expect_equal(launches, 1);
    snprintf(open_row(ticket)->cause, sizeof rows->cause, "%s", cause);
}

static void on_cancelled(uint64_t ticket)
{
    on_unmeasured(ticket, 1, "cancelled");
}

static void observe(const char *second_event)
{
    static const struct ch_event *events[2];
    static const struct ch_observer observer = {.events = events,
                                                .event_count = 2,
                                                .select = select_launch,
                                                .measured = on_measured,
                                                .unmeasured = on_unmeasured,
                                                .cancelled = on_cancelled};
    ENGINE_OK(ch_event_lookup(WORK, &events[0]));
    ENGINE_OK(ch_event_lookup(second_event, &events[1]));
    ENGINE_OK(ch_observer_start(&observer));
}

/* A long interval leaves a busy machine time to decode. The timeline's file is not needed. */
static void start(int way, const char *second_event)
{
    char folder[] = "/tmp/cudahook-sampling-XXXXXX", command[64];
    expect(mkdtemp(folder));
    set_setting("TRACE", folder);
    set_setting("METHOD", way == FORCED ? "sample" : "auto");
    set_setting("SAMPLE_US", "1000");
    set_setting("WAIT_MS", "50");
    ENGINE_OK(ch_library_pin());
    snprintf(command, sizeof command, "rm -r %s", folder);
    expect_equal(system(command), 0); // NOLINT(cert-env33-c)
    start_program(LATE);
    x = allocate_zeroed(BYTES);
    observe(second_event);
}

/* Row n is that of the nth increment of x. */
static void expect_rows(unsigned first, unsigned end, const char *method)
{
    for (unsigned i = first; i < end; i++) {
        if (strcmp(rows[i].method, method) != 0)
            fail_at(HERE, "row %u has \"%s\" for %s: %s", i, rows[i].method, method, rows[i].cause);
        expect_equal(rows[i].work, WORDS + i);
    }
}

static void expect_marked(unsigned first, unsigned end, const char *cause)
{
    for (unsigned i = first; i < end; i++)
        if (!strstr(rows[i].cause, cause))
            fail_at(HERE, "row %u has the cause \"%s\", not %s", i, rows[i].cause, cause);
}

static _Noreturn void finish(unsigned launches)
{
    expect_equal(row_count, launches);
    expect_words(x, launches);
    end_case_attached();
}

static void among_copies(int way)
{
    start(way, SAMPLERS_OWN);
    CUdeviceptr y = allocate_zeroed(100 * BYTES);
    for (int i = 0; i < 10; i++) {
        increment(x, 2);
        zero(y, 100 * BYTES);
    }
    ch_engine_flush();
    expect_rows(0, 20, "sample");
    expect_equal(fake_usage().replayed_kernels, 0);
    expect_equal(fake_usage().samplers, 1);
    expect_silence();
    finish(20);
}

static void other_events_are_not_sampled(int way)
{
    start(way, "dram_read_bytes");
    increment(x, 3);
    ch_engine_flush();
    expect_rows(0, 3, way == FORCED ? "sample" : "live");
    finish(3);
}

static void events_beyond_the_sampler(int way)
{
    start(way, "flop_count_sp");
    increment(x, 2);
    ch_engine_flush();
    expect_marked(0, 2, "its events cannot be sampled");
    finish(2);
}

static void two_streams(int way)
{
    start(way, SAMPLERS_OWN);
    CUstream streams[] = {make_stream(), make_stream()};
    for (int i = 0; i < 10; i++)
        launch(kernels.increment, streams[i % 2], x, 0);
    ch_engine_flush();
    expect_rows(0, 10, "sample");
    finish(10);
}

static void a_refused_launch(int way)
{
    start(way, SAMPLERS_OWN);
    increment(x, 1);
    void *parameters[] = {&x, &(uint32_t){WORDS}, &x};
    expect(CU(cuLaunchKernel(kernels.increment, 0, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL)));
    expect_marked(1, 2, "cancelled");
    row_count = 1;
    rows[1] = (struct row){0};
    increment(x, 1);
    ch_engine_flush();
    expect_rows(0, 2, "sample");
    finish(2);
}

static void graphs(int way)
{
    start(way, SAMPLERS_OWN);
    increment(x, 1);
    for (int i = 0; i < 3; i++) {
        increment_by_graph(x, 2, 1);
        ch_engine_flush();
    }
    increment(x, 1);
    ch_engine_flush();
    expect_rows(0, 1, "sample");
    if (way == AUTO)
        expect_rows(1, 5, "replay");
    expect_marked(way == AUTO ? 5 : 1, 7, "the kernels of a graph");
    expect_rows(7, 8, "sample");
    finish(8);
}

static int64_t open_gate(const void *arguments)
{
    (void)arguments;
    gate = 1;
    return 1;
}

static void kernels_that_wait_for_each_other(int way)
{
    static const struct fake_image image = {.kernels = {KERNEL("opener", open_gate)}};
    start(way, SAMPLERS_OWN);
    CUfunction opener = load_kernel(&image, "opener");
    CUstream first = make_stream(), second = make_stream();
    increment(x, 1);
    OK(cuCtxSynchronize());
    launch(kernels.spin, first, x, 0);
    launch(kernels.increment, first, x, 0);
    launch(opener, second, x, 0);
    OK(cuCtxSynchronize());
    increment(x, 1);
    ch_engine_flush();
    expect_rows(0, 1, "sample");
    expect(*rows[2].cause && *rows[3].cause);
    expect_equal(rows[4].work, WORDS + 3);
    expect_words(x, 4);
    end_case_attached();
}

static void behind_a_host_function(int way)
{
    start(way, SAMPLERS_OWN);
    increment(x, 1);
    OK(cuLaunchHostFunc(NULL, fake_wait_for_gate, &gate));
    increment(x, 1);
    gate = 1;
    OK(cuCtxSynchronize());
    increment(x, 1);
    ch_engine_flush();
    expect_rows(0, 1, "sample");
    expect_marked(1, 2, "never waited for");
    expect_rows(2, 3, "sample");
    finish(3);
}

static void another_process(int way)
{
    start(way, SAMPLERS_OWN);
    fake_machine.has_neighbour = true;
    increment(x, 3);
    ch_engine_flush();
    expect_marked(0, 3, "another process");
    finish(3);
}

static void a_lost_record(int way)
{
    start(way, SAMPLERS_OWN);
    fake_lose_records(1, false);
    increment(x, 3);
    ch_engine_flush();
    expect_marked(0, 1, "its times were not known");
    expect_rows(1, 3, "sample");
    finish(3);
}

static void an_overflow(int way)
{
    start(way, SAMPLERS_OWN);
    increment(x, 2);
    fake_machine.overflows_once = true;
    ch_engine_flush();
    expect_marked(0, 2, "were lost");
    expect_message("overflowed");
    increment(x, 2);
    ch_engine_flush();
    expect_rows(2, 4, "sample");
    finish(4);
}

/* The first sampler shows that they are off. */
static void links_between_gpus(int way)
{
    fake_machine.devices = 2;
    start(way, SAMPLERS_OWN);
    increment(x, 3);
    ch_engine_flush();
    expect_rows(0, 3, "sample");
    expect_equal(fake_usage().samplers, 2);
    finish(3);
}

/* Each decoding takes longer than its samples took to come, until the sampler is set up anew. */
static void decode_slowly(enum fake_call_kind kind, const char *function)
{
    static atomic_uint us = 100000;
    if (kind == FAKE_CUPTI_CALL && !strcmp(function, "cuptiPmSamplingStop"))
        us = 0;
    if (kind == FAKE_CUPTI_CALL && !strcmp(function, "cuptiPmSamplingGetCounterDataInfo"))
        usleep(atomic_fetch_add(&us, us / 4) * 5 / 4);
}

static void slow_decoding(int way)
{
    start(way, SAMPLERS_OWN);
    fake_machine.on_engine_call = decode_slowly;
    increment(x, 2);
    usleep(2900000);
    increment(x, 2);
    ch_engine_flush();
    expect_rows(0, 4, "sample");
    expect_equal(fake_usage().samplers, 2);
    expect_silence();
    finish(4);
}

/* A kernel that may wait is found among the samples without a trace. */
static void kernels_that_may_wait(int way)
{
    start(way, SAMPLERS_OWN);
    gate = 1;
    for (int i = 0; i < 9; i++)
        launch(i % 3 ? kernels.spin : kernels.increment, NULL, x, 0);
    ch_engine_flush();
    expect_rows(0, 9, "sample");
    finish(9);
}

static void no_sampler(int way)
{
    fake_machine.lacks_sampler = true;
    start(way, SAMPLERS_OWN);
    increment(x, 3);
    ch_engine_flush();
    if (way == FORCED) {
        expect_marked(0, 3, "cuptiPmSamplingEnable");
    } else {
        expect_rows(0, 3, "replay");
        expect_message("the events are not sampled");
    }
    finish(3);
}

static unsigned count_sampled(void)
{
    unsigned count = 0;
    for (unsigned i = 0; i < row_count; i++) {
        if (*rows[i].method)
            expect_rows(i, i + 1, "sample");
        else
            expect_marked(i, i + 1, "between two bursts");
        count += *rows[i].method != 0;
    }
    return count;
}

static atomic_uint switches;

static void count_switches(enum fake_call_kind kind, const char *function)
{
    switches += kind == FAKE_CUPTI_CALL && !strcmp(function, "cuptiActivityDisable");
}

/* What is counted next must not be traced as the launches between bursts are. */
static void after_a_burst(int is_graph)
{
    set_setting("SAMPLE_PERCENT", "0");
    start(AUTO, SAMPLERS_OWN);
    fake_machine.on_engine_call = count_switches;
    increment(x, 110);
    switches = 0;
    increment(x, 40);
    expect_equal(switches, 0);
    gate = 1;
    if (is_graph)
        increment_by_graph(x, 1, 1);
    else
        launch(kernels.spin, NULL, x, 0);
    ch_engine_flush();
    expect_rows(150, 151, is_graph ? "replay" : "sample");
    finish(151);
}

static void a_long_program(int percent)
{
    set_setting("SAMPLE_PERCENT", percent ? "100" : "0");
    start(AUTO, SAMPLERS_OWN);
    CUfunction late = make_kernel("late", increment_body);
    increment(x, 150);
    for (int i = 0; i < 5; i++)
        launch(late, NULL, x, 0);
    ch_engine_flush();
    expect_equal(count_sampled(), percent ? 155 : 98 + 3);
    expect_rows(150, 153, "sample");
    finish(155);
}

static void stop_observing(void)
{
    ENGINE_OK(ch_engine_enter());
    ch_observer_stop();
    ch_engine_leave();
}

static void idle_and_again(int way)
{
    start(way, SAMPLERS_OWN);
    increment(x, 1);
    ch_engine_flush();
    for (int i = 0; i < 1000 && fake_usage().running_samplers; i++)
        usleep(10000);
    expect_equal(fake_usage().running_samplers, 0);
    increment(x, 1);
    stop_observing();
    expect_rows(0, 2, "sample");
    expect_equal(fake_usage().samplers, 1);
    expect_equal(fake_usage().held_counters, 0);
    finish(2);
}

static void only_the_first_are_selected(int way)
{
    start(way, SAMPLERS_OWN);
    most_selected = 3;
    for (int i = 0; i < 2000 && (i < 3 || fake_usage().running_samplers); i++) {
        increment(x, 1);
        fake_let_time_pass();
        usleep(5000);
    }
    expect_equal(fake_usage().running_samplers, 0);
    expect_rows(0, 3, "sample");
    end_case_attached();
}

static void rows_with_torn_samples(int unused)
{
    (void)unused;
    set_setting("SAMPLE_PERCENT", "100");
    start(AUTO, SAMPLERS_OWN);
    fake_machine.tears_samples = true;
    increment(x, 400);
    ch_engine_flush();
    expect_rows(0, 400, "sample");
    finish(400);
}

int main(int argc, char **argv)
{
    static const struct named_case both_ways[] = {
        {among_copies, "kernels among copies"},
        {other_events_are_not_sampled, "events that are not the sampler's own"},
        {two_streams, "two streams"},
        {a_refused_launch, "a launch that the driver refuses"},
        {graphs, "graphs"},
        {kernels_that_wait_for_each_other, "kernels that wait for each other"},
        {kernels_that_may_wait, "kernels that may wait"},
        {behind_a_host_function, "behind a host function"},
        {another_process, "another process"},
        {a_lost_record, "a lost record"},
        {an_overflow, "an overflow"},
        {links_between_gpus, "links that are off"},
        {no_sampler, "a GPU with no sampler"},
        {idle_and_again, "an idle GPU, and a stop"}};
    cases_begin(argc, argv);
    prepare_counting();
    for (size_t i = 0; i < 2 * CH_COUNT_OF(both_ways); i++)
        run_case(both_ways[i / 2].body, (int)(i % 2), "%s, %s", both_ways[i / 2].name,
                 i % 2 ? "forced" : "auto");
    run_case(events_beyond_the_sampler, FORCED, "events beyond the sampler");
    run_case(only_the_first_are_selected, AUTO, "launches that go on unselected");
    run_case(slow_decoding, AUTO, "slow decoding doubles the interval, and loses nothing");
    run_case(after_a_burst, false, "a kernel that may wait, after a burst");
    run_case(after_a_burst, true, "a graph after a burst");
    run_case(a_long_program, 0, "a long program has rows of every class");
    run_case(a_long_program, 100, "or of every launch");
    run_case(rows_with_torn_samples, 0, "rows with torn samples");
    return cases_end();
}
