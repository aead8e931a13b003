/* The real PAPI and its component, which finds this program's engine by dlsym(). */
#include "fake/counting.h"
#include "fake/program.h"

#include <papi.h>
#include <stdlib.h>

#define PAPI_WORKS(call) expect_equal(call, PAPI_OK)

enum { WORK, FADDS, UNMEASURED, EVENTS };

static void start_papi(void)
{
    expect_equal(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
}

static int create_set(void)
{
    int set = PAPI_NULL;
    PAPI_WORKS(PAPI_create_eventset(&set));
    PAPI_WORKS(PAPI_add_named_event(set, "cudahook:::dram__bytes_read.sum"));
    PAPI_WORKS(PAPI_add_named_event(
        set, "cudahook:::smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"));
    PAPI_WORKS(PAPI_add_named_event(set, "cudahook:::launches_unmeasured"));
    return set;
}

static void expect_values(const long long *values, long long work)
{
    expect_equal(values[UNMEASURED], 0);
    expect_equal(values[WORK], work);
    expect_equal(values[FADDS], work);
}

static void count_and_shut_down(CUdeviceptr x)
{
    zero(x, BYTES);
    int set = create_set();
    long long values[EVENTS], sums[EVENTS] = {0};
    PAPI_WORKS(PAPI_start(set));
    increment(x, 2);
    PAPI_WORKS(PAPI_read(set, values));
    expect_values(values, 500 + 501);
    increment(x, 1);
    PAPI_WORKS(PAPI_accum(set, sums));
    increment(x, 1);
    PAPI_WORKS(PAPI_accum(set, sums));
    expect_values(sums, work_of_increments(4));
    increment(x, 1);
    PAPI_WORKS(PAPI_reset(set));
    increment(x, 2);
    PAPI_WORKS(PAPI_stop(set, values));
    expect_values(values, 505 + 506);
    expect_words(x, 7);
    PAPI_WORKS(PAPI_cleanup_eventset(set));
    PAPI_WORKS(PAPI_destroy_eventset(&set));
    PAPI_shutdown();
    expect(!fake_usage().is_subscribed);
}

static void life_cycle(int attach)
{
    if (attach == EARLY)
        setenv("PAPI_CUDAHOOK_ATTACH", "init", 1);
    start_papi();
    expect_equal(fake_usage().calls[FAKE_DRIVER_CALL] + fake_usage().calls[FAKE_CUPTI_CALL] > 0,
                 attach == EARLY);
    start_program(LATE);
    CUdeviceptr x = allocate_zeroed(BYTES);
    count_and_shut_down(x);
    expect(fake_usage().replayed_kernels > 0);
    expect_equal(fake_usage().checkpoints_saved > 0, attach == LATE);
    start_papi();
    count_and_shut_down(x);
    expect_silence();
}

static void other_subscriber(int unused)
{
    (void)unused;
    fake_machine.other_subscriber = "Nsight Systems";
    start_papi();
    int set = PAPI_NULL;
    PAPI_WORKS(PAPI_create_eventset(&set));
    expect_equal(PAPI_add_named_event(set, "cudahook:::dram__bytes_read.sum"), PAPI_ECNFLCT);
    expect_message("Nsight Systems");
    PAPI_shutdown();
}

static void no_permission(int unused)
{
    (void)unused;
    fake_machine.counters_forbidden = true;
    start_program(EARLY);
    CUdeviceptr x = allocate_zeroed(BYTES);
    start_papi();
    int set = create_set();
    expect_equal(PAPI_start(set), PAPI_EPERM);
    expect_message("permi");
    increment(x, 1);
    expect_words(x, 1);
    PAPI_shutdown();
}

int main(int argc, char **argv)
{
    cases_begin(argc, argv);
    run_each_attach(&(struct named_case){life_cycle, "PAPI's life cycle, twice"}, 1);
    run_case(other_subscriber, 0, "another subscriber is a conflict");
    run_case(no_permission, 0, "a start with no permission says so");
    return cases_end();
}
