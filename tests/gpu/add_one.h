// The kernel that most tests count. It does one FADD an element, and a replay that is not undone
// shows in its result.
#ifndef ADD_ONE_H
#define ADD_ONE_H

#include "counters.h"

#include <algorithm>

constexpr int small = 500;

static __global__ void add_one(float *x, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        x[i] += 1;
}

inline void launch_add_one(float *x, int times = 1, int count = small,
                           cudaStream_t stream = nullptr)
{
    for (int i = 0; i < times; i++)
        add_one<<<(count + 255) / 256, 256, 0, stream>>>(x, count);
}

inline float *zeros(size_t count = small)
{
    float *x = nullptr;
    CUDA(cudaMalloc(&x, count * sizeof *x));
    CUDA(cudaMemset(x, 0, count * sizeof *x));
    CUDA(cudaDeviceSynchronize());
    return x;
}

inline float *shared_zeros()
{
    cudaIpcMemHandle_t handle;
    float *x = zeros(1 << 20);
    CUDA(cudaIpcGetMemHandle(&handle, x));
    return x;
}

// The value that all elements have, or -1.
inline long long value_of(const float *x, size_t count = small)
{
    std::vector<float> host(count);
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaMemcpy(host.data(), x, count * sizeof *x, cudaMemcpyDefault));
    return std::count(host.begin(), host.end(), host[0]) == (long)count ? (long long)host[0] : -1;
}

// Checks that so many launches over `small` elements were counted, and no others were missed.
inline void expect_launches(Values values, int launches, const std::string &what)
{
    bool passed = values[FADDS] == (long long)launches * small && values[MEASURED] == launches &&
                  !values[UNMEASURED];
    if (!tap_ok(passed, "%s: %d launches are counted exactly", what.c_str(), launches))
        tap_note("%lld FADDs, %lld measured, %lld unmeasured", values[FADDS], values[MEASURED],
                 values[UNMEASURED]);
}

#endif
