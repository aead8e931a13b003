// A plain program for sampled.py. Each launch runs a number of instructions that repeats.
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <mma.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>

constexpr int threads = 256;
constexpr size_t quarter = size_t{32} << 20; // of the array, in floats; far more than the L2 holds

static float *x;
static cudaStream_t first, second;

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

__global__ void stream_through(float *values)
{
    values[(size_t)blockIdx.x * threads + threadIdx.x] += 1;
}

template <typename Real> __global__ void multiply(float *values, int times)
{
    Real value = values[threadIdx.x];
    for (int i = 0; i < times; i++)
        value = value * Real(0.999) + Real(0.5);
    values[quarter + blockIdx.x * threads + threadIdx.x] = (float)value;
}

__global__ void use_tensor_cores(float *values, int times)
{
    namespace wmma = nvcuda::wmma;
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(a, 1);
    wmma::fill_fragment(b, 1);
    wmma::fill_fragment(sum, 0);
    for (int i = 0; i < times; i++)
        wmma::mma_sync(sum, a, b, sum);
    wmma::store_matrix_sync(values + quarter + blockIdx.x * threads, sum, 16, wmma::mem_row_major);
}

// It never waits, but its code looks as if it could.
__global__ void take_tickets(unsigned *counter, unsigned count)
{
    for (unsigned end = *counter + count; atomicAdd(counter, 1) + 1 != end;) {
    }
}

__global__ void wait_for_flag(volatile float *flag)
{
    while (*flag == 0) {
    }
}

__global__ void raise_flag(volatile float *flag)
{
    *flag = 1;
}

static void launch_kind(int i, cudaStream_t stream)
{
    static const int grids[] = {1, 4096, 132, 131000, 7, 1024};
    if (i % 12 == 4 || i == 5)
        take_tickets<<<1, 1, 0, stream>>>((unsigned *)x + 2 * quarter - 1 - i, 10 * i);
    else if (i % 4 == 1)
        multiply<float><<<300 + i, threads, 0, stream>>>(x, 1000 * i);
    else if (i % 8 == 2)
        multiply<double><<<1056, threads, 0, stream>>>(x, 4000);
    else if (i % 8 == 6)
        use_tensor_cores<<<1056, threads, 0, stream>>>(x, 2000);
    else
        stream_through<<<grids[i % 6] + i, threads, 0, stream>>>(x + i % 4 * quarter);
}

static void copy_quarter(cudaStream_t stream)
{
    check(cudaMemcpyAsync(x + 2 * quarter, x + 3 * quarter, quarter * sizeof *x, cudaMemcpyDefault,
                          stream));
}

static void mixed()
{
    for (int i = 0; i < 24; i++) {
        launch_kind(i, first);
        if (i % 5 == 0)
            copy_quarter(first);
        if (i % 7 == 0)
            check(cudaMemsetAsync(x + 3 * quarter, 0, 1 << 20, first));
    }
}

static void streams()
{
    for (int i = 0; i < 24; i++)
        launch_kind(i, i % 2 ? first : second);
}

static void copying()
{
    static float *pinned;
    check(cudaMallocHost(&pinned, quarter));
    multiply<float><<<8, threads, 0, first>>>(x, 1000000);
    check(cudaMemcpyAsync(pinned, x + 2 * quarter, quarter, cudaMemcpyDefault, second));
    take_tickets<<<1, 1, 0, first>>>((unsigned *)x, 5000);
    check(cudaMemcpyAsync(pinned, x + 3 * quarter, quarter, cudaMemcpyDefault, second));
}

static void graph()
{
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t ready = nullptr;
    launch_kind(0, first);
    check(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    for (int i = 1; i < 4; i++)
        launch_kind(i, first);
    std::this_thread::sleep_for(std::chrono::milliseconds(150)); // the sampler decodes, and stops
    check(cudaStreamEndCapture(first, &captured));
    check(cudaGraphInstantiate(&ready, captured));
    for (int i = 0; i < 4; i++) {
        check(cudaGraphLaunch(ready, first));
        check(cudaStreamSynchronize(first));
        std::this_thread::sleep_for(std::chrono::milliseconds(150)); // a window closes
    }
    launch_kind(4, first);
}

static void waiting()
{
    raise_flag<<<1, 1>>>(x + 1); // loading a kernel may wait for the device
    wait_for_flag<<<1, 1>>>(x + 1);
    launch_kind(0, nullptr);
    check(cudaDeviceSynchronize());
    wait_for_flag<<<1, 1, 0, first>>>(x + 2 * quarter);
    launch_kind(0, first);
    raise_flag<<<1, 1, 0, second>>>(x + 2 * quarter);
}

static void long_run()
{
    for (int i = 0; i < 20000; i++)
        stream_through<<<4096 + i % 10, threads, 0, first>>>(x);
    multiply<double><<<132, threads, 0, first>>>(x, 50000000); // of a new class, and long
}

// Each kernel outlasts several decodings, which then end in the middle of a sample.
static void busy()
{
    for (int i = 0; i < 4; i++)
        multiply<float><<<1056, threads, 0, first>>>(x, 4000000 + i);
}

// Keeps the GPU busy beside another run, until its input is closed.
static void neighbour()
{
    std::thread([] { _Exit(getchar() != EOF); }).detach();
    for (;;) {
        multiply<float><<<132, threads, 0, first>>>(x, 2000000);
        check(cudaStreamSynchronize(first));
        puts("busy");
        fflush(stdout);
    }
}

static void beside_neighbour()
{
    mixed();
    multiply<float><<<132, threads, 0, first>>>(x, 5000000); // longer than a turn at the GPU
}

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)()> cases = {
        {"mixed", mixed},         {"streams", streams},         {"copying", copying},
        {"graph", graph},         {"waiting", waiting},         {"long", long_run},
        {"neighbour", neighbour}, {"beside", beside_neighbour}, {"busy", busy}};
    check(cudaMalloc(&x, 4 * quarter * sizeof *x));
    check(cudaMemset(x, 0, 4 * quarter * sizeof *x));
    check(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    check(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    check(cudaDeviceSynchronize());
    cases.at(argc > 1 ? argv[1] : "mixed")();
    check(cudaDeviceSynchronize());
    puts("done yes");
}
