// A fault for each rule of the report, in a kernel that is named after the rule. -DMENDED=1 builds
// their twins. `faults NAME` runs a fault of the host's code; with no name, all the kernels run.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#ifndef MENDED
#define MENDED 0
#endif

constexpr bool mended = MENDED;
constexpr unsigned count = 1 << 25, threads = 256; // floats in an array; 128 MB are beyond any L2

static void check(cudaError_t error)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "faults: %s\n", cudaGetErrorString(error));
    exit(EXIT_FAILURE);
}

static __device__ unsigned thread_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ float horner(float at, int degree)
{
    float sum = 1;
#pragma unroll 32
    for (int i = 0; i < degree; i++)
        sum = sum * at + 1;
    return sum;
}

// Sums `sweeps` elements, a grid apart, of a window of the array.
template <bool keeps_in_l1>
static __device__ void sweep(const float4 *in, float *out, unsigned window, unsigned sweeps)
{
    float sum = 0;
#pragma unroll 8
    for (unsigned i = 0; i < sweeps; i++) {
        const float4 *at = &in[(thread_index() + i * (gridDim.x + 1) * threads) & (window - 1)];
        float4 value = keeps_in_l1 ? *at : __ldcg(at);
        sum += value.x + value.y + value.z + value.w;
    }
    out[thread_index()] = sum;
}

// The twin works on a block that the L2 holds.
__global__ void dram_bound(const float4 *in, float *out, unsigned sweeps)
{
    sweep<false>(in, out, mended ? 1 << 19 : count / 4, sweeps);
}

// The twin works on a block that the L1 holds.
__global__ void l2_bound(const float4 *in, float *out, unsigned sweeps)
{
    sweep<mended>(in, out, mended ? 1 << 11 : 1 << 19, sweeps);
}

__global__ void pipe_bound(const float *in, float *out)
{
    out[thread_index()] = horner(in[thread_index()], mended ? 4 : 256);
}

// One byte in flight for each thread, or 16.
template <typename Item> static __device__ void copy(const void *in, void *out, unsigned bytes)
{
#pragma unroll 1
    for (unsigned i = thread_index(); i < bytes / sizeof(Item); i += gridDim.x * blockDim.x)
        static_cast<Item *>(out)[i] = static_cast<const Item *>(in)[i];
}

__global__ void latency(const float *in, float *out)
{
    mended ? copy<float4>(in, out, 4 * count) : copy<char>(in, out, 4 * count);
}

__global__ void small_grid(const float *in, float *out)
{
    copy<float4>(in, out, count);
}

// Each block takes a fixed time.
__global__ void tail_wave(float *out)
{
    for (int i = 0; i < 100; i++)
        __nanosleep(1000);
    out[thread_index()] = 1;
}

// Its launch asks for shared memory that it does not need.
__global__ void occupancy(const float *in, float *out)
{
    copy<float2>(in, out, 4 * count);
}

__global__ void uncoalesced(const float *in, float *out)
{
    unsigned i = thread_index(), rows = count / 4096;
    out[i] = in[mended ? i : i % rows * 4096 + i / rows];
}

__global__ void bank_conflicts(const float *in, float *out, unsigned rounds)
{
    __shared__ volatile float tile[32][mended ? 33 : 32];
    for (unsigned i = threadIdx.x; i < 32 * 32; i += threads)
        tile[i / 32][i % 32] = in[i];
    __syncthreads();
    float sum = 0;
    for (unsigned i = 0; i < rounds; i++)
        sum += tile[threadIdx.x % 32][i % 32];
    out[thread_index()] = sum;
}

// One thread in 8 has work to do: one in each 8 lanes, or one warp of a block.
__global__ void divergence(const float *in, float *out, int degree)
{
    if ((mended ? threadIdx.x / 32 : threadIdx.x) % 8 == blockIdx.x % 8)
        out[thread_index()] = horner(in[thread_index()], degree);
}

__global__ void __launch_bounds__(threads, mended ? 2 : 8)
    spills(const float *in, float *out, int rounds)
{
    constexpr int live = 64;
    float values[live], sum = 0;
#pragma unroll
    for (int i = 0; i < live; i++)
        values[i] = in[threadIdx.x + i * threads];
#pragma unroll 1
    for (int round = 0; round < rounds; round++)
#pragma unroll
        for (int i = 0; i < live; i++)
            values[i] = values[i] * values[(i + 7) % live] + 1;
#pragma unroll
    for (float value : values)
        sum += value;
    out[thread_index()] = sum;
}

