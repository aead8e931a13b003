// Totals of the whole device through PAPI, under PAPI_CUDAHOOK_METHOD=sample.
#include "add_one.h"

#define WRITTEN "lts__t_bytes.sum"

constexpr int large = 1 << 20;

static long long count_by_ranges(float *x)
{
    return Counters({INSTRUCTIONS}).count([&] { launch_add_one(x, 1, large); })[INSTRUCTIONS];
}

static void reads_are_exact(float *x, long long each)
{
    Counters counters({INSTRUCTIONS, WRITTEN, "achieved_occupancy"});
    counters.start();
    int exact = 0;
    for (int i = 1; i <= 200; i++) {
        launch_add_one(x, 1, large);
        exact += counters.read()[INSTRUCTIONS] == i * each;
    }
    tap_equal(exact, 200, "each read has exactly the launches before it");
    Values values = counters.during([&] { launch_add_one(x, 3000, large); });
    tap_equal(values[INSTRUCTIONS], 3000 * each, "and so has one after a reset");
    tap_equal(values[MEASURED], 3000, "whose launches are booked");
    tap_ok(values["achieved_occupancy"] > 40 && values["achieved_occupancy"] <= 100, "a ratio");
    values = counters.during([&] { CUDA(cudaMemset(x, 0, large * sizeof *x)); });
    tap_ok(values[WRITTEN] >= (long long)(large * sizeof *x), "a fill is included");
    counters.stop();
}

static void excluded_kernels_are_included(float *x, long long each)
{
    restart_papi("PAPI_CUDAHOOK_EXCLUDE", "add_one");
    Values values = Counters({INSTRUCTIONS}).count([&] {
        launch_add_one(x, 5, large);
        CUDA(cudaDeviceSynchronize());
    });
    tap_equal(values[INSTRUCTIONS], 5 * each, "kernels that are never waited for are counted");
}

static void start_after_a_reset(long long each)
{
    CUDA(cudaDeviceReset());
    Counters counters({INSTRUCTIONS});
    counters.start();
    float *x = zeros(large);
    tap_equal(counters.during([&] { launch_add_one(x, 1, large); })[INSTRUCTIONS], each,
              "a set can start while the current context has ended");
    counters.stop();
}

int main()
{
    tap_require_gpu();
    start_papi();
    float *x = zeros(large);
    long long each = count_by_ranges(x);
    restart_papi("PAPI_CUDAHOOK_METHOD", "sample");
    reads_are_exact(x, each);
    tap_ok(PAPI_start(Counters({FADDS}).set) != PAPI_OK, "what the sampler lacks is refused");
    excluded_kernels_are_included(x, each);
    restart_papi("PAPI_CUDAHOOK_EXCLUDE", "");
    restart_papi("PAPI_CUDAHOOK_METHOD", "auto");
    tap_equal(count_by_ranges(x), each, "ranges work again afterwards");
    restart_papi("PAPI_CUDAHOOK_METHOD", "sample");
    start_after_a_reset(each);
    return tap_done();
}
