// The trace.* events through PAPI, alone and beside counters.
#include "scenario.h"
#include "trace_work.h"

#include <atomic>
#include <thread>

static Names trace_events()
{
    return {KERNELS, KERNEL_NS, COPIES, COPY_BYTES, COPY_NS, FILL_BYTES};
}

static void exact_at_every_read()
{
    float *x = zeros();
    Counters counters(trace_events() + Names{KERNELS ":device=0"}, false);
    counters.start();
    int wrong = 0;
    for (int i = 1; i <= 200; i++) {
        launch_add_one(x);
        CUDA(cudaMemsetAsync(x, 0, 10));
        Values values = counters.read();
        wrong += values[KERNELS] != i || values[KERNELS ":device=0"] != i ||
                 values[FILL_BYTES] != 10 * i || values[COPIES] || values[KERNEL_NS] <= 0;
    }
    tap_equal(wrong, 0, "200 reads with no sync are exact");
    Values values = counters.during([] { run_for<<<1, 1>>>(300000000); });
    tap_near(values[KERNEL_NS], 3e8, 0.01, "a read waits for a long kernel, and has its time");
    values = counters.during([&] { launch_add_one(x, 50000); });
    tap_equal(values[KERNELS ":device=0"], 50000, "many buffers of records add up");
    values = counters.during([&] { add_one<<<1, 4096>>>(x, small); });
    tap_ok(cudaGetLastError() && !values[KERNELS] && !values[KERNEL_NS], "a refused launch is 0");
    run_for<<<1, 1>>>(50000000);
    tap_equal(counters.during([] { cudaDeviceSynchronize(); })[KERNELS ":device=0"], 0,
              "work from before a reset is not counted");
    counters.stop();
    launch_add_one(x, 3);
    tap_equal(counters.count([&] { launch_add_one(x, 2); })[KERNELS ":device=0"], 2,
              "a second start counts from zero");
}

static void copies_by_kind()
{
    Names names = trace_events();
    for (const char *kind : {"htod", "dtoh", "dtod", "htoh", "peer"})
        names.push_back(COPY_BYTES ":kind=" + std::string(kind));
    Counters counters(names, false);
    float *x = zeros(2048);
    char host[4096] = {0};
    Values values = counters.count([&] {
        CUDA(cudaMemcpy(x, host, 1000, cudaMemcpyDefault));
        CUDA(cudaMemcpy2D(x, 512, host, 256, 100, 7, cudaMemcpyDefault));
        CUDA(cudaMemcpy(host, x, 200, cudaMemcpyDefault));
        CUDA(cudaMemcpyAsync(x + 1024, x, 30, cudaMemcpyDefault));
        CUDA(cudaMemcpy(host + 100, host, 4, cudaMemcpyHostToHost));
        CUDA(cudaMemcpy(x, host, 0, cudaMemcpyDefault));
        CUDA(cudaMemset2D(x, 512, 1, 100, 3));
    });
    const long long want[] = {0, 0, 5, 1934, 0, 300, 1700, 200, 30, 4, 0};
    for (size_t i = 0; i < names.size(); i++)
        if (names[i] != COPY_NS)
            tap_equal(values[names[i]], want[i], "%s", names[i].c_str());
    tap_ok(values[COPY_NS] > 0, "copies take time");
}

static void graphs_and_captures()
{
    Counters counters(trace_events() + Names{COPY_BYTES ":kind=dtod"}, false);
    float *x = zeros(2048);
    counters.start();
    cudaGraphExec_t graph = new_graph(x, 240);
    tap_ok(!counters.read()[KERNELS] && !counters.read()[KERNEL_NS], "captured work has not run");
    Values values = counters.during([&] {
        for (int i = 0; i < 3; i++)
            CUDA(cudaGraphLaunch(graph, nullptr));
    });
    tap_equal(values[KERNELS], 6, "a graph's kernels are counted, and not its copy");
    tap_equal(values[COPIES], 3, "its copy is a copy");
    tap_equal(values[COPY_BYTES ":kind=dtod"], 720, "with its size and direction");
    tap_equal(values[FILL_BYTES], 1200, "and its fill is a fill");
    cudaStream_t stream = new_stream();
    cudaGraph_t captured = nullptr;
    values = counters.during([&] {
        run_for<<<1, 1, 0, new_stream()>>>(120000000);
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        launch_add_one(x, 2, small, stream);
    });
    tap_equal(values[KERNELS], 1, "a read during a capture counts what really runs");
    tap_near(values[KERNEL_NS], 1.2e8, 0.01, "and waits for it");
    tap_equal(cudaStreamEndCapture(stream, &captured), cudaSuccess, "the capture survives");
}

