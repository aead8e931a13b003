#include "front/run/describe.h"

#include "base/clock.h"
#include "code/traits.h"
#include "record/devices.h"
#include "record/writer.h"
#include "vendor/activity.h"
#include "vendor/occupancy.h"

#include <sys/syscall.h>
#include <unistd.h>

/* A thread gets so many, however few its code uses. */
enum { FEWEST_REGISTERS = 16 };

static int attribute(const struct ch_launch *launch, CUfunction_attribute which, int otherwise)
{
    int value = 0;
    CUresult result = CH_DRIVER_RAW(cuFuncGetAttribute, &value, which, launch->kernel->function);
    return result == CUDA_SUCCESS ? value : otherwise;
}

static const CUlaunchAttributeValue *given(const struct ch_launch *launch, CUlaunchAttributeID id)
{
    for (unsigned i = 0; i < launch->config.numAttrs; i++)
        if (launch->config.attrs[i].id == id)
            return &launch->config.attrs[i].value;
    return NULL;
}

static void find_cluster(const struct ch_launch *launch, uint32_t cluster[3])
{
    static const CUfunction_attribute required[] = {CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
                                                    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
                                                    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH};
    const CUlaunchAttributeValue *value = given(launch, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    if (value) {
        cluster[0] = value->clusterDim.x;
        cluster[1] = value->clusterDim.y;
        cluster[2] = value->clusterDim.z;
    }
    for (size_t i = 0; !value && i < CH_COUNT_OF(required) && (!i || cluster[0]); i++)
        cluster[i] = (uint32_t)attribute(launch, required[i], 0);
}

struct ch_kernel_shape ch_describe_shape(const struct ch_offer *offer)
{
    if (offer->op->kind != CH_OP_KERNEL)
        return (struct ch_kernel_shape){
            .name = ch_store_string(offer->is_in_graph ? "(a whole graph)" : "(unknown kernel)")};
    const struct ch_launch *launch = &offer->op->launch;
    const CUlaunchConfig *config = &launch->config;
    struct ch_kernel_shape shape = {
        .name = ch_store_string(launch->kernel->name),
        .symbol = ch_store_string(launch->kernel->symbol),
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
        .registers = (uint32_t)CH_MAX(launch->kernel->registers, FEWEST_REGISTERS),
        .static_shared_bytes = (uint32_t)launch->kernel->static_shared_bytes,
        .dynamic_shared_bytes = config->sharedMemBytes,
        .local_bytes = (uint32_t)launch->kernel->local_bytes,
        .barriers_plus_one = ch_traits_of(launch->kernel->symbol).barriers_plus_one};
    find_cluster(launch, shape.cluster);
    return shape;
}

/* A preference for L1 that was set with cuFuncSetCacheConfig or cuCtxSetCacheConfig cannot be read
 * back, but shows in the driver's own count of blocks. */
static struct ch_stored_occupancy heed_cache_config(const struct ch_offer *offer,
                                                    const struct ch_kernel_shape *shape,
                                                    struct ch_stored_occupancy occupancy)
{
    static const int carveouts[] = {50, 0};
    int blocks = 0, threads = (int)(shape->block[0] * shape->block[1] * shape->block[2]);
    if (CH_DRIVER_RAW(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks,
                      offer->op->launch.kernel->function, threads,
                      shape->dynamic_shared_bytes) != CUDA_SUCCESS ||
        blocks <= 0 || (uint32_t)blocks >= occupancy.blocks_per_sm)
        return occupancy;
    for (size_t i = 0; i < CH_COUNT_OF(carveouts); i++) {
        struct ch_stored_occupancy guess =
            ch_occupancy_of_launch(ch_devices_find(offer->device), shape, carveouts[i]);
        if (guess.blocks_per_sm == (uint32_t)blocks)
            return guess;
    }
    /* What is left is barriers that were not known, which lower the blocks that an SM can hold. */
    occupancy.percent *= (double)blocks / occupancy.blocks_per_sm;
    occupancy.warps_per_sm = occupancy.warps_per_sm / occupancy.blocks_per_sm * (uint32_t)blocks;
    occupancy.blocks_per_sm = occupancy.limits[CH_LIMITER_BLOCKS] = (uint32_t)blocks;
    return occupancy;
}

static struct ch_stored_occupancy find_occupancy(const struct ch_offer *offer,
                                                 const struct ch_kernel_shape *shape)
{
    const struct ch_launch *launch = &offer->op->launch;
    const struct ch_record_device *device = ch_devices_find(offer->device);
    const CUlaunchAttributeValue *value =
        given(launch, CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
    if (value)
        return ch_occupancy_of_launch(device, shape, (int)value->sharedMemCarveout);
    int carveout =
        attribute(launch, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CH_NO_CARVEOUT);
    return heed_cache_config(offer, shape, ch_occupancy_of_launch(device, shape, carveout));
}

struct ch_record_launch ch_describe_launch(const struct ch_offer *offer,
                                           const struct ch_kernel_shape *shape)
{
    bool is_kernel = offer->op->kind == CH_OP_KERNEL;
    struct ch_record_launch record = {.time_ns = ch_now_ns(),
                                      .correlation = offer->correlation,
                                      .index_in_graph = offer->index_in_graph,
                                      .device = offer->device,
                                      .thread = (uint32_t)syscall(SYS_gettid),
                                      .shape = *shape};
    unsigned long long id;
    if (CH_DRIVER_RAW(cuCtxGetId, offer->context, &id) == CUDA_SUCCESS)
        record.context = (uint32_t)id;
    if (ch_activity.cuptiGetStreamIdEx) /* the driver's own ids differ from those of the timeline */
        (void)ch_activity.cuptiGetStreamIdEx(offer->context, offer->stream,
                                             offer->stream == CU_STREAM_PER_THREAD, &record.stream);
    if (offer->is_in_graph)
        record.flags = is_kernel ? CH_LAUNCH_IN_GRAPH : CH_LAUNCH_WHOLE_GRAPH;
    if (is_kernel)
        record.occupancy = find_occupancy(offer, shape);
    return record;
}
