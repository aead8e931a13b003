// The program that command.py runs under `cudahook run`. Its argument picks what it does. Each
// kernel of the sequences does one FADD an element, so a row's count tells which launch it is.
#include "add_one.h"

#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

constexpr int most = 8192;

template <int amount> __global__ void add_slowly(float *x, int count)
{
    for (long long start = clock64(); clock64() - start < 20000000;)
        continue;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        x[i] += amount;
}

static void print_sum(const float *x)
{
    std::vector<float> host(most);
    CUDA(cudaMemcpy(host.data(), x, most * sizeof *x, cudaMemcpyDefault));
    double sum = 0;
    for (float value : host)
        sum += value;
    printf("sum %.0f\n", sum);
}

static void sequence()
{
    float *x = zeros(most), *y = zeros(most);
    for (int count : {256, 512, 250, 240})
        launch_add_one(x, 1, count);
    nvtxRangePushA("inner");
    add_slowly<2><<<3, 256>>>(x, 768);
    launch_add_one(x, 1, 1024);
    nvtxRangePop();
    CUDA(cudaProfilerStart());
    launch_add_one(x, 1, 1280);
    print_sum(x);
    launch_add_one(y, 1, 1536); // only the process's exit ends its window
}

static void launch_captured(float *x, bool has_host_node)
{
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int count : {256, 512, 250})
        launch_add_one(x, 1, count, stream);
    if (has_host_node)
        CUDA(cudaLaunchHostFunc(
            stream, [](void *) {}, nullptr));
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&exec, graph));
    for (int i = 0; i < (has_host_node ? 1 : 2); i++)
        CUDA(cudaGraphLaunch(exec, stream));
    CUDA(cudaStreamSynchronize(stream));
}

// The second graph has a host function, so it cannot be replayed.
static void graphs()
{
    float *x = zeros(most);
    launch_captured(x, false);
    launch_captured(x, true);
    print_sum(x);
}

static void with_papi()
{
    float *x;
    {
        Counters set({FADDS, INSTRUCTIONS, LOAD_SECTORS});
        x = zeros(most);
        launch_add_one(x, 1, 256);
        Values values = set.count([x] { launch_add_one(x, 2, 512); });
        printf("papi %lld %lld %lld\n", values[FADDS], values[MEASURED], values[UNMEASURED]);
    }
    PAPI_shutdown();
    launch_add_one(x, 1, 1024);
    print_sum(x);
}

// As a worker of Python's multiprocessing ends.
static void in_worker()
{
    if (fork() == 0) {
        float *x = zeros(most);
        launch_add_one(x, 3, 256);
        _exit(cudaDeviceSynchronize());
    }
    int status = 0;
    tap_require(wait(&status) > 0 && status == 0);
}

template <int signal_number> static void die_while_idle()
{
    float *x = zeros(most);
    launch_add_one(x, 2, 256);
    std::thread([x] {
        launch_add_one(x, 2, 512);
        pause();
    }).detach();
    while (value_of(x, 256) != 4)
        continue;
    usleep(500000);
    kill(getpid(), signal_number);
}

// By then a thread of cudahook's has begun the process's first replay.
template <bool is_in_thread> static void exit_while_idle()
{
    auto work = [] {
        launch_add_one(zeros(most), 2, 256);
        CUDA(cudaDeviceSynchronize());
        usleep(170000);
    };
    if (is_in_thread)
        std::thread(work).join();
    else
        work();
}

// Launches for long enough that two ranks overlap, or with no pauses, that progress is shown.
template <int pause_us> static void steadily()
{
    float *x = zeros(most);
    int launches = 0;
    auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(3500);
    for (; std::chrono::steady_clock::now() < end; usleep(pause_us)) {
        launch_add_one(x, 2, 256);
        launches += 2;
        tap_require(value_of(x, 256) == launches);
    }
    printf("launches %d\n", launches);
}

template <int values, int shared_floats> __global__ void use_resources(float *x)
{
    __shared__ float shared[shared_floats];
    float kept[values];
#pragma unroll
    for (int i = 0; i < values; i++)
        kept[i] = *(volatile float *)&x[i];
    shared[threadIdx.x % shared_floats] = kept[0];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < values; i++)
        *(volatile float *)&x[i] = kept[i] * shared[(threadIdx.x + 1) % shared_floats];
}

// Prints the driver's count of blocks an SM for each launch.
static void sweep(void (*kernel)(float *), float *x, std::initializer_list<int> dynamic_sizes)
{
    for (int threads : {32, 100, 256, 1024}) {
        for (int bytes : dynamic_sizes) {
            int blocks = 0;
            CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, bytes));
            if (!blocks)
                continue;
            kernel<<<2000, threads, bytes>>>(x);
            CUDA(cudaGetLastError());
            printf("%d\n", blocks);
        }
    }
}

static void occupancy()
{
    float *x = zeros(most);
    int opt_in = 0;
    CUDA(cudaDeviceGetAttribute(&opt_in, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    sweep(use_resources<1, 1>, x, {0, 5000, 40000});
    sweep(use_resources<40, 1>, x, {0, 5000});
    sweep(use_resources<150, 4096>, x, {0, 20000});
    CUDA(cudaFuncSetAttribute(use_resources<2, 4>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              opt_in - 16));
    sweep(use_resources<2, 4>, x, {0, 50000, opt_in / 2, opt_in - 16});
    CUDA(cudaFuncSetAttribute(use_resources<3, 1024>,
                              cudaFuncAttributePreferredSharedMemoryCarveout, 25));
    sweep(use_resources<3, 1024>, x, {0, 20000});
    CUDA(cudaFuncSetCacheConfig(use_resources<4, 1024>, cudaFuncCachePreferL1));
    sweep(use_resources<4, 1024>, x, {0, 20000});
    CUDA(cudaDeviceSynchronize());
}

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)()> modes = {{"sequence", sequence},
                                                     {"graphs", graphs},
                                                     {"papi", with_papi},
                                                     {"worker", in_worker},
                                                     {"steadily", steadily<50000>},
                                                     {"busily", steadily<0>},
                                                     {"occupancy", occupancy},
                                                     {"pause", exit_while_idle<false>},
                                                     {"pause_in_thread", exit_while_idle<true>},
                                                     {"SIGINT", die_while_idle<SIGINT>},
                                                     {"SIGTERM", die_while_idle<SIGTERM>},
                                                     {"SIGKILL", die_while_idle<SIGKILL>}};
    tap_require(argc == 2 && modes.count(argv[1]));
    modes.at(argv[1])();
    return EXIT_SUCCESS;
}
