// Launches two kernels, and prints what the runtime says of them and of the device.
#include <cuda_runtime.h>

#include <cstdio>

__global__ void plain(float *out)
{
    __shared__ float cells[96];
    extern __shared__ float more[];
    unsigned i = threadIdx.y * blockDim.x + threadIdx.x;
    cells[i] = more[i] = (float)i;
    __syncthreads();
    out[i] = cells[95 - i] + more[95 - i];
}

// With its id in a register, a barrier may be any of the 16.
__global__ void all_barriers(int id)
{
    asm volatile("bar.sync %0;" ::"r"(id));
}

int main()
{
    cudaDeviceProp device = {};
    cudaFuncAttributes attributes = {};
    float *out = nullptr;
    int plain_blocks = 0, barrier_blocks = 0;
    cudaMalloc(&out, 96 * sizeof *out);
    plain<<<dim3(50, 4, 3), dim3(32, 3), 1000>>>(out);
    all_barriers<<<7, 128>>>(0);
    cudaGetDeviceProperties(&device, 0);
    cudaFuncGetAttributes(&attributes, plain);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&plain_blocks, plain, 96, 1000);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&barrier_blocks, all_barriers, 128, 0);
    printf("sms %d\nthreads_per_sm %d\nregisters %d\nplain_blocks %d\nbarrier_blocks %d\n",
           device.multiProcessorCount, device.maxThreadsPerMultiProcessor, attributes.numRegs,
           plain_blocks, barrier_blocks);
    return cudaDeviceSynchronize() != cudaSuccess;
}
