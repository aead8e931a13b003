// Input that no search finds, and that the host changes between launches. The tests on the fake
// driver have the rules; these show that the card gives the evidence which the rules rely on.
#include "add_one.h"
#include "scenario.h"

// It does as many FADDs as it is told.
static __global__ void add_as_told(float *sum, uintptr_t inverted)
{
    int times = *reinterpret_cast<int *>(~inverted); // NOLINT(performance-no-int-to-ptr)
    float total = *sum;
#pragma unroll 1
    for (int i = 0; i < times; i++)
        total += 1;
    *sum = total;
}

static void launch_as_told(float *sum, const int *told)
{
    add_as_told<<<1, 1>>>(sum, ~reinterpret_cast<uintptr_t>(told));
}

static void pinned_input_is_put_back(const Names &metrics, bool is_late)
{
    if (is_late)
        CUDA(cudaFree(nullptr));
    Counters counters(metrics);
    int *pinned = nullptr, *on_device = reinterpret_cast<int *>(zeros()), three = 3;
    float *sum = zeros();
    CUDA(cudaMallocHost(&pinned, sizeof *pinned));
    CUDA(cudaMemcpy(on_device, &three, sizeof three, cudaMemcpyDefault));
    *pinned = 0;
    auto read_the_host = [&] {
        *pinned = 7;
        launch_as_told(sum, pinned);
        usleep(50000);
        *pinned = 0;
    };
    counters.start();
    for (int window = 1; window <= 3; window++) {
        launch_as_told(sum, on_device);
        Values values = counters.read();
        tap_ok(values[FADDS] == 3LL * window && !values[UNMEASURED], "window %d adds up", window);
    }
    Values values = counters.during([&] {
        launch_as_told(sum, on_device);
        read_the_host();
    });
    tap_equal(values[UNMEASURED], 2, "a window that turns to the host is marked");
    tap_equal(occurrences(messages(), "no visible pointer"), 1, "as the probe has seen that");
    tap_equal(counters.during(read_the_host)[FADDS], 7, "and the next is right");
    tap_equal(value_of(sum, 1), 4 * 3 + 2 * 7, "each kernel ran once");
    counters.stop();
}

// A watch of a kernel that reads managed memory shows nothing.
static void managed_input_is_older_than_the_attach()
{
    constexpr int launches = 4;
    int *freed = nullptr, *told = nullptr;
    float *sum = zeros();
    CUDA(cudaMallocManaged(&freed, sizeof *freed));
    CUDA(cudaMallocManaged(&told, launches * sizeof *told));
    CUDA(cudaFree(freed));
    std::fill_n(told, launches, 0);
    Values values = Counters(set_work()).count([&] {
        for (int i = 0; i < launches; i++) {
            told[i] = 10 + i;
            launch_as_told(sum, told + i);
        }
    });
    tap_ok(values[FADDS] == 10 + 11 + 12 + 13 && values[MEASURED] == launches,
           "each launch is counted on the input that it had");
    tap_equal(value_of(sum, 1), 10 + 11 + 12 + 13, "and ran once");
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"pinned", [] { pinned_input_is_put_back(set_work(), false); }},
                          {"pinned_timed",
                           [] {
                               pinned_input_is_put_back({FADDS, INSTRUCTIONS, DURATION}, false);
                           }},
                          {"pinned_late", [] { pinned_input_is_put_back(set_work(), true); }},
                          {"managed_late", managed_input_is_older_than_the_attach}});
}
