#include "record/devices.h"

#include "record/writer.h"
#include "vendor/device.h"
#include "vendor/driver.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

static struct ch_record_device devices[CH_MAX_DEVICES];
static int device_count;

static uint32_t attribute(CUdevice device, CUdevice_attribute which)
{
    int value = 0;
    (void)CH_DRIVER_RAW(cuDeviceGetAttribute, &value, which, device);
    return value > 0 ? (uint32_t)value : 0;
}

#define ATTRIBUTE(name) attribute(device, CU_DEVICE_ATTRIBUTE_##name)

/* The driver does not tell how many multiply-adds an SM completes in a cycle. */
static void add_peaks(CUdevice device, struct ch_record_device *record)
{
    enum { NEWEST_KNOWN_MAJOR = 12 };
    uint32_t capability = 10 * record->major + record->minor;
    uint32_t double_ratio = ATTRIBUTE(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO);
    double lane_rate = 2.0 * record->sm_count * record->clock_khz * 1e3;
    record->peak_dram_bytes = 2.0 * record->memory_clock_khz * 1e3 * record->memory_bus_bits / 8;
    if (record->major < 7 || record->major > NEWEST_KNOWN_MAJOR)
        return;
    record->peak_fp16 = lane_rate * (capability == 80 || capability == 90 ? 256 : 128);
    record->peak_fp32 = lane_rate * (capability <= 80 ? 64 : 128);
    record->peak_fp64 = double_ratio ? record->peak_fp32 / double_ratio : 0;
}

static void add_identity(CUdevice device, struct ch_record_device *record)
{
    char name[256] = "";
    CUuuid uuid;
    size_t bytes;
    (void)CH_DRIVER_RAW(cuDeviceGetName, name, sizeof name - 1, device);
    record->name = ch_store_lasting_string(name);
    if (CH_DRIVER_RAW(cuDeviceGetUuid, &uuid, device) == CUDA_SUCCESS)
        memcpy(record->uuid, uuid.bytes, sizeof record->uuid);
    if (CH_DRIVER_RAW(cuDeviceTotalMem, &bytes, device) == CUDA_SUCCESS)
        record->memory_bytes = bytes;
}

static struct ch_record_device describe(int ordinal, CUdevice device)
{
    struct ch_record_device record = {
        .device = ordinal,
        .major = ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR),
        .minor = ATTRIBUTE(COMPUTE_CAPABILITY_MINOR),
        .sm_count = ATTRIBUTE(MULTIPROCESSOR_COUNT),
        .warp_size = ATTRIBUTE(WARP_SIZE),
        .max_threads_per_block = ATTRIBUTE(MAX_THREADS_PER_BLOCK),
        .max_threads_per_sm = ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR),
        .max_blocks_per_sm = ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR),
        .registers_per_sm = ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR),
        .shared_bytes_per_sm = ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
        .max_shared_bytes_per_block = ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        .clock_khz = ATTRIBUTE(CLOCK_RATE),
        .memory_clock_khz = ATTRIBUTE(MEMORY_CLOCK_RATE),
        .memory_bus_bits = ATTRIBUTE(GLOBAL_MEMORY_BUS_WIDTH),
        .l2_bytes = ATTRIBUTE(L2_CACHE_SIZE),
    };
    add_identity(device, &record);
    add_peaks(device, &record);
    return record;
}

void ch_devices_record(void)
{
    int count = 0;
    CUdevice device;
    (void)ch_device_count(&count);
    while (device_count < count &&
           CH_DRIVER_RAW(cuDeviceGet, &device, device_count) == CUDA_SUCCESS) {
        devices[device_count] = describe(device_count, device);
        ch_store_write(&devices[device_count]);
        device_count++;
    }
}

void ch_devices_record_again(void)
{
    for (int i = 0; i < device_count; i++)
        ch_store_write(&devices[i]);
    ch_devices_record();
}

const struct ch_record_device *ch_devices_find(int ordinal)
{
    return ordinal >= 0 && ordinal < device_count ? &devices[ordinal] : NULL;
}

/* The answers are kept, because the driver takes milliseconds over some, such as the clock rates.
 */
double ch_devices_attribute(int ordinal, int which)
{
    enum { UNASKED, KNOWN, UNKNOWN };
    static struct answer {
        atomic_int value, state;
    } answers[CH_MAX_DEVICES][CU_DEVICE_ATTRIBUTE_MAX];
    struct answer *answer = &answers[ordinal][which];
    if (answer->state == UNASKED) {
        CUdevice device = 0;
        int value = 0;
        bool is_known = CH_DRIVER_RAW(cuDeviceGet, &device, ordinal) == CUDA_SUCCESS &&
                        CH_DRIVER_RAW(cuDeviceGetAttribute, &value, (CUdevice_attribute)which,
                                      device) == CUDA_SUCCESS;
        answer->value = value;
        answer->state = is_known ? KNOWN : UNKNOWN;
    }
    return answer->state == KNOWN ? (double)answer->value : NAN;
}
