// Three unlike kernels. With "count" it prints set NINE over them, one "name value" a line; with
// "names" it prints the set; with "plain" it only runs them, for another profiler.
#include "counters.h"

constexpr int count = 1 << 24;

static __global__ void stream_through(float *x)
{
    x[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

static __global__ void gather(const float *x, float *sums)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (unsigned k = 0; k < 8; k++)
        sum += x[(i * 9 + k) % count];
    sums[i] = sum;
}

static __global__ void reduce(const float *x, float *sums)
{
    __shared__ float partial[256];
    partial[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];
    for (unsigned half = 128; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        sums[blockIdx.x] = partial[0];
}

static void run(void (*after_each)())
{
    float *x, *sums;
    CUDA(cudaMalloc(&x, count * sizeof *x));
    CUDA(cudaMalloc(&sums, count * sizeof *sums));
    CUDA(cudaMemset(x, 0, count * sizeof *x));
    stream_through<<<count / 256, 256>>>(x);
    after_each();
    gather<<<count / 256, 256>>>(x, sums);
    after_each();
    reduce<<<count / 256, 256>>>(x, sums);
    after_each();
    CUDA(cudaDeviceSynchronize());
}

static const Counters *counters;

static void print_values(const char *label)
{
    Values values = counters->read();
    for (const std::string &name : set_nine())
        printf("%s %s %.3f\n", label, name.c_str(), (double)values[name + ":scale=1000"] / 1000);
    CUDA(PAPI_reset(counters->set));
}

int main(int argc, char **argv)
{
    std::string mode = argc > 1 ? argv[1] : "";
    Names scaled;
    for (const std::string &name : set_nine()) {
        scaled.push_back(name + ":scale=1000");
        if (mode == "names")
            printf("%s\n", name.c_str());
    }
    if (mode == "plain")
        run([] {});
    if (mode != "count")
        return mode == "plain" || mode == "names" ? EXIT_SUCCESS : EXIT_FAILURE;
    Counters set(scaled);
    counters = &set;
    set.start();
    run([] {
        static int kernel;
        print_values(std::to_string(kernel++).c_str());
    });
    run([] {});
    print_values("all");
    set.stop();
    return EXIT_SUCCESS;
}
