// Counts more than the GPU can count in one pass, through plain PAPI calls, and prints each value
// beside the one that the kernel must give.
#include "no_gpu.h"

#include <papi.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

constexpr long long launches = 7, elements = 1 << 20, block = 256;
constexpr long long threads = launches * elements;
constexpr long long warps = threads / 32;
constexpr long long sectors = threads * sizeof(float) / 32;
constexpr long long varies = -1;

static const struct {
    const char *name;
    long long known;
} events[] = {
    {"smsp__sass_thread_inst_executed_op_fadd_pred_on.sum", threads},
    {"l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum", warps},
    {"l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", sectors},
    {"l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum", sectors},
    {"lts__t_sector_hit_rate.pct", varies},
    {"gpu__time_duration.sum", varies},
    {"launches_measured", launches},
    {"launches_unmeasured", 0},
    {"replay_passes", varies},
};
constexpr size_t event_count = sizeof events / sizeof *events;

__global__ void add_one(float *x)
{
    x[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

static void check(int result, const char *what)
{
    if (result != PAPI_OK) {
        fprintf(stderr, "%s: %s\n", what, PAPI_strerror(result));
        exit(EXIT_FAILURE);
    }
}

static void check(cudaError_t result, const char *what)
{
    if (result != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", what, cudaGetErrorString(result));
        exit(EXIT_FAILURE);
    }
}

static void start_papi()
{
    int version = PAPI_library_init(PAPI_VER_CURRENT);
    check(version == PAPI_VER_CURRENT ? PAPI_OK : version, "PAPI_library_init");
}

// Fills `values`, and returns the kernel's own result.
static std::vector<float> count(long long *values)
{
    // Adding the events before the first allocation lets cudahook back up only what it must.
    int set = PAPI_NULL;
    check(PAPI_create_eventset(&set), "PAPI_create_eventset");
    for (const auto &event : events) {
        std::string name = std::string("cudahook:::") + event.name;
        check(PAPI_add_named_event(set, name.c_str()), event.name);
    }

    float *x;
    check(cudaMalloc(&x, elements * sizeof *x), "cudaMalloc");
    check(cudaMemset(x, 0, elements * sizeof *x), "cudaMemset");

    check(PAPI_start(set), "PAPI_start");
    for (int i = 0; i < launches; i++)
        add_one<<<elements / block, block>>>(x);
    check(PAPI_stop(set, values), "PAPI_stop");
    check(cudaGetLastError(), "add_one");

    std::vector<float> result(elements);
    check(cudaMemcpy(result.data(), x, elements * sizeof *x, cudaMemcpyDeviceToHost), "cudaMemcpy");
    check(cudaFree(x), "cudaFree");
    check(PAPI_cleanup_eventset(set), "PAPI_cleanup_eventset");
    check(PAPI_destroy_eventset(&set), "PAPI_destroy_eventset");
    return result;
}

static bool print_row(const char *name, long long value, long long known)
{
    bool right = known == varies || value == known;
    printf("%-52s %10lld %10s%s\n", name, value,
           known == varies ? "varies" : std::to_string(known).c_str(), right ? "" : "  WRONG");
    return right;
}

static bool show_counts()
{
    start_papi();
    long long values[event_count], intact = 0;
    for (float element : count(values))
        intact += element == launches;

    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0), "cudaGetDeviceProperties");
    printf("%lld launches of x[i] += 1 over %lld floats, on %s\n\n", launches, elements,
           device.name);
    printf("%-52s %10s %10s\n", "event", "counted", "known");
    bool right = true;
    for (size_t i = 0; i < event_count; i++)
        right &= print_row(events[i].name, values[i], events[i].known);
    right &= print_row("elements of x that equal the number of launches", intact, elements);
    puts(right ? "\nEvery known value is exact." : "\nSome values are wrong.");
    return right;
}

static bool show_without_gpu(cudaError_t cause)
{
    printf("No GPU can be used here (%s), so nothing is counted.\n"
           "The catalogue and the pass plan need none.\n\n",
           cudaGetErrorName(cause));
    setenv("PAPI_CUDAHOOK_CHIP", "GH100", 0);
    const char *chip = getenv("PAPI_CUDAHOOK_CHIP");
    start_papi();
    std::vector<const char *> names;
    for (const auto &event : events)
        names.push_back(event.name);
    return show_catalogue(chip) && show_plan(chip, names.data(), names.size());
}

int main()
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    int devices;
    cudaError_t result = cudaGetDeviceCount(&devices);
    bool succeeded = result == cudaSuccess ? show_counts() : show_without_gpu(result);
    PAPI_shutdown();
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
