// What the benchmarks of replay share. Each prints "name value" lines for replay.sh.
#ifndef BENCH_H
#define BENCH_H

#include "gpu/add_one.h"

#include <sched.h>
#include <sys/wait.h>

#include <chrono>

constexpr int elements = 1 << 20;

template <typename Work> double milliseconds(Work work)
{
    auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
}

inline double median(std::vector<double> samples)
{
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
}

// After one run to warm up.
template <typename Work> double median_milliseconds(int runs, Work work)
{
    std::vector<double> samples;
    work();
    samples.reserve(runs);
    for (int i = 0; i < runs; i++)
        samples.push_back(milliseconds(work));
    return median(samples);
}

inline void report(const std::string &name, double value)
{
    printf("%s %.6g\n", name.c_str(), value);
    fflush(stdout);
}

// Two processes, of which one has profiled, take turns on one CPU, so that whatever else the
// machine does hits both alike.
inline void time_launches_after(const std::string &name, void (*profile)())
{
    cpu_set_t cpu;
    CPU_ZERO(&cpu);
    CPU_SET(sched_getcpu(), &cpu);
    int turns[2][2];
    tap_require(pipe(turns[0]) == 0 && pipe(turns[1]) == 0);
    bool is_profiled = fork() == 0;
    if (is_profiled)
        profile();
    float *x = zeros(elements);
    sched_setaffinity(0, sizeof cpu, &cpu);
    std::vector<double> samples;
    char token = 0;
    for (int turn = 0; turn < 200; turn++) {
        tap_require((is_profiled && !turn) || read(turns[is_profiled][0], &token, 1) == 1);
        samples.push_back(median_milliseconds(1, [&] {
            launch_add_one(x, 1000, elements);
            CUDA(cudaDeviceSynchronize());
        }));
        tap_require(write(turns[!is_profiled][1], &token, 1) == 1);
    }
    report(name + (is_profiled ? "_after_stop_us" : "_plain_us"), median(samples));
    wait(nullptr);
}

#endif