static void updated_graphs()
{
    float *x = zeros(2048);
    cudaGraphExec_t unseen = new_graph(x, 240);
    Counters counters(trace_events(), false);
    counters.start();
    cudaGraphExec_t graph = new_graph(x, 240);
    auto launch = [&](cudaGraphExec_t which) {
        return counters.during([&] { CUDA(cudaGraphLaunch(which, nullptr)); });
    };
    launch(graph);
    cudaGraphExecUpdateResultInfo info;
    CUDA(cudaGraphExecUpdate(graph, capture_work(x, 120, 200), &info));
    Values values = launch(graph);
    tap_equal(values[COPY_BYTES], 120, "an update changes a copy's size");
    tap_equal(values[FILL_BYTES], 200, "and a fill's");
    launch(unseen);
    CUDA(cudaGraphExecUpdate(unseen, capture_work(x, 120, 200), &info));
    tap_equal(launch(unseen)[FILL_BYTES], -1, "that of a graph older than tracing is marked");
}

static void one_set_for_each_kernel()
{
    Counters oldest({KERNELS, KERNELS ":device=0"}, false);
    float *x = zeros();
    oldest.start();
    launch_add_one(x, 1);
    std::thread([&] { launch_add_one(x, 10); }).join();
    std::thread([&] {
        Counters own({KERNELS ":device=0"}, false);
        tap_equal(own.count([&] { launch_add_one(x, 100); })[KERNELS ":device=0"], 100,
                  "a thread's kernels go to its own set");
    }).join();
    Values values = oldest.read();
    tap_ok(values[KERNELS] == 11 && values[KERNELS ":device=0"] == 11,
           "those of a thread with no set go to the oldest, and no others");

    std::atomic<bool> is_done{false};
    std::atomic<long long> launched{0};
    tap_require(PAPI_reset(oldest.set) == PAPI_OK);
    std::thread busy([&] {
        for (cudaStream_t stream = new_stream(); !is_done; launched++)
            launch_add_one(x, 1, small, stream);
    });
    int wrong = 0;
    for (int i = 0; i < 100; i++) {
        long long before = launched, got = oldest.read()[KERNELS ":device=0"];
        wrong += got < before || got > launched + 1;
        usleep(500);
    }
    is_done = true;
    busy.join();
    tap_equal(wrong, 0, "reads beside a thread that keeps launching miss nothing");
    tap_equal(oldest.read()[KERNELS ":device=0"], launched.load(), "and the total is exact");
}

static void excluded_kernel()
{
    setenv("PAPI_CUDAHOOK_EXCLUDE", "wait_for_flag", 1);
    Counters counters(trace_events(), false);
    int *flag = new_flag();
    counters.start();
    wait_for_flag<<<1, 1, 0, new_stream()>>>(flag);
    Values values = counters.read();
    tap_equal(values[KERNELS], 1, "an excluded kernel is counted while it runs");
    tap_equal(values[KERNEL_NS], -1, "its time is marked as missing");
    tap_contains(messages().c_str(), "has not ended", "and a line says why");
    raise_flag<<<1, 1, 0, new_stream()>>>(flag);
    CUDA(cudaDeviceSynchronize());
    tap_equal(flag[1], 1, "it was not waited for, and ran beside another kernel");
    tap_ok(counters.read()[KERNEL_NS] > 0, "afterwards the time is there");
}

static void host_function_and_fault()
{
    static std::atomic<bool> may_return{false};
    Counters counters(trace_events(), false);
    float *x = zeros();
    launch_add_one(x);
    counters.start();
    cudaStream_t stream = new_stream();
    auto block = [](void *) {
        while (!may_return)
            usleep(1000);
    };
    CUDA(cudaLaunchHostFunc(stream, block, nullptr));
    launch_add_one(x, 1, small, stream);
    tap_equal(counters.read()[KERNEL_NS], -1, "a read gives up on work behind a host function");
    may_return = true;
    CUDA(cudaDeviceSynchronize());
    tap_ok(counters.read()[KERNEL_NS] > 0, "and has it later");
    CUDA(cudaDeviceReset());
    tap_equal(counters.during([] { launch_add_one(zeros(), 2); })[KERNELS], 2,
              "counting goes on after a device reset");
    tap_equal(counters.during([] { launch_add_one(nullptr, 2); })[KERNEL_NS], -1,
              "a read after a fault returns, and marks the time");
}

