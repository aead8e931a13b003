/* A shared object with its own copy of NVTX, for nvtx.c. */
#include <nvtx3/nvToolsExt.h>

__attribute__((visibility("default"))) int push_in_module(void);

int push_in_module(void)
{
    return nvtxRangePushA("from a module");
}
