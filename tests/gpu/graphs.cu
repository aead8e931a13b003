// CUDA graphs, and stream capture.
#include "add_one.h"
#include "scenario.h"

#include <atomic>
#include <thread>

constexpr long long sectors = (small * sizeof(float) + 31) / 32;

template <typename Work>
static cudaGraph_t capture(Work work, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal)
{
    cudaStream_t stream;
    cudaGraph_t graph;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA(cudaStreamBeginCapture(stream, mode));
    work(stream);
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaStreamDestroy(stream));
    return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph)
{
    cudaGraphExec_t executable;
    CUDA(cudaGraphInstantiate(&executable, graph));
    return executable;
}

static cudaGraph_t chain_of(float *x, int launches)
{
    return capture([&](cudaStream_t stream) { launch_add_one(x, launches, small, stream); });
}

static void updates(const Counters &counters, const std::string &set)
{
    float *x = zeros(), *y = zeros(), *z = zeros();
    cudaGraph_t graph = chain_of(x, 3), other = chain_of(y, 3);
    cudaGraphExec_t executable = instantiate(graph);
    cudaGraphNode_t node;
    size_t one = 1;
    int count = small;
    void *arguments[] = {&z, &count};
    cudaKernelNodeParams changed = {(void *)add_one, 4, 128, 0, arguments, nullptr};
    cudaGraphExecUpdateResultInfo result;
    CUDA(cudaGraphGetRootNodes(graph, &node, &one));
    Values values = counters.count([&] {
        CUDA(cudaGraphLaunch(executable, nullptr));
        CUDA(cudaGraphLaunch(executable, cudaStreamPerThread));
        CUDA(cudaGraphExecUpdate(executable, other, &result));
        CUDA(cudaGraphLaunch(executable, nullptr));
        CUDA(cudaGraphExecKernelNodeSetParams(executable, node, &changed));
        CUDA(cudaGraphLaunch(executable, nullptr));
        CUDA(cudaGraphNodeSetEnabled(executable, node, 0));
        CUDA(cudaGraphLaunch(executable, nullptr));
    });
    expect_launches(values, 14, set + ", a graph updated between launches");
    tap_ok(value_of(x) == 6 && value_of(y) == 7 && value_of(z) == 1,
           "%s: each update took effect once", set.c_str());
}

static void copies_and_children(const Counters &counters, const std::string &set)
{
    constexpr size_t large = 1 << 20;
    float *x = zeros(large), *y = zeros(large);
    cudaGraph_t inner = capture([&](cudaStream_t stream) {
        CUDA(cudaMemsetAsync(x, 0, large * sizeof *x - 1, stream));
        launch_add_one(x, 2, small, stream);
        CUDA(cudaMemcpyAsync(y, x, large * sizeof *x, cudaMemcpyDeviceToDevice, stream));
        launch_add_one(y, 1, small, stream);
    }),
                outer;
    cudaGraphNode_t child;
    CUDA(cudaGraphCreate(&outer, 0));
    CUDA(cudaGraphAddChildGraphNode(&child, outer, nullptr, 0, inner));
    cudaGraphExec_t executable = instantiate(outer);
    counters.start();
    Values plain = counters.during([&] { launch_add_one(x, 3); });
    Values values = counters.during([&] { CUDA(cudaGraphLaunch(executable, nullptr)); });
    counters.stop();
    expect_launches(values, 3, set + ", a child graph with a fill and a copy");
    tap_equal(values[INSTRUCTIONS], plain[INSTRUCTIONS], "%s: the fill and the copy are left out",
              set.c_str());
    if (values.count(DURATION))
        tap_near(values[DURATION], plain[DURATION], 0.3, "%s: the duration is the kernels' own",
                 set.c_str());
    tap_ok(value_of(x) == 2 && value_of(y) == 3, "%s: the graph ran once", set.c_str());
}

