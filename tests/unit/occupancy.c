/* Occupancy on an H100's limits, against figures worked out from its documented resources. */
#include "read/occupancy.h"
#include "base/vector.h"
#include "tap.h"

static const struct ch_record_device h100 = {.major = 9,
                                             .sm_count = 132,
                                             .warp_size = 32,
                                             .max_threads_per_block = 1024,
                                             .max_threads_per_sm = 2048,
                                             .registers_per_sm = 65536,
                                             .shared_bytes_per_sm = 228 << 10};

static const struct example {
    const char *name;
    uint32_t threads, registers, static_bytes, dynamic_bytes;
    int carveout;
    uint32_t blocks, limits[CH_LIMITER_COUNT];
    double percent;
} examples[] = {
    {"full", 256, 32, 0, 0, CH_NO_CARVEOUT, 8, {8, 8, 228, 32}, 100},
    {"small blocks", 32, 16, 0, 0, CH_NO_CARVEOUT, 32, {64, 128, 228, 32}, 50},
    {"a partial warp", 100, 16, 0, 0, CH_NO_CARVEOUT, 16, {16, 32, 228, 32}, 100},
    {"large blocks", 768, 16, 0, 0, CH_NO_CARVEOUT, 2, {2, 5, 228, 32}, 75},
    {"registers", 256, 65, 0, 0, CH_NO_CARVEOUT, 3, {8, 3, 228, 32}, 37.5},
    {"shared memory", 256, 32, 40 << 10, 0, CH_NO_CARVEOUT, 5, {8, 8, 5, 32}, 62.5},
    {"opt-in shared memory", 128, 32, 0, 100 << 10, CH_NO_CARVEOUT, 2, {16, 16, 2, 32}, 12.5},
    {"all the shared memory", 128, 32, 0, 227 << 10, CH_NO_CARVEOUT, 1, {16, 16, 1, 32}, 6.25},
    {"a carveout", 256, 32, 15 << 10, 0, 25, 4, {8, 8, 4, 32}, 50},
    {"a launch that cannot run", 1024, 128, 0, 0, CH_NO_CARVEOUT, 0, {0}, 0},
    {"a damaged record", UINT32_MAX, UINT32_MAX, UINT32_MAX, 0, CH_NO_CARVEOUT, 0, {0}, 0},
};

static struct ch_kernel_shape shape_of(const struct example *example)
{
    return (struct ch_kernel_shape){.block = {example->threads, 1, 1},
                                    .registers = example->registers,
                                    .static_shared_bytes = example->static_bytes,
                                    .dynamic_shared_bytes = example->dynamic_bytes};
}

static void check(const char *how, const struct example *example, struct ch_stored_occupancy got)
{
    if (!tap_ok(got.blocks_per_sm == example->blocks && got.percent == example->percent &&
                    !memcmp(got.limits, example->limits, sizeof got.limits),
                "%s: %s", how, example->name))
        tap_note("%u blocks, %g%%, limits %u %u %u %u", got.blocks_per_sm, got.percent,
                 got.limits[0], got.limits[1], got.limits[2], got.limits[3]);
}

static void check_traced(const struct example *example, uint32_t shared_config_kb)
{
    struct ch_record_kernel kernel = {.shape = shape_of(example),
                                      .shared_config_bytes = shared_config_kb << 10};
    check("traced", example, ch_occupancy_of_kernel(&h100, &kernel));
}

/* An SM has 64 barriers. */
static void check_barriers(void)
{
    static const struct example five = {"5 barriers",      128, 32, 0, 0, CH_NO_CARVEOUT, 12,
                                        {16, 16, 228, 12}, 75};
    static const struct example all = {"16 barriers",    128, 32, 0, 0, CH_NO_CARVEOUT, 4,
                                       {16, 16, 228, 4}, 25};
    struct ch_record_kernel kernel = {.shape = shape_of(&five)};
    kernel.shape.barriers_plus_one = 6;
    check("launched", &five, ch_occupancy_of_launch(&h100, &kernel.shape, CH_NO_CARVEOUT));
    kernel.shape.barriers_plus_one = 17;
    check("traced", &all, ch_occupancy_of_kernel(&h100, &kernel));
}

int main(void)
{
    for (size_t i = 0; i < CH_COUNT_OF(examples); i++) {
        struct ch_kernel_shape shape = shape_of(&examples[i]);
        check("launched", &examples[i],
              ch_occupancy_of_launch(&h100, &shape, examples[i].carveout));
    }
    check_barriers();
    check_traced(&examples[0], 8); /* just enough for its blocks, and so no limiter */
    check_traced(&examples[6], 228);
    check_traced(&examples[8], 64);
    struct ch_record_kernel kernel = {.shape = shape_of(&examples[0])};
    tap_ok(!ch_occupancy_of_kernel(NULL, &kernel).blocks_per_sm, "no device, no occupancy");
    return tap_done();
}
