// Kernels with one planted stall each, for `cudahook run --lines`. The tests find a line by its
// "planted" remark. The argument chooses how they are launched; it prints "name value" lines.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

enum { THREADS = 256, BLOCKS = 4096, ITEMS = THREADS * BLOCKS, TABLE = 1 << 28 };

extern "C" __global__ void gather(const unsigned *table, unsigned *out)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
#pragma unroll 1
    for (unsigned step = 0; step < 48; step++) {
        unsigned place = (i * 48 + step) * 2654435761U % TABLE;
        sum += table[place] ^ place; // planted: slow load
    }
    out[i] += sum;
}

extern "C" __global__ void late_use(const unsigned *table, unsigned *out)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, sum = 1;
#pragma unroll 1
    for (unsigned step = 0; step < 28; step++) {
        unsigned place = (i * 28 + step) * 2654435761U % TABLE;
        unsigned value = __ldg(table + place); // planted: early load
        sum = sum * 3 + value;                 // planted: late use
    }
    out[i] += sum;
}

__device__ __noinline__ double iterate(double value)
{
#pragma unroll 16
    for (int step = 0; step < 12288; step++)
        value = value * value + 0.25; // planted: fp64
    return value;
}

extern "C" __global__ void arithmetic(unsigned *out)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] += static_cast<unsigned>(1e6 * iterate(1e-7 * i));
}

extern "C" __global__ void shuffle(unsigned *out)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, value = i;
#pragma unroll 16
    for (int step = 0; step < 3072; step++)
        value = __shfl_sync(~0U, value, value % 31);
    out[i] += value;
}

extern "C" __global__ void await(const volatile int *flag)
{
    while (!*flag)
        continue;
}

extern "C" __global__ void signal_to(volatile int *flag)
{
    *flag = 1;
}

#define CHECK(call) check(call, #call)
static void check(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
    exit(1);
}

static unsigned *table, *out;
static cudaStream_t stream;

static void set_up()
{
    CHECK(cudaMalloc(&table, TABLE * sizeof *table));
    CHECK(cudaMalloc(&out, ITEMS * sizeof *out));
    CHECK(cudaMemset(table, 1, TABLE * sizeof *table));
    CHECK(cudaMemset(out, 0, ITEMS * sizeof *out));
    CHECK(cudaStreamCreate(&stream));
}

static void launch_all(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        gather<<<BLOCKS, THREADS, 0, stream>>>(table, out);
        late_use<<<BLOCKS, THREADS, 0, stream>>>(table, out);
        arithmetic<<<BLOCKS, THREADS, 0, stream>>>(out);
        shuffle<<<BLOCKS, THREADS, 0, stream>>>(out);
    }
}

static void print_result()
{
    std::vector<unsigned> values(ITEMS);
    CHECK(cudaMemcpy(values.data(), out, ITEMS * sizeof *out, cudaMemcpyDeviceToHost));
    unsigned hash = 0;
    for (unsigned value : values)
        hash = hash * 31 + value;
    printf("result %u\n", hash);
    fflush(stdout);
}

// The capture comes while the sampler runs.
static void launch_in_graph(int rounds)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    launch_all(1);
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_all(1);
    CHECK(cudaMemcpyAsync(table, table + ITEMS, ITEMS, cudaMemcpyDeviceToDevice, stream));
    usleep(250000);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph));
    for (int round = 1; round < rounds; round++)
        CHECK(cudaGraphLaunch(executable, stream));
}

static void wait_for_each_other()
{
    int *flag = nullptr;
    cudaStream_t first, second;
    CHECK(cudaMalloc(&flag, sizeof *flag));
    CHECK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    CHECK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    signal_to<<<1, 1>>>(flag); // loading it later would wait for the other
    CHECK(cudaMemset(flag, 0, sizeof *flag));
    CHECK(cudaDeviceSynchronize());
    await<<<1, 1, 0, first>>>(flag);
    usleep(20000);
    signal_to<<<1, 1, 0, second>>>(flag);
    CHECK(cudaDeviceSynchronize());
}

static void time_rounds()
{
    enum { ROUNDS = 40 };
    std::vector<double> times;
    for (int repeat = 0; repeat < 7; repeat++) {
        auto start = std::chrono::steady_clock::now();
        launch_all(ROUNDS);
        CHECK(cudaDeviceSynchronize());
        times.push_back(
            std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
                .count());
    }
    std::sort(times.begin(), times.end());
    printf("kernel_ms %.4f\n", times[times.size() / 2] / (4 * ROUNDS));
}

int main(int argc, char **argv)
{
    enum { ROUNDS = 4 };
    std::string how = argc > 1 ? argv[1] : "plain";
    set_up();
    if (how == "reset") {
        launch_all(ROUNDS);
        CHECK(cudaDeviceReset());
        set_up();
    }
    if (how == "waiting")
        wait_for_each_other();
    if (how == "timed")
        time_rounds();
    else if (how == "graph")
        launch_in_graph(ROUNDS);
    else
        launch_all(ROUNDS);
    print_result();
    if (how == "killed") {
        usleep(600000);
        raise(SIGKILL);
    }
}
