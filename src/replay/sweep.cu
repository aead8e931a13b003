/* The library's only device code. It is embedded as a fatbin, and loaded into each context. */
#define CH_DEVICE static __device__ __forceinline__
#define CH_THREAD threadIdx.x
#define CH_THREADS CH_SWEEP_THREADS
#define CH_BLOCK blockIdx.x
#define CH_BLOCKS gridDim.x
#define CH_BLOCK_ANY(x) __syncthreads_or(x)
#define CH_ADD(p, n) atomicAdd(p, n)
#define CH_SWAP(p, n) atomicExch(p, n)

#include "replay/sweep_body.h"

extern "C" __global__ void __launch_bounds__(CH_SWEEP_THREADS) cudahook_sweep(ch_sweep_job job)
{
    ch_sweep_run(&job);
}