static void compare_with_counters_alone(const char *how, const Names &metrics)
{
    Counters alone(metrics), traced(metrics + trace_events()), trace_only(trace_events(), false);
    float *x = zeros(2048);
    trace_only.start(); // so the kernel and the graph are first used with concurrent tracing
    cudaGraphExec_t graph = new_graph(x, 240);
    auto work = [&] {
        char host[8];
        launch_add_one(x, 3);
        CUDA(cudaMemcpy(host, x, sizeof host, cudaMemcpyDefault));
        CUDA(cudaGraphLaunch(graph, nullptr));
    };
    work();
    trace_only.stop();
    Values want = alone.count(work), got = traced.count(work);
    tap_equal(got[INSTRUCTIONS], want[INSTRUCTIONS], "%s: tracing adds no instruction", how);
    tap_ok(got[MEASURED] == 5 && !got[UNMEASURED], "%s: every launch is measured", how);
    tap_equal(got[KERNELS], 5, "%s: only the program's kernels are traced", how);
    tap_ok(got[KERNEL_NS] > 0 && got[KERNEL_NS] < 50000, "%s: and timed (%lld ns)", how,
           got[KERNEL_NS]);
    tap_equal(got[COPY_BYTES], 248, "%s: only its copies", how);
    tap_equal(got[FILL_BYTES], 400, "%s: only its fills", how);
    tap_equal(value_of(x), 15, "%s: its result is unchanged", how);
}

static void never_traced_kernel_counts_the_same()
{
    Counters counters({INSTRUCTIONS}), trace_only(trace_events(), false);
    float *x = zeros();
    auto work = [&] { launch_add_one(x); };
    long long before = counters.count(work)[INSTRUCTIONS];
    trace_only.count(work);
    tap_equal(counters.count(work)[INSTRUCTIONS], before, "tracing leaves no instrumentation");
}

static void durations()
{
    Counters alone({DURATION}), traced({DURATION, KERNELS, KERNEL_NS});
    float *x = zeros();
    auto work = [&] { launch_add_one(x, 50); };
    alone.count(work);
    traced.count(work);
    Values want = alone.count(work), got = traced.count(work);
    tap_near(got[DURATION], want[DURATION], 0.1, "tracing does not lengthen gpu__time_duration");
    tap_equal(got[KERNELS], 50, "CUPTI's own kernels are not the program's");
}

static void excluded_beside_counters()
{
    setenv("PAPI_CUDAHOOK_EXCLUDE", "wait_for_flag", 1);
    Counters counters({INSTRUCTIONS, KERNELS, KERNEL_NS});
    int *flag = new_flag();
    Values values = counters.count([&] {
        run_for<<<1, 1>>>(1000);
        wait_for_flag<<<1, 1, 0, new_stream()>>>(flag);
        raise_flag<<<1, 1, 0, new_stream()>>>(flag);
        CUDA(cudaDeviceSynchronize());
    });
    tap_equal(flag[1], 1, "beside counters, an excluded kernel is not serialised");
    tap_ok(values[KERNELS] == 3 && values[KERNEL_NS] > 0, "unmeasured kernels are still traced");
}

int main(int argc, char **argv)
{
    auto late_attach = [] {
        zeros();
        compare_with_counters_alone("checkpoint", {INSTRUCTIONS, FADDS});
    };
    return run_scenarios(argc, argv,
                         {{"reads", exact_at_every_read},
                          {"copies", copies_by_kind},
                          {"graphs", graphs_and_captures},
                          {"updates", updated_graphs},
                          {"threads", one_set_for_each_kernel},
                          {"excluded", excluded_kernel},
                          {"stalls", host_function_and_fault},
                          {"live", [] { compare_with_counters_alone("live", {INSTRUCTIONS}); }},
                          {"replay",
                           [] {
                               compare_with_counters_alone("replay", {INSTRUCTIONS, FADDS});
                           }},
                          {"checkpoint", late_attach},
                          {"after", never_traced_kernel_counts_the_same},
                          {"durations", durations},
                          {"beside", excluded_beside_counters}});
}
