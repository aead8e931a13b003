/* Kernels that are only compiled: variables that hold addresses, and what the rewriter must refuse.
 */
#define KERNEL extern "C" __global__ void

__device__ unsigned counter;
__device__ unsigned *pointer_to_counter = &counter;
__constant__ unsigned *constant_pointer = &counter;

__device__ __noinline__ unsigned add_one(unsigned *word)
{
    return *word + 1;
}

KERNEL ordinary(unsigned *words)
{
    words[threadIdx.x] = add_one(words) + *pointer_to_counter + *constant_pointer + counter;
}

KERNEL allocating(void **out)
{
    *out = malloc(16);
}

extern "C" __global__ __launch_bounds__(384, 1) void resizing(unsigned *words)
{
#if __CUDA_ARCH__ >= 900 && !defined __CUDACC_DEBUG__
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
#endif
    words[threadIdx.x]++;
}
