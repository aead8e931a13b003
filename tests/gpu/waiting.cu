// Kernels and streams that wait for the host or for each other must never hang the program.
#include "add_one.h"
#include "scenario.h"

#include <csignal>

static __global__ void wait_for_flag(const volatile int *flag)
{
    while (!*flag) {
    }
}

static __global__ void ncclDevKernel_lookalike(const volatile int *flag)
{
    while (!*flag) {
    }
}

static __global__ void raise_flag(volatile int *flag)
{
    *flag = 1;
}

static cudaStream_t side_stream()
{
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

// Loading a kernel waits for the others, so each is run once before any of them waits.
static int *load_kernels(float *x)
{
    int *flag;
    CUDA(cudaMallocHost(&flag, sizeof *flag));
    raise_flag<<<1, 1>>>(flag);
    wait_for_flag<<<1, 1>>>(flag);
    ncclDevKernel_lookalike<<<1, 1>>>(flag);
    launch_add_one(x, 1);
    CUDA(cudaDeviceSynchronize());
    return flag;
}

static void wait_on_host(void *flag)
{
    while (!*(volatile int *)flag)
        usleep(100);
}

template <typename Block>
static void check_blocker(const Counters &counters, float *x, int *flag, int kernels,
                          const char *what, Block block)
{
    cudaStream_t stream = side_stream();
    *flag = 0;
    Values values = counters.during([&] {
        launch_add_one(x);
        block(stream);
        launch_add_one(x);
        counters.read();
        *(volatile int *)flag = 1;
        CUDA(cudaDeviceSynchronize());
        launch_add_one(x);
    });
    if (!tap_ok(values[MEASURED] == 2 && values[FADDS] == 2 * small &&
                    values[UNMEASURED] == 1 + kernels,
                "%s is not waited for, and what runs beside it is marked", what))
        tap_note("%lld measured, %lld unmeasured", values[MEASURED], values[UNMEASURED]);
}

static void excluded()
{
    setenv("PAPI_CUDAHOOK_EXCLUDE", "^wait_for", 1);
    for (const Names &metrics : {set_work(), Names{FADDS}}) {
        Counters counters(metrics);
        float *x = zeros();
        int *flag = load_kernels(x);
        counters.start();
        check_blocker(counters, x, flag, 1, "an excluded kernel",
                      [&](cudaStream_t s) { wait_for_flag<<<1, 1, 0, s>>>(flag); });
        check_blocker(counters, x, flag, 1, "NCCL's kernel",
                      [&](cudaStream_t s) { ncclDevKernel_lookalike<<<1, 1, 0, s>>>(flag); });
        check_blocker(counters, x, flag, 0, "a host function",
                      [&](cudaStream_t s) { CUDA(cudaLaunchHostFunc(s, wait_on_host, flag)); });
        *flag = 0;
        wait_for_flag<<<1, 1, 0, side_stream()>>>(flag);
        counters.stop();
        *(volatile int *)flag = 1;
        tap_equal(value_of(x), 10, "stopping does not wait either, and everything ran once");
    }
}

static void not_excluded()
{
    setenv("PAPI_CUDAHOOK_WAIT_MS", "300", 1);
    Counters counters(set_work());
    float *x = zeros();
    int *flag = load_kernels(x);
    counters.start();
    check_blocker(counters, x, flag, 1, "a kernel that nobody excluded",
                  [&](cudaStream_t s) { wait_for_flag<<<1, 1, 0, s>>>(flag); });
    counters.stop();
    tap_ok(occurrences(messages(), "wait_for_flag") &&
               occurrences(messages(), "PAPI_CUDAHOOK_WAIT_MS"),
           "the kernel is named");
}

// A hang ends the scenario with an alarm.
static void check_pair(const Names &metrics)
{
    setenv("PAPI_CUDAHOOK_WAIT_MS", "300", 1);
    Counters counters(metrics);
    float *x = zeros();
    int *on_host = load_kernels(x), *flag = (int *)zeros(1);
    cudaStream_t first = side_stream(), second = side_stream();
    Values values = counters.count([&] {
        wait_for_flag<<<1, 1, 0, first>>>(flag);
        raise_flag<<<1, 1, 0, second>>>(flag);
        CUDA(cudaDeviceSynchronize());
        *on_host = 0;
        wait_for_flag<<<1, 1>>>(on_host);
        *(volatile int *)on_host = 1;
        CUDA(cudaDeviceSynchronize());
    });
    tap_equal(values[MEASURED] + values[UNMEASURED], 3, "kernels that wait end, and are booked");
}

static __global__ void take_long(float *x, long long cycles)
{
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
    x[threadIdx.x] += 1;
}

static void long_honest()
{
    setenv("PAPI_CUDAHOOK_WAIT_MS", "20", 1);
    Counters counters(set_work());
    float *x = zeros();
    expect_launches(counters.count([&] { take_long<<<1, small>>>(x, 300000000); }), 1,
                    "a kernel that is only long");
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"excluded", excluded},
                          {"not_excluded", not_excluded},
                          {"pair_replayed", [] { check_pair(set_work()); }},
                          {"pair_live", [] { check_pair({INSTRUCTIONS}); }},
                          {"pair_timed",
                           [] {
                               check_pair({DURATION, INSTRUCTIONS});
                           }},
                          {"pair_patched", [] { check_pair({FADDS}); }},
                          {"long_honest", long_honest}});
}
