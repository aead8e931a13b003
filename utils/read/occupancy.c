#include "read/occupancy.h"

/* The driver sets an SM up with no more shared memory than the blocks need, so the size that the
 * trace shows is a limit only where it leaves room for fewer blocks than the largest would. */
struct ch_stored_occupancy ch_occupancy_of_kernel(const struct ch_record_device *device,
                                                  const struct ch_record_kernel *kernel)
{
    struct ch_stored_occupancy most =
        ch_occupancy_of_launch(device, &kernel->shape, CH_NO_CARVEOUT);
    if (!most.blocks_per_sm || !kernel->shared_config_bytes ||
        kernel->shared_config_bytes >= device->shared_bytes_per_sm)
        return most;
    int carveout = (int)(100 * kernel->shared_config_bytes / device->shared_bytes_per_sm);
    struct ch_stored_occupancy actual = ch_occupancy_of_launch(device, &kernel->shape, carveout);
    return actual.blocks_per_sm && actual.blocks_per_sm < most.blocks_per_sm ? actual : most;
}
