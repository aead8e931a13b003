// Work with known sizes, for the tests of tracing.
#ifndef TRACE_WORK_H
#define TRACE_WORK_H

#include "add_one.h"

#define KERNELS "trace.kernel_count"
#define KERNEL_NS "trace.kernel_ns"
#define COPIES "trace.memcpy_count"
#define COPY_BYTES "trace.memcpy_bytes"
#define COPY_NS "trace.memcpy_ns"
#define FILL_BYTES "trace.memset_bytes"

static __device__ unsigned long long device_ns()
{
    unsigned long long now = 0;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __global__ void run_for(unsigned long long ns)
{
    for (unsigned long long start = device_ns(); device_ns() - start < ns;)
        continue;
}

// Gives up after some seconds, and then says so in flag[1].
static __global__ void wait_for_flag(volatile int *flag)
{
    for (long long start = clock64(); !flag[0] && clock64() - start < 8000000000LL;)
        continue;
    flag[1] = flag[0] ? 1 : -1;
}

static __global__ void raise_flag(volatile int *flag)
{
    flag[0] = 1;
}

inline cudaStream_t new_stream()
{
    cudaStream_t stream = nullptr;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

// Loading a kernel waits for the device, so these are loaded before anything runs.
inline int *new_flag()
{
    int *flag = nullptr;
    cudaFuncAttributes attributes;
    CUDA(cudaFuncGetAttributes(&attributes, wait_for_flag));
    CUDA(cudaFuncGetAttributes(&attributes, raise_flag));
    CUDA(cudaFuncGetAttributes(&attributes, run_for));
    CUDA(cudaFuncGetAttributes(&attributes, add_one));
    CUDA(cudaMallocHost(&flag, 2 * sizeof *flag));
    flag[0] = flag[1] = 0;
    return flag;
}

// Two kernels over the first `small` of 2,048 floats, then a fill and a copy.
inline cudaGraph_t capture_work(float *x, size_t copied_bytes, size_t filled_bytes = 400)
{
    cudaStream_t stream = new_stream();
    cudaGraph_t graph = nullptr;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_add_one(x, 2, small, stream);
    if (copied_bytes) {
        CUDA(cudaMemsetAsync(x + 512, 0, filled_bytes, stream));
        CUDA(cudaMemcpyAsync(x + 1024, x, copied_bytes, cudaMemcpyDefault, stream));
    }
    CUDA(cudaStreamEndCapture(stream, &graph));
    return graph;
}

inline cudaGraphExec_t new_graph(float *x, size_t copied_bytes = 0)
{
    cudaGraphExec_t graph = nullptr;
    CUDA(cudaGraphInstantiate(&graph, capture_work(x, copied_bytes)));
    return graph;
}

#endif
