// Kernels that launch others: a program for children.sh, and a cubin for trace_records.c.
#include <cuda_runtime.h>

extern "C" __global__ void child(int *x)
{
    atomicAdd(x, 1);
}

static __device__ __noinline__ void launch_child(int *x)
{
    child<<<1, 1>>>(x);
}

extern "C" __global__ void parent(int *x)
{
    launch_child(x);
}

extern "C" __global__ void graph_parent(cudaGraphExec_t graph)
{
    cudaGraphLaunch(graph, cudaStreamGraphFireAndForget);
}

int main()
{
    int *x = nullptr, count = 0;
    cudaFuncAttributes attributes; // the linker drops a kernel that nothing names
    cudaFuncGetAttributes(&attributes, graph_parent);
    cudaMalloc(&x, sizeof *x);
    cudaMemset(x, 0, sizeof *x);
    parent<<<1, 2>>>(x);
    child<<<1, 4>>>(x);
    cudaMemcpy(&count, x, sizeof count, cudaMemcpyDeviceToHost);
    return count != 6;
}
