/* Finding CUPTI, and what is said when a driver, a GPU or the permission is missing. */
#include "event_sets.h"
#include "vendor/cupti.h"
#include "vendor/device.h"
#include "vendor/driver.h"

#include <limits.h>
#include <sys/stat.h>

static char folder[] = "/tmp/cudahook-test-XXXXXX";

/* What the stand-ins below answer. */
static CUresult init_result;
static int driver_version = 12040;
static CUptiResult profiler_result;
static CUpti_Profiler_Support_Level virtual_gpu;

static CUresult init(unsigned flags)
{
    (void)flags;
    return init_result;
}

static CUresult get_version(int *version)
{
    *version = driver_version;
    return CUDA_SUCCESS;
}

static CUresult count_devices(int *count)
{
    *count = 2;
    return CUDA_SUCCESS;
}

static CUresult get_device(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

static CUptiResult start_profiler(CUpti_Profiler_Initialize_Params *params)
{
    (void)params;
    return profiler_result;
}

static CUptiResult judge_device(CUpti_Profiler_DeviceSupported_Params *params)
{
    params->vGpu = params->cuDevice ? CUPTI_PROFILER_CONFIGURATION_SUPPORTED : virtual_gpu;
    params->isSupported = params->vGpu;
    return CUPTI_SUCCESS;
}

static void check(ch_status status, ch_status want, const char *words)
{
    if (!tap_ok(status == want && strstr(ch_error_text(), words), "says \"%s\"", words))
        tap_note("status %d: %s", status, ch_error_text());
}

static ch_status load_from(const char *path)
{
    ch_cupti = (struct ch_cupti){0};
    setenv("PAPI_CUDAHOOK_CUPTI", path, 1);
    must(ch_settings_load());
    return ch_cupti_load();
}

static void cupti_is_found(void)
{
    char old[PATH_MAX];
    const char *build = getenv("TOP_BUILDDIR");
    snprintf(old, sizeof old, "%s/tests/unit/.libs/libcupti_old.so", build ? build : ".");
    check(load_from("/nowhere/libcupti.so"), CH_ENOSUPPORT, "PAPI_CUDAHOOK_CUPTI=/nowhere");
    check(load_from(folder), CH_ENOSUPPORT, "not found");
    check(load_from("libm.so.6"), CH_ENOSUPPORT, "not a CUPTI library");
    check(load_from(old), CH_ENOSUPPORT, "older than CUPTI 12.6");
    tap_require(dlopen(old, RTLD_NOW));
    tap_ok(load_from("") == CH_OK && ch_cupti_version() >= 24, "a loaded old copy is passed over");
    tap_equal(load_from("/nowhere/libcupti.so"), CH_OK, "a loaded usable copy comes first");
    tap_ok(ch_cupti_load_checkpoint() == CH_OK && ch_cupti.cuptiCheckpointFree,
           "the checkpoint library is found beside it");
    tap_ok(ch_cupti_load_profiler() == CH_OK &&
               dlopen("libnvperf_host.so", RTLD_LAZY | RTLD_NOLOAD),
           "CUPTI's helper is loaded for it, so that it need not be on the loader's path");
    void *library;
    check(ch_cupti_open_sibling("libabsent.so", &library), CH_ENOSUPPORT, "no libabsent.so beside");
}

static void obstacles_are_named(void)
{
    ch_driver.cuInit = init;
    ch_driver.cuDeviceGetCount = count_devices;
    ch_driver.cuDeviceGet = get_device;
    ch_driver.cuDriverGetVersion = get_version;
    ch_cupti.cuptiProfilerInitialize = start_profiler;
    ch_cupti.cuptiProfilerDeviceSupported = judge_device;
    int count;
    init_result = CUDA_ERROR_NO_DEVICE;
    unsetenv("CUDA_VISIBLE_DEVICES");
    check(ch_device_count(&count), CH_ENOSUPPORT, "no GPU: run on a node with one");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    check(ch_device_count(&count), CH_ENOSUPPORT, "CUDA_VISIBLE_DEVICES=\"\"");
    init_result = CUDA_ERROR_STUB_LIBRARY;
    check(ch_device_count(&count), CH_ENOSUPPORT, "stubs folder");
    init_result = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
    check(ch_device_count(&count), CH_ENOSUPPORT, "nvidia-smi");
    init_result = CUDA_SUCCESS;
    check(ch_event_check_machine(event_of("overhead_ns:device=2")), CH_EINVAL, "from 0 to 1");
    check(ch_event_check_machine(event_of("ipc")), CH_ENOSUPPORT, "the driver is for CUDA 12.4");
#if CH_WITH_TRACE
    tap_equal(ch_event_check_machine(event_of("trace.kernel_ns")), CH_OK, "which can still trace");
#endif
    driver_version = 12050;
    profiler_result = CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    check(ch_event_check_machine(event_of("ipc")), CH_EPERM, "RestrictProfilingToAdminUsers=0");
    tap_equal(ch_event_check_machine(event_of("overhead_ns")), CH_OK, "bookkeeping needs none");
    profiler_result = CUPTI_SUCCESS;
    virtual_gpu = CUPTI_PROFILER_CONFIGURATION_DISABLED;
    check(ch_event_check_machine(event_of("ipc:device=0")), CH_ENOSUPPORT, "virtual GPU");
    tap_equal(ch_event_check_machine(event_of("ipc")), CH_OK, "one good GPU of two is enough");
    check(ch_cupti_status(CUPTI_ERROR_HARDWARE_BUSY, "f"), CH_EBUSY, "dcgmi profile --pause");
    check(ch_cupti_status(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, "f"), CH_EBUSY, "Nsight");
    check(ch_cupti_status(CUPTI_ERROR_UNKNOWN, "f"), CH_EVENDOR, "f failed with CUPTI_ERROR_UNK");
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    tap_require(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static bool is_denied(const char *params, int user, const char *capabilities)
{
    char status[200];
    snprintf(status, sizeof status, "Name:\tx\nUid:\t%d\t%d\nCapEff:\t%s\n", user, user,
             capabilities);
    write_file("self/status", status);
    write_file("driver/nvidia/params", params);
    return ch_device_counters_are_denied(folder);
}

static void denial_needs_certainty(void)
{
    const char *const restricted = "ModifyDeviceFiles: 1\nRmProfilingAdminOnly: 1\n";
    const char *const paths[] = {"self", "driver", "driver/nvidia", "driver/nvidia/capabilities"};
    tap_ok(!ch_device_counters_are_denied(folder), "with no driver files nothing is certain");
    tap_require(chdir(folder) == 0);
    for (size_t i = 0; i < 4; i++)
        tap_require(mkdir(paths[i], 0700) == 0);
    tap_ok(is_denied(restricted, 1000, "00000000a80425fb"), "a plain user is denied");
    tap_ok(!is_denied(restricted, 1000, "0000000000200000"), "not with CAP_SYS_ADMIN");
    tap_ok(!is_denied(restricted, 1000, "0000004000000000"), "not with CAP_PERFMON");
    tap_ok(!is_denied(restricted, 0, "0"), "root is left to the driver");
    tap_ok(!is_denied("RmProfilingAdminOnly: 0\n", 1000, "0"), "an open driver denies nobody");
    write_file("driver/nvidia/capabilities/profiler-device", "");
    tap_ok(!is_denied(restricted, 1000, "0"), "a driver that grants by device node is left alone");
    unlink("driver/nvidia/capabilities/profiler-device");
    unlink("driver/nvidia/params");
    unlink("self/status");
    for (size_t i = 4; i; i--)
        rmdir(paths[i - 1]);
}

int main(void)
{
    tap_require(mkdtemp(folder));
    use_gh100();
    cupti_is_found();
    obstacles_are_named();
    denial_needs_certainty();
    rmdir(folder);
    return tap_done();
}
