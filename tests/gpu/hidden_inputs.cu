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
        for (int i = 0; i < 4; i++)
            launch_as_told(sum, on_device);
        Values values = counters.read();
        tap_ok(values[FADDS] == 12LL * window && !values[UNMEASURED], "window %d adds up", window);
    }
    Values values = counters.during([&] {
        launch_as_told(sum, on_device);
        read_the_host();
    });
    tap_ok(values[UNMEASURED] > 0 && values[FADDS] == 3 * values[MEASURED],
           "the window that turns to the host is marked");
    tap_equal(occurrences(messages(), "no visible pointer"), 1, "as its watch has seen that");
    tap_equal(counters.during(read_the_host)[FADDS], 7, "and the next is right");
    tap_equal(value_of(sum, 1), 13 * 3 + 2 * 7, "each kernel ran once");
    counters.stop();
}

static __global__ void add_through_hidden(uintptr_t inverted)
{
    **reinterpret_cast<float **>(~inverted) += 1; // NOLINT(performance-no-int-to-ptr)
}

// A replay on the table as the window found it would fault.
static void pinned_pointer_is_set()
{
    Counters counters(set_work());
    float *x = zeros(), **pinned = nullptr, **on_device = reinterpret_cast<float **>(zeros());
    CUDA(cudaMallocHost(&pinned, sizeof *pinned));
    CUDA(cudaMemcpy(static_cast<void *>(on_device), static_cast<void *>(&x), sizeof x,
                    cudaMemcpyDefault));
    *pinned = nullptr;
    auto add = [](float **table) {
        add_through_hidden<<<1, 1>>>(~reinterpret_cast<uintptr_t>(table));
    };
    counters.start();
    counters.during([&] { add(on_device); });
    Values values = counters.during([&] {
        add(on_device);
        *pinned = x;
        add(pinned);
    });
    tap_ok(values[FADDS] == 1 && values[UNMEASURED] == 1, "the launch after the change is marked");
    tap_equal(value_of(x, 1), 3, "and the program goes on");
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
                          {"pinned_pointer", pinned_pointer_is_set},
                          {"managed_late", managed_input_is_older_than_the_attach}});
}
