// A program of nested regions on several threads, as a tool sees it. The tool is reduced to the
// running totals that it takes at each entry and exit.
#ifndef REGIONS_H
#define REGIONS_H

#include "gpu/add_one.h"

#include <array>
#include <thread>

constexpr int worker_count = 4;

// Tools add and subtract values, so these have no ratio.
inline Names single_pass_counts()
{
    return {FADDS, MEASURED, UNMEASURED, PASSES};
}

inline Names multi_pass_counts()
{
    return single_pass_counts() + Names{INSTRUCTIONS,
                                        LOAD_SECTORS,
                                        DRAM_READ,
                                        "flop_count_sp",
                                        "dram__bytes_write.sum",
                                        "lts__t_sectors_op_read.sum",
                                        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"};
}

struct Tool {
    virtual ~Tool() = default;
    virtual void begin_thread() = 0;
    virtual void end_thread() = 0;
    // The calling thread's totals.
    virtual Values sample() = 0;

    template <typename Work> Values region(Work work)
    {
        Values entry = sample();
        work();
        Values values = sample();
        for (auto &value : values)
            value.second -= entry[value.first];
        return values;
    }
};

struct Worker {
    int weight = 0;
    Values outer, inner, copy;
    long long result = 0;

    int inner_launches() const
    {
        return 2 * weight;
    }
    int outer_launches() const
    {
        return 3 * weight + 1;
    }

    // No region waits for its kernels, and the first thread here creates the CUDA context.
    void run(Tool &tool)
    {
        tool.begin_thread();
        float *x = nullptr;
        outer = tool.region([&] {
            x = zeros();
            launch_add_one(x, weight, small, cudaStreamPerThread);
            inner = tool.region(
                [&] { launch_add_one(x, inner_launches(), small, cudaStreamPerThread); });
            copy = tool.region([&] { value_of(x); });
            launch_add_one(x, 1, small, cudaStreamPerThread);
        });
        result = value_of(x);
        tool.end_thread();
    }
};

using Workers = std::array<Worker, worker_count>;

inline void run_workers(Tool &tool, Workers &workers)
{
    std::vector<std::thread> threads;
    for (Worker &worker : workers) {
        worker.weight = (int)threads.size() + 1;
        threads.emplace_back([&] { worker.run(tool); });
    }
    for (std::thread &thread : threads)
        thread.join();
}

inline void expect_right_results(const Workers &workers)
{
    for (const Worker &worker : workers)
        tap_equal(worker.result, worker.outer_launches(), "thread %d: its result", worker.weight);
}

// For a tool with an event set on each thread, the calling one included.
inline void expect_exact_regions(Tool &tool, bool is_replayed)
{
    Workers workers;
    expect_launches(tool.region([&] { run_workers(tool, workers); }), 0, "the main thread");
    for (Worker &worker : workers) {
        std::string thread = "thread " + std::to_string(worker.weight);
        expect_launches(worker.outer, worker.outer_launches(), thread + ", outer region");
        expect_launches(worker.inner, worker.inner_launches(), thread + ", inner region");
        expect_launches(worker.copy, 0, thread + ", a region that only copies");
        tap_equal(worker.inner[PASSES] > 1, is_replayed, "%s: %s", thread.c_str(),
                  is_replayed ? "replayed" : "counted live");
    }
    expect_right_results(workers);
}

#endif
