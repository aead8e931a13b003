// Three kernels that differ in every ratio, for ratios.c.
#include <cuda_runtime.h>

static const int count = 1 << 22;
static float *in, *out;

__global__ void stream(const float *x, float *y)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] + 1;
}

// Scattered loads, divergence, atomics and local memory.
__global__ void gather(const float *x, float *y)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float kept[64];
#pragma unroll 1
    for (unsigned k = 0; k < 64; k++)
        kept[k] = k < i % 17 ? x[(i * 977 + k * 4099) % count] : 0;
    atomicAdd(&y[i % 1000], kept[i % 64]);
}

// Shared memory with bank conflicts, barriers and doubles, in few blocks.
__global__ void tiles(const float *x, float *y)
{
    __shared__ float tile[2048];
    double sum = 0;
    for (int turn = 0; turn < 200; turn++) {
        tile[threadIdx.x * 8] = x[threadIdx.x + turn];
        __syncthreads();
        sum = sum * 0.5 + tile[(threadIdx.x + turn) % blockDim.x * 8];
        __syncthreads();
    }
    y[threadIdx.x * 2] = (float)sum;
}

extern "C" bool ratios_launch_all()
{
    stream<<<count / 256, 256>>>(in, out);
    gather<<<1000, 100>>>(in, out);
    tiles<<<40, 200>>>(in, out);
    return cudaDeviceSynchronize() == cudaSuccess;
}

extern "C" bool ratios_prepare()
{
    return cudaMalloc(&in, count * sizeof *in) == cudaSuccess &&
           cudaMalloc(&out, count * sizeof *out) == cudaSuccess &&
           cudaMemset(in, 0, count * sizeof *in) == cudaSuccess && ratios_launch_all();
}
