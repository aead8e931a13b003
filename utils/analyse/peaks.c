#include "analyse/peaks.h"

#include "base/vector.h"

#include <math.h>

/* Dense operations that one SM completes in a cycle, from NVIDIA's data sheets. A GeForce card has
 * half of these where it accumulates in fp32. */
static const struct {
    uint32_t major, minor;
    double per_cycle[CH_TENSOR_OTHER - CH_TENSOR_FP64]; /* fp64, tf32, bf16, fp16, fp8, int8 */
} tensor_cores[] = {
    {7, 0, {0, 0, 0, 1024, 0, 0}},
    {7, 5, {0, 0, 0, 1024, 0, 2048}},
    {8, 0, {128, 1024, 2048, 2048, 0, 4096}},
    {8, 6, {0, 512, 1024, 1024, 0, 2048}},
    {8, 9, {0, 512, 1024, 1024, 2048, 2048}},
    {9, 0, {256, 2048, 4096, 4096, 8192, 8192}},
    {10, 0, {128, 4096, 8192, 8192, 16384, 16384}},
    {10, 3, {0, 4096, 8192, 8192, 16384, 0}},
    {12, 0, {0, 512, 1024, 1024, 2048, 2048}},
};

const char *ch_precision_word(enum ch_precision precision)
{
    static const char *const words[CH_PRECISION_COUNT] = {
        "fp16",        "fp32",        "fp64",       "tensor_fp64", "tensor_tf32",
        "tensor_bf16", "tensor_fp16", "tensor_fp8", "tensor_int8", "tensor"};
    return words[precision];
}

static double known(double peak)
{
    return peak > 0 ? peak : NAN;
}

static double tensor_peak(const struct ch_record_device *device, enum ch_precision precision)
{
    for (size_t i = 0; precision != CH_TENSOR_OTHER && i < CH_COUNT_OF(tensor_cores); i++)
        if (tensor_cores[i].major == device->major && tensor_cores[i].minor == device->minor)
            return tensor_cores[i].per_cycle[precision - CH_TENSOR_FP64] * device->sm_count *
                   device->clock_khz * 1e3;
    return 0;
}

double ch_device_peak(const struct ch_record_device *device, enum ch_precision precision)
{
    if (!device)
        return NAN;
    const double peaks[] = {device->peak_fp16, device->peak_fp32, device->peak_fp64};
    return known(precision <= CH_FP64 ? peaks[precision] : tensor_peak(device, precision));
}

double ch_device_dram_peak(const struct ch_record_device *device)
{
    return device ? known(device->peak_dram_bytes) : NAN;
}