static void capture_beside_launches(const Counters &counters, const std::string &set)
{
    float *x = zeros(), *y = zeros();
    cudaStream_t busy;
    CUDA(cudaStreamCreateWithFlags(&busy, cudaStreamNonBlocking));
    std::atomic<int> launched{0};
    std::atomic<bool> done{false};
    counters.start();
    std::thread other([&] {
        for (; !done; launched++) {
            launch_add_one(y, 1, small, busy);
            usleep(2000);
        }
    });
    for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                      cudaStreamCaptureModeRelaxed}) {
        for (int before = launched; launched < before + 2;)
            usleep(100);
        cudaGraph_t graph = capture(
            [&](cudaStream_t stream) {
                for (int before = launched; launched < before + 2;)
                    counters.read();
                launch_add_one(x, 2, small, stream);
            },
            mode);
        CUDA(cudaGraphLaunch(instantiate(graph), busy));
    }
    done = true;
    other.join();
    Values values = counters.stop();
    tap_equal(values[MEASURED] + values[UNMEASURED], launched + 6,
              "%s: captured launches are not counted as run", set.c_str());
    tap_ok(values[UNMEASURED] >= 3 && values[FADDS] == values[MEASURED] * small,
           "%s: those beside a capture are marked, and the rest exact", set.c_str());
    tap_ok(value_of(x) == 6 && value_of(y) == launched, "%s: capture survives in every mode",
           set.c_str());
}

static void seen()
{
    const std::map<std::string, Names> sets = {
        {"patched", {FADDS}},
        {"WORK", set_work()},
        {"timed", {FADDS, INSTRUCTIONS, DURATION}},
    };
    for (const auto &[name, metrics] : sets) {
        Counters counters(metrics);
        updates(counters, name);
        if (name != "patched")
            copies_and_children(counters, name);
        capture_beside_launches(counters, name);
    }
    float *x = zeros();
    cudaGraphExec_t long_graph = instantiate(chain_of(x, 300));
    Values live =
        Counters({LOAD_SECTORS}).count([&] { CUDA(cudaGraphLaunch(long_graph, nullptr)); });
    tap_ok(live[LOAD_SECTORS] == 300 * sectors && live[MEASURED] == 300 && !live[PASSES],
           "a graph of kernels is counted live in one pass");
    Counters timed({FADDS, INSTRUCTIONS, DURATION});
    expect_launches(timed.count([&] { CUDA(cudaGraphLaunch(long_graph, nullptr)); }), 300,
                    "more nodes than one round has ranges");
    tap_equal(value_of(x), 600, "and it ran once each time");
}

static void unseen()
{
    float *x = zeros();
    cudaGraphExec_t old = instantiate(chain_of(x, 3));
    Counters one_pass({LOAD_SECTORS});
    CUDA(cudaDeviceSynchronize()); // which rules out an older capture
    Values live = one_pass.count([&] { CUDA(cudaGraphLaunch(old, nullptr)); });
    tap_ok(live[LOAD_SECTORS] == 3 * sectors && !live[UNMEASURED],
           "a graph built before we attached is counted in one pass");
    Values patched = Counters({FADDS}).count([&] { CUDA(cudaGraphLaunch(old, nullptr)); });
    tap_equal(patched[UNMEASURED], 1, "unless the metric needs its kernels patched");
    Values timed = Counters({DURATION}).count([&] { CUDA(cudaGraphLaunch(old, nullptr)); });
    tap_ok(timed[DURATION] > 0 && occurrences(messages(), "as a whole") == 1,
           "its duration is the whole graph's, and a line says so");
    Counters work(set_work());
    Values values = work.count([&] { CUDA(cudaGraphLaunch(old, nullptr)); });
    tap_ok(values[UNMEASURED] == 1 && !values[FADDS] &&
               occurrences(messages(), "before we attached") == 1,
           "in several passes it is unmeasured");
    tap_equal(value_of(x), 12, "and it ran once each time");
    updates(work, "checkpoint");
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv, {{"seen", seen}, {"unseen", unseen}});
}
