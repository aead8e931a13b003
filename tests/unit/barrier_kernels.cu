// Kernels with known numbers of barriers.
extern "C" __global__ void no_barrier(int *x)
{
    *x = 1;
}

extern "C" __global__ void one_barrier(int *x)
{
    x[threadIdx.x] = 1;
    __syncthreads();
    x[threadIdx.x] += *x;
}

// A block is given every barrier up to the highest that it names.
extern "C" __global__ void five_barriers()
{
    asm volatile("bar.sync 4;");
}

extern "C" __global__ void any_barrier(int id)
{
    asm volatile("bar.sync %0;" ::"r"(id));
}