__global__ void stray_fp64(const float *in, float *out)
{
    float value = in[thread_index()];
#pragma unroll
    for (int i = 0; i < 16; i++)
        value = mended ? value * value * 0.3F + 0.1F : value * value * 0.3 + 0.1;
    out[thread_index()] = value;
}

static void launch_kernels(float *in, float *out)
{
    int sms;
    check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    const unsigned wave = 8 * sms, all = count / threads;
    const float4 *quads = reinterpret_cast<float4 *>(in);
    for (int repeat = 0; repeat < 5; repeat++) {
        dram_bound<<<wave, threads>>>(quads, out, 128);
        l2_bound<<<12 * wave, threads>>>(quads, out, 128);
        pipe_bound<<<all, threads>>>(in, out);
        latency<<<wave, threads>>>(in, out);
        small_grid<<<mended ? wave : 16, threads>>>(in, out);
        tail_wave<<<mended ? wave : wave + 8, threads>>>(out);
        occupancy<<<8 * wave, 64, mended ? 0 : 48 << 10>>>(in, out);
        uncoalesced<<<all, threads>>>(in, out);
        bank_conflicts<<<4 * wave, threads>>>(in, out, 64);
        divergence<<<16 * wave, threads>>>(in, out, 2048);
        spills<<<4 * wave, threads>>>(in, out, 16);
        stray_fp64<<<all, threads>>>(in, out);
    }
}

__global__ void increment(float *data, int times)
{
    for (int i = 0; i < times; i++)
        atomicAdd(&data[thread_index()], 1);
}

static void launch_overhead(float *data)
{
    constexpr int steps = 300;
    for (int i = 0; i < (mended ? 1 : steps); i++)
        increment<<<1024, threads>>>(data, mended ? steps : 1);
}

static void small_copies(float *data)
{
    constexpr int pieces = 300;
    float *host;
    check(cudaMallocHost(&host, pieces * sizeof *host));
    for (int i = 0; i < (mended ? 1 : pieces); i++)
        check(cudaMemcpy(data + i, host + i, (mended ? pieces : 1) * sizeof *host,
                         cudaMemcpyHostToDevice));
    increment<<<1024, threads>>>(data, 100);
}

static void pageable_copies(float *data)
{
    std::vector<float> host(count / 4);
    if (mended)
        check(cudaHostRegister(host.data(), count, cudaHostRegisterDefault));
    check(cudaMemcpy(data, host.data(), count, cudaMemcpyHostToDevice));
    increment<<<count / 4 / threads, threads>>>(data, 1);
    check(cudaMemcpy(host.data(), data, count, cudaMemcpyDeviceToHost));
}

static void page_faults(float *)
{
    constexpr unsigned bytes = 4 << 20;
    float *managed;
    check(cudaMallocManaged(&managed, bytes));
    memset(managed, 0, bytes);
#if CUDART_VERSION >= 13000
    const cudaMemLocation device = {cudaMemLocationTypeDevice, 0};
#else
    const int device = 0;
#endif
    if (mended)
        check(cudaMemPrefetchAsync(managed, bytes, device, 0));
    increment<<<bytes / 4 / threads, threads>>>(managed, 1);
    check(cudaDeviceSynchronize());
    printf("%g\n", managed[0]);
}

// Scratch memory is allocated for each step, or once.
static void allocations(float *data)
{
    for (int step = 0; step < 20; step++) {
        if (!mended)
            check(cudaMalloc(&data, count));
        increment<<<1024, threads>>>(data, 100);
        if (!mended)
            check(cudaFree(data));
    }
}

// The host prepares the next step after the GPU's, or beside it.
static void host_work(float *data)
{
    for (int step = 0; step < 20; step++) {
        increment<<<1024, threads>>>(data, 2000);
        if (!mended)
            check(cudaDeviceSynchronize());
        for (volatile int i = 0; i < 250000;)
            i = i + 1;
    }
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)(float *data);
    } faults[] = {{"launch_overhead", launch_overhead}, {"small_copies", small_copies},
                  {"pageable_copies", pageable_copies}, {"page_faults", page_faults},
                  {"allocations", allocations},         {"host_work", host_work}};
    float *in, *out;
    check(cudaMalloc(&in, count * sizeof *in));
    check(cudaMalloc(&out, count * sizeof *out));
    cudaFuncAttributes attributes; // asking for them loads the kernels' module
    check(cudaFuncGetAttributes(&attributes, increment));
    if (argc == 1) {
        check(cudaMemset(in, 0x3c, count * sizeof *in));
        launch_kernels(in, out);
    }
    for (const auto &fault : faults)
        if (argc > 1 && !strcmp(argv[1], fault.name))
            fault.run(in);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    return EXIT_SUCCESS;
}
