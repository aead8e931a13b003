// Kernels that can wait for someone else, and kernels that end by themselves.
#include <cstdio>
#include <cuda/atomic>

#define KERNEL(name) extern "C" __global__ void name(int *flag, int *x, int n)

KERNEL(volatile_spin)
{
    while (!*(volatile int *)flag) {
    }
    *x = n;
}

KERNEL(acquire_spin)
{
    cuda::atomic_ref<int, cuda::thread_scope_device> ready(*flag);
    while (!ready.load(cuda::memory_order_acquire))
        __nanosleep(100);
    *x = n;
}

KERNEL(relaxed_spin)
{
    cuda::atomic_ref<int, cuda::thread_scope_device> ready(*flag);
    while (ready.load(cuda::memory_order_relaxed) < n) {
    }
    *x = n;
}

KERNEL(uncached_spin)
{
    while (!__ldcv(flag))
        __nanosleep(100);
    *x = n;
}

KERNEL(fenced_spin)
{
    while (!*flag)
        __threadfence();
    *x = n;
}

// The compiler cannot tell which memory this pointer leads to.
extern "C" __global__ void generic_spin(volatile int **flag)
{
    __shared__ int near;
    near = 1;
    volatile int *chosen = threadIdx.x ? *flag : &near;
    while (!*chosen) {
    }
}

KERNEL(cas_lock)
{
    while (atomicCAS(flag, 0, 1)) {
    }
    *x += n;
    atomicExch(flag, 0);
}

KERNEL(exchange_lock)
{
    while (atomicExch_system(flag, 1)) {
    }
    *x += n;
}

KERNEL(add_spin)
{
    while (atomicAdd(flag, 0) < n) {
    }
    *x = n;
}

KERNEL(float_spin)
{
    while (atomicAdd((float *)flag, 0.0f) < 1.0f) {
    }
    *x = n;
}

// Its branch goes back further than the low field of the distance reaches.
KERNEL(long_spin)
{
    int sum = n;
    while (!*(volatile int *)flag) {
#pragma unroll
        for (int i = 0; i < 600; i++)
            sum = sum * sum + i;
    }
    *x = sum;
}

static __device__ __noinline__ int look(int *flag)
{
    return *(volatile int *)flag;
}

KERNEL(spin_in_callee)
{
    while (!look(flag)) {
    }
    *x = n;
}

KERNEL(plain_loop)
{
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        x[i] += flag[i];
}

KERNEL(read_only_loop)
{
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        x[i] = __ldg(flag + i);
}

KERNEL(histogram)
{
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        atomicAdd(x + flag[i], 1);
}

KERNEL(shared_reduction)
{
    __shared__ int sums[256];
    sums[threadIdx.x] = flag[threadIdx.x];
    for (int step = n; step; step /= 2) {
        __syncthreads();
        sums[threadIdx.x] += sums[threadIdx.x ^ step];
    }
    *x = sums[0];
}

KERNEL(ticket_before_loop)
{
    int first = atomicAdd(flag, n);
    for (int i = 0; i < n; i++)
        x[first + i] = i;
}

KERNEL(ticket_after_loop)
{
    for (int i = 0; i < n; i++)
        x[i] += i;
    x[atomicAdd(flag, 1)] = n;
}

KERNEL(printing)
{
    printf("%d\n", *flag + *x + n);
}

KERNEL(allocating)
{
    *(void **)x = malloc(n + *flag);
}
