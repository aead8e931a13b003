#include "front/run/facts.h"

#include "base/vector.h"
#include "events/facts.h"
#include "record/devices.h"
#include "vendor/occupancy.h"

#include <math.h>

enum { SCHEDULERS_PER_SM = 4, REGISTER_GRAIN = 8 };

static double volume(const uint32_t sides[3])
{
    return (double)sides[0] * sides[1] * sides[2];
}

static double round_up(double value, double grain)
{
    return ceil(value / grain) * grain;
}

static double of_shape(int fact, const struct ch_kernel_shape *shape,
                       const struct ch_record_device *device)
{
    double driver = ch_occupancy_reserved_shared_bytes(device);
    double shared = driver + shape->static_shared_bytes + shape->dynamic_shared_bytes;
    switch (fact) {
    case CH_FACT_BLOCK_X:
    case CH_FACT_BLOCK_Y:
    case CH_FACT_BLOCK_Z:
        return shape->block[fact - CH_FACT_BLOCK_X];
    case CH_FACT_BLOCK_SIZE:
        return volume(shape->block);
    case CH_FACT_CLUSTER_X:
    case CH_FACT_CLUSTER_Y:
    case CH_FACT_CLUSTER_Z:
        return shape->cluster[fact - CH_FACT_CLUSTER_X];
    case CH_FACT_CLUSTER_SIZE:
        return volume(shape->cluster);
    case CH_FACT_GRID_X:
    case CH_FACT_GRID_Y:
    case CH_FACT_GRID_Z:
        return shape->grid[fact - CH_FACT_GRID_X];
    case CH_FACT_GRID_SIZE:
        return volume(shape->grid);
    case CH_FACT_THREADS:
        return volume(shape->grid) * volume(shape->block);
    case CH_FACT_REGISTERS:
        return shape->registers;
    case CH_FACT_REGISTERS_ALLOCATED:
        return round_up(shape->registers, REGISTER_GRAIN);
    case CH_FACT_SHARED_STATIC:
        return shape->static_shared_bytes;
    case CH_FACT_SHARED_DYNAMIC:
        return shape->dynamic_shared_bytes;
    case CH_FACT_SHARED_DRIVER:
        return driver;
    case CH_FACT_SHARED:
        return shared;
    case CH_FACT_SHARED_ALLOCATED:
        return round_up(shared, device->major >= 8 ? 128 : 256);
    case CH_FACT_BARRIERS:
        return shape->barriers_plus_one ? shape->barriers_plus_one - 1.0 : NAN;
    default:
        return NAN;
    }
}

/* A resource that the kernel does not use allows as many blocks as the SM can hold. */
static double limit(const struct ch_record_launch *launch, const struct ch_record_device *device,
                    enum ch_limiter limiter)
{
    uint32_t blocks = launch->occupancy.limits[limiter];
    return blocks == CH_NO_LIMIT ? device->max_blocks_per_sm : blocks;
}

static double of_occupancy(int fact, const struct ch_record_launch *launch,
                           const struct ch_record_device *device)
{
    const struct ch_stored_occupancy *occupancy = &launch->occupancy;
    switch (fact) {
    case CH_FACT_LIMIT_BARRIERS:
        return limit(launch, device, CH_LIMITER_BLOCKS);
    case CH_FACT_LIMIT_BLOCKS:
        return device->max_blocks_per_sm;
    case CH_FACT_LIMIT_REGISTERS:
        return limit(launch, device, CH_LIMITER_REGISTERS);
    case CH_FACT_LIMIT_SHARED:
        return limit(launch, device, CH_LIMITER_SHARED_MEMORY);
    case CH_FACT_LIMIT_WARPS:
        return limit(launch, device, CH_LIMITER_BLOCK_SIZE);
    case CH_FACT_WAVES:
        return volume(launch->shape.grid) / occupancy->blocks_per_sm / device->sm_count;
    case CH_FACT_OCCUPANCY:
        return occupancy->percent;
    case CH_FACT_WARPS_PER_SM:
        return occupancy->warps_per_sm;
    case CH_FACT_WARPS_PER_SCHEDULER:
        return (double)occupancy->warps_per_sm / SCHEDULERS_PER_SM;
    default:
        return NAN;
    }
}

static double of_place(int fact, const struct ch_record_launch *launch,
                       const struct ch_record_device *device)
{
    switch (fact) {
    case CH_FACT_CONTEXT:
        return launch->context;
    case CH_FACT_DEVICE:
        return launch->device;
    case CH_FACT_STREAM:
        return launch->stream;
    case CH_FACT_SMS:
        return device->sm_count;
    case CH_FACT_MOST_WARPS:
        return (double)device->max_threads_per_sm / device->warp_size;
    case CH_FACT_MEMORY:
        return (double)device->memory_bytes;
    default:
        return ch_devices_attribute(launch->device, fact - CH_FACT_ATTRIBUTE);
    }
}

double ch_fact_value(const struct ch_event *event, const struct ch_record_launch *launch)
{
    const struct ch_record_device *device = ch_devices_find(launch->device);
    if (!device || (event->device != CH_ALL_DEVICES && event->device != launch->device))
        return NAN;
    if (event->field >= CH_FIRST_FACT_OF_PLACE)
        return of_place(event->field, launch, device);
    if (event->field >= CH_FIRST_FACT_OF_OCCUPANCY)
        return launch->occupancy.blocks_per_sm ? of_occupancy(event->field, launch, device) : NAN;
    /* A graph that cannot be looked into has no shape. */
    return launch->shape.grid[0] ? of_shape(event->field, &launch->shape, device) : NAN;
}
