#include "fake/driver/gpu.h"

#include "vendor/driver.h"

/* The fake need not have these, since cudahook does without each. */
#pragma weak cuDeviceGetUuid
#pragma weak cuDeviceGetUuid_v2
#pragma weak cuDeviceTotalMem_v2
#pragma weak cuOccupancyMaxActiveBlocksPerMultiprocessor
#pragma weak cuProfilerStart

struct fake_machine fake_machine = {.devices = 1, .device_bytes = (size_t)2000 << 20};

void fake_install(void)
{
    if (ch_cupti_load() != CH_OK)
        fake_fail("%s", ch_error_text());
#define X(name) ch_driver.name = (name);
    CH_DRIVER_FUNCTIONS(X)
#undef X
    ch_cupti.cuptiGetGraphId = fake_graph_id;
    fake_install_callbacks();
    fake_install_profiler();
    fake_install_sampler();
    fake_install_counter_data();
    fake_install_checkpoints();
    fake_install_activity();
    fake_install_pc_sampler();
}
