/* A library that says it is the CUPTI of CUDA 12.4, like the one that Triton brings. */
#include <stdint.h>

__attribute__((visibility("default"))) int cuptiGetVersion(uint32_t *version);

int cuptiGetVersion(uint32_t *version)
{
    *version = 22;
    return 0;
}
