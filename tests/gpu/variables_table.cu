// A module whose kernels never run, and one of whose variables points to the other.
#include <cuda_runtime.h>

__device__ float table[500];
__device__ float *table_pointer = table;

float *table_address()
{
    float *address = nullptr;
    cudaMemcpyFromSymbol(&address, table_pointer, sizeof address);
    return address;
}
