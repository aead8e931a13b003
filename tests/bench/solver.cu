// The Solver of docs/performance.md: a plain program that stands for hydrodynamics and Krylov
// codes.
//   solver STEPS [graph | KERNELS]
// With `graph` each step is one graph. With KERNELS, a step has only so many, for slow profilers.
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

constexpr int field_count = 25, cells = 1 << 20, threads = 256, stencil_count = 103;

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "solver: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

struct State {
    double *fields, *time_step;
    unsigned long long *residual;
};

// Mixes 1 to 8 fields into another.
template <int K> __global__ void stencil(double *fields, const double *time_step)
{
    constexpr int inputs = 1 + K % 8;
    int cell = blockIdx.x * threads + threadIdx.x;
    double sum = 0;
    for (int i = 1; i <= inputs; i++)
        sum += fields[(size_t)((K * 7 + i) % field_count) * cells + (cell + i) % cells];
    fields[(size_t)(K * 7 % field_count) * cells + cell] = sum * (1.0 / (inputs + 1)) + *time_step;
}

// In fixed point, so that the order of the additions does not matter.
__global__ void reduce(const double *field, unsigned long long *residual)
{
    auto sum = (unsigned long long)(field[blockIdx.x * threads + threadIdx.x] * 1e9);
    for (int distance = 16; distance; distance /= 2)
        sum += __shfl_down_sync(~0U, sum, distance);
    if (threadIdx.x == 0)
        atomicAdd(residual, sum);
}

using Stencil = void (*)(double *, const double *);

template <int... K> static Stencil stencil_at(int index, std::integer_sequence<int, K...> /*all*/)
{
    static const Stencil all[] = {stencil<K>...};
    return all[index];
}

struct Host {
    double time_step;
    unsigned long long residual;
};

static void queue_step(const State &state, Host *host, int kernels, cudaStream_t stream)
{
    for (int k = 0; k < kernels - 1; k++) {
        if (k % 13 == 0)
            check(cudaMemcpyAsync(state.time_step, &host->time_step, sizeof(double),
                                  cudaMemcpyHostToDevice, stream));
        Stencil kernel = stencil_at(k, std::make_integer_sequence<int, stencil_count>());
        kernel<<<cells / threads, threads, 0, stream>>>(state.fields, state.time_step);
    }
    reduce<<<cells / threads, threads, 0, stream>>>(state.fields, state.residual);
    check(cudaMemcpyAsync(&host->residual, state.residual, sizeof host->residual,
                          cudaMemcpyDeviceToHost, stream));
}

static cudaGraphExec_t capture_step(const State &state, Host *host, cudaStream_t stream)
{
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t step = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    queue_step(state, host, stencil_count + 1, stream);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&step, graph));
    return step;
}

template <typename T> static T *zeros(size_t count)
{
    T *memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)));
    check(cudaMemset(memory, 0, count * sizeof(T)));
    check(cudaDeviceSynchronize());
    return memory;
}

int main(int argc, char **argv)
{
    int steps = argc > 1 ? (int)strtol(argv[1], nullptr, 10) : 10;
    bool is_graph = argc > 2 && !strcmp(argv[2], "graph"), is_cut = argc > 2 && !is_graph;
    int kernels = is_cut ? (int)strtol(argv[2], nullptr, 10) : stencil_count + 1;
    if (steps < 1 || kernels < 1 || kernels > stencil_count + 1)
        return fputs("Usage: solver STEPS [graph | KERNELS]\n", stderr), EXIT_FAILURE;
    State state = {zeros<double>((size_t)field_count * cells), zeros<double>(1),
                   zeros<unsigned long long>(1)};
    Host host = {0.5, 0};
    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream));
    cudaGraphExec_t graph = is_graph ? capture_step(state, &host, stream) : nullptr;
    // The free makes a profiler finish what it has put off, so that the time covers it.
    auto run = [&](int count, int kernels_a_step) {
        char *marker = zeros<char>(1);
        auto start = std::chrono::steady_clock::now();
        for (int step = 0; step < count; step++) {
            if (graph)
                check(cudaGraphLaunch(graph, stream));
            else
                queue_step(state, &host, kernels_a_step, stream);
            check(cudaStreamSynchronize(stream));
            host.time_step = 0.5 + (double)(host.residual % 1024) / 2048;
        }
        check(cudaFree(marker));
        return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start);
    };
    printf("start_up_ms %.1f\n", run(1, is_cut ? 1 : kernels).count());
    printf("ms_a_launch %.6g\n", run(steps, kernels).count() / steps / kernels);
    printf("residual %llu\n", host.residual);
}
