// The traffic of PCIe and NVLink, alone and beside counters that need another configuration.
#include "scenario.h"

#define RECEIVED "pcie_total_data_received"
#define SENT_TO_PEERS "nvlink_total_data_transmitted"

// Several times any L2 cache, so that every pass reads all of it from where it lies.
constexpr size_t bytes = size_t{256} << 20, floats = bytes / sizeof(float);

__global__ void add_from(const float *from, float *to)
{
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = __fadd_rn(to[i], from[i]);
}

static float *on_device()
{
    float *x;
    CUDA(cudaMalloc(&x, bytes));
    CUDA(cudaMemset(x, 0, bytes));
    return x;
}

static float *ones_on_host()
{
    float *x;
    CUDA(cudaMallocHost(&x, bytes));
    std::fill(x, x + floats, 1.0F);
    return x;
}

// Four reads, so that each configuration both begins and ends a round.
static void count(const Names &others)
{
    Counters counters(Names{RECEIVED, SENT_TO_PEERS} + others);
    float *sums = on_device(), *near = on_device(), *far = ones_on_host();
    counters.start();
    for (const float *from : {near, far, far, near}) {
        Values values = counters.during([&] { add_from<<<floats / 256, 256>>>(from, sums); });
        double share = (double)values[RECEIVED] / bytes;
        tap_equal(values[MEASURED], 1, "a kernel that reads from the %s is measured",
                  from == far ? "host" : "device");
        tap_ok(from == far ? share >= 0.95 && share < 1.5 : share >= 0 && share < 0.05,
               "PCIe carried %g of its input, which is to be %s", share,
               from == far ? "all" : "none");
        tap_ok(values[SENT_TO_PEERS] < (long long)bytes / 20,
               "NVLink carried next to nothing, or is absent: %lld bytes", values[SENT_TO_PEERS]);
        if (others.empty())
            continue;
        tap_equal(values[FADDS], floats, "the additions are exact");
        tap_equal(values[LOAD_SECTORS], 2 * bytes / 32, "and so are the sectors");
        tap_equal(values[PASSES], 3, "in three passes");
    }
    counters.stop();
    float last = 0;
    CUDA(cudaMemcpy(&last, sums + floats - 1, sizeof last, cudaMemcpyDefault));
    tap_near(last, 2, 0, "the program's result is its own");
}

static void alone()
{
    count({});
}

static void beside()
{
    count({FADDS, LOAD_SECTORS});
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv, {{"alone", alone}, {"beside", beside}});
}
