// For memory.cu: a module that uses the device heap.
#include <cstdlib>

constexpr int count = 500;

static __global__ void allocate_on_heap(float **pointer)
{
    *pointer = (float *)malloc(count * sizeof(float));
    for (int i = 0; i < count; i++)
        (*pointer)[i] = 0;
}

static __global__ void copy_from_heap(float *const *pointer, float *to)
{
    to[threadIdx.x] = (*pointer)[threadIdx.x];
}

void launch_allocate_on_heap(float **pointer)
{
    allocate_on_heap<<<1, 1>>>(pointer);
}

void launch_copy_from_heap(float *const *pointer, float *to)
{
    copy_from_heap<<<1, count>>>(pointer, to);
}
