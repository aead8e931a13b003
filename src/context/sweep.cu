/* The library's only device code. It is embedded as a fatbin, and loaded into each context. */
#include "context/sweep_job.h"

static __device__ uint64_t block_sum(uint64_t x)
{
    enum { WARP = 32 };
    __shared__ uint64_t sums[CH_SWEEP_THREADS / WARP];
    for (int lanes = WARP / 2; lanes; lanes /= 2)
        x += __shfl_down_sync(~0U, x, lanes);
    if (threadIdx.x % WARP == 0)
        sums[threadIdx.x / WARP] = x;
    __syncthreads();
    for (int warp = 1; threadIdx.x == 0 && warp < CH_SWEEP_THREADS / WARP; warp++)
        x += sums[warp];
    __syncthreads();
    return x;
}

#define CH_DEVICE static __device__ __forceinline__
#define CH_THREAD threadIdx.x
#define CH_THREADS CH_SWEEP_THREADS
#define CH_BLOCK blockIdx.x
#define CH_BLOCKS gridDim.x
#define CH_BLOCK_ANY(x) __syncthreads_or(x)
#define CH_BLOCK_SUM(x) block_sum(x)
#define CH_ADD(p, n) atomicAdd(p, n)
#define CH_SWAP(p, n) atomicExch(p, n)

#include "context/sweep_body.h"

extern "C" __global__ void __launch_bounds__(CH_SWEEP_THREADS) cudahook_sweep(ch_sweep_job job)
{
    ch_sweep_run(&job);
}
