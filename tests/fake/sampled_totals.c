/* Totals of a whole device, from its sampler. */
#include "fake/traced.h"

#include <string.h>
#include <unistd.h>

#define WORK "smsp__inst_executed.sum"

static CUdeviceptr x;

enum { TOTAL, MEASURED, UNMEASURED, METERED_EVENTS };

static struct ch_set *start_metering(void)
{
    static const char *const names[] = {WORK, "launches_measured", "launches_unmeasured"};
    return start_events(names, METERED_EVENTS);
}

static int64_t read_value(struct ch_set *set, int which)
{
    int64_t values[METERED_EVENTS];
    ENGINE_OK(ch_set_read(set, values));
    return values[which];
}

static void begin_totals(void)
{
    set_setting("METHOD", "sample");
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
}

static void totals(int unused)
{
    (void)unused;
    begin_totals();
    struct ch_set *set = start_metering();
    for (int i = 1; i <= 5; i++) {
        increment(x, 2);
        expect_equal(read_value(set, TOTAL), work_of_increments(2 * (int64_t)i));
    }
    expect_equal(read_value(set, MEASURED), 10);
    struct ch_set *second = start_metering();
    ENGINE_OK(ch_set_reset(set));
    zero(x, BYTES);
    increment(x, 1);
    expect_equal(read_value(set, TOTAL), BYTES + WORDS);
    ENGINE_OK(ch_set_stop(second));
    expect_equal(read_value(second, TOTAL), BYTES + WORDS);
    expect_equal(fake_usage().samplers, 1);
    expect_silence();
}

static void totals_before_a_context(int unused)
{
    (void)unused;
    set_setting("METHOD", "sample");
    struct ch_set *set = start_metering();
    expect_equal(read_value(set, TOTAL), 0);
    start_program(LATE);
    x = allocate_zeroed(BYTES);
    increment(x, 2);
    expect_equal(read_value(set, TOTAL), work_of_increments(2));
}

static void totals_with_nccl(int unused)
{
    (void)unused;
    begin_totals();
    struct ch_set *set = start_metering();
    launch(kernels.nccl, NULL, x, 0);
    expect_equal(read_value(set, TOTAL), 0);
    gate = 1;
    OK(cuCtxSynchronize());
    expect_equal(read_value(set, TOTAL), WORDS);
    expect_equal(read_value(set, UNMEASURED), 0);
}

static void totals_after_an_overflow(int unused)
{
    (void)unused;
    begin_totals();
    struct ch_set *set = start_metering();
    increment(x, 1);
    fake_machine.overflows_once = true;
    expect_equal(read_value(set, TOTAL), CH_NO_VALUE);
    increment(x, 1);
    expect_equal(read_value(set, TOTAL), CH_NO_VALUE);
    ENGINE_OK(ch_set_reset(set));
    increment(x, 1);
    expect_equal(read_value(set, TOTAL), WORDS + 2);
}

/* Every sample has some work, so those that are torn have too. */
static void totals_with_torn_samples(int unused)
{
    (void)unused;
    enum { LAUNCHES = 1000 };
    begin_totals();
    struct ch_set *set = start_metering();
    fake_machine.tears_samples = true;
    for (int i = 0; i < LAUNCHES; i++, usleep(50))
        increment(x, 1);
    expect_equal(read_value(set, TOTAL), work_of_increments(LAUNCHES));
}

static void stall_once(enum fake_call_kind kind, const char *function)
{
    static atomic_bool has_stalled;
    if (kind == FAKE_CUPTI_CALL && !strcmp(function, "cuptiPmSamplingDecodeData") &&
        !atomic_exchange(&has_stalled, true))
        usleep(400000); /* more samples than an image holds, and fewer than the GPU's buffer */
}

static void totals_after_a_stall(int unused)
{
    (void)unused;
    begin_totals();
    fake_machine.on_engine_call = stall_once;
    struct ch_set *set = start_metering();
    usleep(500000);
    increment(x, 1);
    expect_equal(read_value(set, TOTAL), CH_NO_VALUE);
    ENGINE_OK(ch_set_reset(set));
    increment(x, 1);
    expect_equal(read_value(set, TOTAL), WORDS + 1);
}

static void expect_refusal(const char *name, const char *reason)
{
    const struct ch_event *event;
    struct ch_set *set;
    ENGINE_OK(ch_event_lookup(name, &event));
    ENGINE_OK(ch_set_create(&set));
    ENGINE_OK(ch_set_assign(set, &event, 1));
    expect(ch_set_start(set) != CH_OK && strstr(ch_error_text(), reason));
}

static void totals_that_are_refused(int unused)
{
    (void)unused;
    begin_totals();
    expect_refusal("flop_count_sp", "cannot be sampled");
    start_metering();
    expect_refusal("dram_read_bytes", "the same events");
    expect_refusal("trace.kernel_ns", "what tracing adds");
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        {totals, "totals"},
        {totals_before_a_context, "totals from before a context"},
        {totals_with_nccl, "totals with NCCL"},
        {totals_after_an_overflow, "totals after an overflow"},
        {totals_after_a_stall, "totals after a stall"},
        {totals_with_torn_samples, "totals with torn samples"},
        {totals_that_are_refused, "totals that are refused"}};
    cases_begin(argc, argv);
    prepare_counting();
    run_each(cases, CH_COUNT_OF(cases));
    return cases_end();
}
