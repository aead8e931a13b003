// What the benchmarks of replay share. Each prints "name value" lines for replay.sh.
#ifndef BENCH_H
#define BENCH_H

#include "gpu/add_one.h"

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

#endif
