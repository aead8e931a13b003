/* As much of a driver as cudahook needs to learn its version, which is that of R550. */
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

CUresult cuInit(unsigned int Flags)
{
    (void)Flags;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = 12040;
    return CUDA_SUCCESS;
}
