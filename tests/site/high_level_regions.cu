// The program that high_level.sh measures: 7 launches, of which 4 are in an inner region.
#include "gpu/add_one.h"

int main()
{
    tap_require(PAPI_hl_region_begin("outer") == PAPI_OK);
    float *x = zeros();
    launch_add_one(x, 3);
    tap_require(PAPI_hl_region_begin("inner") == PAPI_OK);
    launch_add_one(x, 4);
    tap_require(PAPI_hl_region_end("inner") == PAPI_OK);
    tap_require(PAPI_hl_region_end("outer") == PAPI_OK);

    tap_require(PAPI_hl_region_begin("host") == PAPI_OK);
    enum { BUSY_NS = 50 * 1000 * 1000 };
    for (long long start = PAPI_get_virt_nsec(); PAPI_get_virt_nsec() - start < BUSY_NS;)
        continue;
    printf("x is %lld\n", value_of(x));
    tap_require(PAPI_hl_region_end("host") == PAPI_OK);
    return PAPI_hl_stop() != PAPI_OK;
}
