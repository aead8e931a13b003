// Multiplexed sets on memory that is shared, passes that are skipped or chosen by cost, and graphs
// that allocate.
#include "add_one.h"
#include "scenario.h"

#define ESTIMATED "launches_estimated"

static void multiplexed()
{
    setenv("PAPI_CUDAHOOK_SHARED", "plain", 1);
    Counters exact(set_work() + Names{DURATION}), estimated(exact.names + Names{ESTIMATED}, false);
    tap_require(PAPI_set_multiplex(estimated.set) == PAPI_OK);
    float *own = zeros(), *shared = shared_zeros();
    auto steps = [&](float *x) {
        for (int step = 0; step < 12; step++) {
            launch_add_one(own);
            launch_add_one(x, 2, 100);
        }
    };
    Values want = exact.count([&] { steps(own); });
    Values got = estimated.count([&] { steps(shared); });
    tap_equal(got[MEASURED], 12, "launches that can be replayed are");
    tap_equal(got[ESTIMATED], 24, "the others are estimated");
    for (const char *name : {FADDS, INSTRUCTIONS, LOAD_SECTORS})
        tap_equal(got[name], want[name], "%s is that of replay", name);
    tap_equal(value_of(shared, 100), 24, "and each ran once");
    Values refused = exact.count([&] { launch_add_one(shared, 9); });
    tap_equal(refused[UNMEASURED], 9, "a set that is not multiplexed leaves them unmeasured");
}

static __global__ void add_after(float *x, long long cycles)
{
    for (long long start = clock64(); clock64() - start < cycles;)
        continue;
    *x += 1;
}

static void event_times(const Names &metrics)
{
    constexpr int launches = 16;
    Counters counters(metrics + Names{ESTIMATED}, false);
    tap_require(PAPI_set_multiplex(counters.set) == PAPI_OK);
    float *shared = shared_zeros();
    cudaEvent_t start, end;
    CUDA(cudaEventCreate(&start));
    CUDA(cudaEventCreate(&end));
    auto time_a_launch = [&] {
        float ms = 0;
        CUDA(cudaEventRecord(start));
        add_after<<<1, 1>>>(shared, 20000000);
        CUDA(cudaEventRecord(end));
        CUDA(cudaEventSynchronize(end));
        CUDA(cudaEventElapsedTime(&ms, start, end));
        return ms;
    };
    time_a_launch();
    float alone = time_a_launch();
    int close = 0;
    Values values = counters.count([&] {
        for (int i = 0; i < launches; i++) {
            float ms = time_a_launch();
            close += ms > alone * 0.7F && ms < alone * 1.3F;
            tap_note("%.2f ms, and %.2f alone", ms, alone);
        }
    });
    tap_equal(values[ESTIMATED], launches, "launches that are timed with events are estimated");
    tap_equal(close, launches, "and keep their times");
}

static void without_tensor_cores()
{
    Counters counters({FADDS, "flop_count_tensor"});
    Values values = counters.count([] { launch_add_one(zeros(), 3); });
    expect_launches(values, 3, "with the passes for tensor cores skipped");
    tap_equal(values["flop_count_tensor"], 0, "and those have 0");
    tap_equal(values[PASSES], 2, "in two passes");
}

// Short windows follow a long one in the same session, each behind the last in its counter data.
static void quick_passes()
{
    setenv("PAPI_CUDAHOOK_METHOD", "replay", 1);
    Counters counters({INSTRUCTIONS, DURATION, DRAM_READ, "sm__warps_active.sum"});
    float *x = zeros();
    counters.start();
    Values one = counters.during([&] { launch_add_one(x); });
    Values many = counters.during([&] { launch_add_one(x, 900); });
    tap_equal(many[PASSES], 2, "a long window takes two quick passes");
    tap_equal(many[INSTRUCTIONS], 900 * one[INSTRUCTIONS], "which count the same");
    for (int launches = 1; launches <= 3; launches++)
        tap_equal(counters.during([&] { launch_add_one(x, launches); })[INSTRUCTIONS],
                  launches * one[INSTRUCTIONS], "and so does a window of %d after it", launches);
    counters.stop();
}

static __global__ void set_both(float *plain, uintptr_t inverted)
{
    plain[0] = 1;
    reinterpret_cast<float *>(~inverted)[1] = 2; // NOLINT(performance-no-int-to-ptr)
}

static __global__ void add_both(float *sum, const float *scratch)
{
    *sum += scratch[0] + scratch[1];
}

// A replay cannot move an encoded pointer.
static void encoded_scratch()
{
    Counters counters(set_work());
    float *sum = zeros(), *scratch = nullptr;
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CUDA(cudaMallocAsync(&scratch, 64 << 20, stream));
    set_both<<<1, 1, 0, stream>>>(scratch, ~reinterpret_cast<uintptr_t>(scratch));
    add_both<<<1, 1, 0, stream>>>(sum, scratch);
    CUDA(cudaFreeAsync(scratch, stream));
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&exec, graph));
    Values values = counters.count([&] {
        for (int i = 0; i < 3; i++)
            CUDA(cudaGraphLaunch(exec, stream));
        CUDA(cudaStreamSynchronize(stream));
        CUDA(cudaGraphExecDestroy(exec));
        CUDA(cudaDeviceGraphMemTrim(0));
    });
    tap_equal(values[UNMEASURED], 6, "a graph in which the program allocates is not replayed");
    tap_equal(value_of(sum, 1), 9, "and keeps its result");
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"multiplexed", multiplexed},
                          {"event_times",
                           [] {
                               event_times({INSTRUCTIONS, FADDS});
                           }},
                          {"event_times_in_one_pass",
                           [] {
                               event_times({INSTRUCTIONS, DURATION});
                           }},
                          {"without_tensor_cores", without_tensor_cores},
                          {"quick_passes", quick_passes},
                          {"encoded_scratch", encoded_scratch}});
}
