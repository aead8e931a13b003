/* What a program measures with events leaves our time out, and a replay runs as the launch did. */
#include "fake/graph_parts.h"
#include "fake/rules.h"

#include "base/clock.h"
#include "engine/event_times.h"

#include <string.h>
#include <unistd.h>

enum { OUR_MS = 400 };

static void be_slow(enum fake_call_kind kind, const char *function)
{
    static bool has_been;
    (void)kind;
    if (!has_been && !strcmp(function, "cuptiRangeProfilerStart")) {
        has_been = true;
        usleep(OUR_MS * 1000);
    }
}

/* The first event is recorded before `then` is called. */
static void expect_own_time(struct ch_set *set, void (*then)(void))
{
    CUevent start, end;
    float ms = 0;
    OK(cuEventCreate(&start, 0));
    OK(cuEventCreate(&end, 0));
    fake_machine.on_engine_call = be_slow;
    uint64_t began = ch_now_ns();
    OK(cuEventRecord(start, make_stream()));
    then();
    increment(x, 2);
    usleep(5000);
    expect_exact(set);
    OK(cuEventRecord(end, NULL));
    float all_ms = (float)(ch_now_ns() - began) / 1e6F;
    OK(cuEventElapsedTime(&ms, start, end));
    expect(ms >= 5 && ms <= all_ms - OUR_MS);
}

static CUstream captured;

static void synchronise(void)
{
    OK(cuCtxSynchronize());
}

static void end_capture(void)
{
    CUgraph graph;
    expect(ch_event_times_are_used());
    expect_capture_mode(CU_STREAM_CAPTURE_MODE_GLOBAL);
    OK(cuStreamEndCapture(captured, &graph));
}

static void go_on(void)
{
}

static void event_times(int counting)
{
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    expect_own_time(start_counting(counting), go_on);
}

static void event_times_from_a_capture(int counting)
{
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    captured = make_stream();
    struct ch_set *set = start_counting(counting);
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    expect_own_time(set, end_capture);
}

static void event_times_from_a_doubt(int counting)
{
    start_program(LATE);
    x = allocate_zeroed(BYTES);
    create_graph();
    expect_own_time(start_counting(counting), synchronise);
}

/* Its work shows the L2 policy that it ran under. */
static int64_t work_of_policy(const void *unused)
{
    (void)unused;
    return book((int64_t)fake_running_launch()->cached_bytes + fake_running_launch()->carveout + 1);
}

static void attributes_are_replayed(int is_in_graph)
{
    struct ch_set *set = begin(EARLY);
    CUstream stream = make_stream();
    CUgraph graph;
    CUgraphExec exec;
    CUlaunchAttribute carveout = {.id = CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                  .value.sharedMemCarveout = 50};
    CUlaunchConfig config = {1, 1, 1, 32, 1, 1, 0, stream, &carveout, 1};
    struct arguments given = {x, WORDS, 0};
    OK(cuStreamSetAttribute(stream, CU_STREAM_ATTRIBUTE_ACCESS_POLICY_WINDOW,
                            &(CUstreamAttrValue){.accessPolicyWindow.num_bytes = 4000}));
    CUfunction kernel = make_kernel("policy", work_of_policy);
    if (is_in_graph)
        OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuLaunchKernelEx(&config, kernel, (void *[]){&given.x, &given.count, &given.y}, NULL));
    if (is_in_graph) {
        OK(cuStreamEndCapture(stream, &graph));
        OK(cuGraphInstantiateWithFlags(&exec, graph, 0));
        OK(cuGraphLaunch(exec, NULL));
    }
    expect_counts(set, 1, 4051, 0);
}

static void cupti_shuts_down(int counting)
{
    struct reading reading;
    start_program(EARLY);
    x = allocate_zeroed(BYTES);
    struct ch_set *set = start_counting(counting);
    increment(x, 1);
    fake_shut_down_cupti();
    increment(x, 1);
    expect_equal(try_to_read(set, &reading), CH_EVENDOR);
    expect_message("out of luck");
    expect_words(x, 2);
    end_case_attached();
}

int main(int argc, char **argv)
{
    static const struct named_case each_counting[] = {
        {event_times, "the time between two events is the program's own"},
        {event_times_from_a_capture, "also if the first was recorded beside a capture"},
        {event_times_from_a_doubt, "or while an older one was not ruled out"},
        {cupti_shuts_down, "after CUPTI's fatal error, reads fail and nothing is replayed"},
    };
    cases_begin(argc, argv);
    run_each_counting(each_counting, CH_COUNT_OF(each_counting));
    run_case(attributes_are_replayed, false, "a replay has its stream's L2 policy");
    run_case(attributes_are_replayed, true, "and every attribute of a graph's node");
    return cases_end();
}
