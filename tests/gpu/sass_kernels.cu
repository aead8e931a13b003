/*
 * Unlike kernels for the instruction tracer, in a program that knows nothing of it.
 *   sass_kernels list       their names
 *   sass_kernels NAME...    runs each; prints its buffers' addresses and a hash of its output
 *   sass_kernels ways       launches three in different ways
 */
#include <cooperative_groups.h>
#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

#define KERNEL extern "C" __global__ void

enum { WORDS = 1 << 18 };

static __device__ unsigned thread_id()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

KERNEL strided(const unsigned *in, unsigned *out)
{
    unsigned i = thread_id();
    unsigned near = in[i];
    unsigned far = in[8 * i + 3];
    out[i] = near + far;
}

KERNEL geometry(const unsigned *in, unsigned *out)
{
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[block * 128 + thread] = in[block] + thread;
}

KERNEL divergence(const unsigned *in, unsigned *out)
{
    unsigned i = thread_id(), value = in[i] % 97 + 1, steps = 0;
    if (i % 7 == 6)
        return;
    for (; value != 1; steps++)
        value = value % 2 ? 3 * value + 1 : value / 2;
    out[i] = steps;
}

KERNEL uneven(const unsigned *in, unsigned *out)
{
    unsigned i = thread_id(), at = i;
    for (unsigned step = 0; step < (i / 32 % 16 == 3 ? 4000 : 2); step++)
        at = in[at] % WORDS;
    out[i] = at;
}

KERNEL barriers(const unsigned *in, unsigned *out)
{
    __shared__ unsigned tile[256];
    tile[threadIdx.x] = in[thread_id()];
    __syncthreads();
    for (unsigned half = blockDim.x / 2; half; half /= 2) {
        if (threadIdx.x < half)
            tile[threadIdx.x] += tile[threadIdx.x + half];
        __syncthreads();
    }
    out[thread_id()] = tile[0] + __syncthreads_count(tile[threadIdx.x] & 1);
}

KERNEL shuffles(const unsigned *in, unsigned *out)
{
    unsigned value = in[thread_id()];
    for (int distance = 16; distance; distance /= 2)
        value += __shfl_down_sync(~0U, value, distance);
    unsigned odd = __ballot_sync(~0U, value & 1);
    if (value & 1)
        for (unsigned i = 0; i < in[0] % 3 + 1; i++)
            value += __shfl_sync(odd, value, __ffs(odd) - 1) + __match_any_sync(odd, value & 6);
    out[thread_id()] = value;
}

static __device__ __noinline__ unsigned fibonacci(unsigned n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

/* Each warp recurses to a depth of its own. */
KERNEL calls(const unsigned *in, unsigned *out)
{
    unsigned value = in[thread_id()];
    out[thread_id()] = fibonacci(thread_id() / 32 + 2) + (unsigned)(1e9 / (value % 1000 + 1.5));
}

/* Each lane does. */
KERNEL recursion(const unsigned *in, unsigned *out)
{
    out[thread_id()] = fibonacci(in[thread_id()] % 6);
}

static __device__ __noinline__ unsigned triple(unsigned value)
{
    return 3 * value;
}

static __device__ __noinline__ unsigned reverse(unsigned value)
{
    return __brev(value);
}

KERNEL pointers(const unsigned *in, unsigned *out)
{
    unsigned value = in[thread_id()];
    unsigned (*volatile function)(unsigned) = value & 16 ? triple : reverse;
    out[thread_id()] = function(value);
}

/* The compiler cannot tell that the lanes come together again. */
KERNEL collective(const unsigned *in, unsigned *out)
{
    unsigned value = in[thread_id()];
    unsigned (*volatile function)(unsigned) = value & 16 ? triple : reverse;
    value = function(value);
    out[thread_id()] = __shfl_xor_sync(threadIdx.x & 16 ? 0xffff0000 : 0xffff, value, 1);
}

KERNEL jump_table(const unsigned *in, unsigned *out)
{
    unsigned value = in[thread_id()];
    asm volatile("{ table: .branchtargets A, B, C, D;\n brx.idx %1, table;\n"
                 "A: add.u32 %0, %0, 7; bra END;\n"
                 "B: brev.b32 %0, %0; bra END;\n"
                 "C: mul.lo.u32 %0, %0, %0; bra END;\n"
                 "D: popc.b32 %0, %0;\n"
                 "END: }"
                 : "+r"(value)
                 : "r"(value >> 8 & 3));
    out[thread_id()] = value;
}

KERNEL atomics(const unsigned *in, unsigned *out)
{
    __shared__ unsigned bins[64];
    if (threadIdx.x < 64)
        bins[threadIdx.x] = 0;
    __syncthreads();
    unsigned value = in[thread_id()];
    atomicAdd(&bins[value % 64], value);
    atomicMax(&out[64 + value % 32], value);
    out[4096 + thread_id()] = atomicCAS(&out[1024 + thread_id()], 0, value) + 1;
    __syncthreads();
    if (threadIdx.x < 64)
        atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

extern "C" __global__ __maxnreg__(24) void spills(const unsigned *in, unsigned *out)
{
    unsigned kept[40];
#pragma unroll
    for (unsigned &value : kept)
        value = in[thread_id() + (&value - kept)];
#pragma unroll 1
    for (unsigned round = 0; round < in[1] % 2 + 2; round++)
#pragma unroll
        for (int i = 0; i < 40; i++)
            kept[i] = kept[i] * kept[(i + 7) % 40] + round;
    unsigned sum = 0;
    for (unsigned value : kept)
        sum ^= value;
    out[thread_id()] = sum;
}

/* Lanes 0, 3, 6... store to global memory, 1, 4, 7... to shared, and the others to local. */
KERNEL generic(const unsigned *in, unsigned *out)
{
    __shared__ unsigned shared[256];
    unsigned local[4] = {};
    shared[threadIdx.x] = 0;
    unsigned *places[] = {&out[thread_id()], &shared[threadIdx.x], &local[in[0] % 4]};
    unsigned *volatile place = places[threadIdx.x % 3];
    *place = in[thread_id()];
    out[8192 + thread_id()] = shared[threadIdx.x] + local[in[0] % 4];
}

KERNEL widths(const unsigned *in, unsigned *out)
{
    unsigned i = thread_id();
    uint4 wide = ((const uint4 *)in)[i];
    uint2 pair = ((const uint2 *)in)[i + 5];
    wide.x += pair.x + ((const signed char *)in)[i + 1];
    wide.y += pair.y + ((const unsigned short *)in)[(int)i - 2 + 4096];
    ((uint4 *)out)[i] = wide;
}

__device__ unsigned device_table[64];
static __device__ unsigned device_total = 5;
__constant__ unsigned constant_table[64];

/* With the module's initial data in place of the program's, the loops would not run. */
KERNEL variables(const unsigned *in, unsigned *out)
{
    unsigned value = in[thread_id()];
#pragma unroll 1
    for (unsigned i = 0; i < constant_table[threadIdx.x % 64] % 5; i++)
        value = value * 3 + 1;
#pragma unroll 1
    for (unsigned i = 0; i < device_table[threadIdx.x % 64] % 7; i++)
        value = value * 5 + 1;
    atomicAdd(&device_total, 1);
    out[thread_id()] = value + __float_as_uint(sinf(value));
}

KERNEL tensor_cores(const unsigned *in, unsigned *out)
{
    using namespace nvcuda::wmma;
    __shared__ __align__(32) half tile[256];
    tile[threadIdx.x] = __uint2half_rn(in[thread_id()] % 8);
    __syncthreads();
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(c, 0);
    load_matrix_sync(a, tile, 16);
    load_matrix_sync(b, tile, 16);
    for (int i = 0; i < 3; i++)
        mma_sync(c, a, b, c);
    store_matrix_sync((float *)out + thread_id() / 32 * 256, c, 16, mem_row_major);
}

KERNEL warp_groups(const unsigned *in, unsigned *out)
{
    __shared__ __align__(128) half tile[2048];
    for (unsigned i = threadIdx.x; i < 2048; i += blockDim.x)
        tile[i] = __uint2half_rn(in[i] % 4);
    asm volatile("fence.proxy.async;");
    __syncthreads();
    uint64_t layout = __cvta_generic_to_shared(tile) >> 4 & 0x3fff | 8ULL << 16 | 16ULL << 32;
    float d[4] = {};
    asm volatile(
        "wgmma.fence.sync.aligned;\n"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3},%4,%4,1,1,1,0,0;\n"
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3},%4,%4,1,1,1,0,0;\n"
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "l"(layout)
        : "memory");
    out[thread_id()] = in[(unsigned)(d[0] + d[1] + d[2] + d[3]) % WORDS];
}

KERNEL async_copies(const unsigned *in, unsigned *out)
{
    __shared__ uint4 tile[2][256];
    for (int stage = 0; stage < 2; stage++) {
        __pipeline_memcpy_async(&tile[stage][threadIdx.x],
                                (const uint4 *)in + 2 * thread_id() + stage, 16);
        __pipeline_commit();
    }
    __pipeline_wait_prior(1);
    unsigned first = in[tile[0][threadIdx.x].y % WORDS];
    __pipeline_wait_prior(0);
    __syncthreads();
    out[thread_id()] = first + tile[1][255 - threadIdx.x].x;
}

KERNEL bulk_copy(const unsigned *in, unsigned *out)
{
    __shared__ __align__(128) unsigned tile[256];
    __shared__ uint64_t arrival;
    unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrival);
    if (threadIdx.x == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;\n"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;\n"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%1], [%2], 1024, [%0];" ::"r"(barrier),
                     "r"(to), "l"(in + blockIdx.x * 256)
                     : "memory");
    __syncthreads();
    asm volatile("{ .reg .pred done; WAIT: mbarrier.try_wait.parity.shared.b64 done, [%0], 0;\n"
                 "@!done bra WAIT; }" ::"r"(barrier)
                 : "memory");
    out[thread_id()] = in[tile[threadIdx.x] % WORDS];
}

extern "C" __global__ __cluster_dims__(2) void clusters(const unsigned *in, unsigned *out)
{
    __shared__ unsigned tile[256];
    auto cluster = cooperative_groups::this_cluster();
    tile[threadIdx.x] = in[thread_id()];
    cluster.sync();
    out[thread_id()] = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1)[threadIdx.x];
    cluster.sync();
}

KERNEL cub_reduction(const unsigned *in, unsigned *out)
{
    using Reduce = cub::BlockReduce<unsigned, 256>;
    __shared__ Reduce::TempStorage storage;
    unsigned items[4];
    for (int i = 0; i < 4; i++)
        items[i] = in[4 * thread_id() + i];
    unsigned sum = Reduce(storage).Sum(items);
    if (threadIdx.x == 0)
        out[blockIdx.x] = sum;
}

KERNEL printing(const unsigned *in, unsigned *out)
{
    out[thread_id()] = in[thread_id()];
    if (thread_id() == 33)
        printf("printed %u\n", in[0]);
}

KERNEL big_shared(const unsigned *in, unsigned *out)
{
    extern __shared__ unsigned dynamic[];
    dynamic[20000 + threadIdx.x] = in[thread_id()];
    __syncthreads();
    out[thread_id()] = dynamic[20255 - threadIdx.x];
}

/* Needs every register that a block of 1,024 threads can have, so it cannot be traced. */
extern "C" __global__ __launch_bounds__(1024) void crowded(const unsigned *in, unsigned *out)
{
    unsigned kept[64];
#pragma unroll
    for (int i = 0; i < 64; i++)
        kept[i] = in[thread_id() + i];
#pragma unroll 1
    for (unsigned round = 0; round < in[1] % 2 + 2; round++)
#pragma unroll
        for (int i = 0; i < 64; i++)
            kept[i] = kept[i] * kept[(i + 7) % 64] + round;
    unsigned sum = 0;
    for (unsigned value : kept)
        sum ^= value;
    out[thread_id()] = sum;
}

KERNEL many_warps(const unsigned *in, unsigned *out)
{
    out[thread_id()] = in[thread_id()];
}

KERNEL grid_barrier(const unsigned *in, unsigned *out)
{
    out[thread_id()] = in[thread_id()];
    cooperative_groups::this_grid().sync();
    out[4096 + thread_id()] = out[1023 - thread_id()];
}

/* A launch on a stream, one in a graph, and a cooperative one. */
static bool launch_in_other_ways(const unsigned *in, unsigned *out)
{
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    void *arguments[] = {&in, &out};
    cudaStreamCreate(&stream);
    strided<<<4, 128, 0, stream>>>(in, out);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    barriers<<<4, 256, 0, stream>>>(in, out);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph, 0);
    cudaGraphLaunch(ready, stream);
    cudaLaunchCooperativeKernel((void *)grid_barrier, 8, 128, arguments, 0, stream);
    return cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess;
}

#define CASE(name, ...)                                                                            \
    {                                                                                              \
#name, name, __VA_ARGS__                                                                   \
    }

static const struct Case {
    const char *name;
    void (*kernel)(const unsigned *, unsigned *);
    dim3 grid, block;
    int shared_bytes;
} cases[] = {
    CASE(strided, 4, 128),      CASE(geometry, {3, 2, 2}, {5, 3, 7}),
    CASE(divergence, 4, 96),    CASE(uneven, 8, 256),
    CASE(barriers, 4, 256),     CASE(shuffles, 4, 128),
    CASE(calls, 2, 64),         CASE(pointers, 2, 64),
    CASE(jump_table, 2, 64),    CASE(atomics, 4, 256),
    CASE(spills, 2, 64),        CASE(generic, 2, 256),
    CASE(widths, 2, 64),        CASE(variables, 2, 128),
    CASE(tensor_cores, 2, 256), CASE(warp_groups, 2, 128),
    CASE(async_copies, 2, 256), CASE(bulk_copy, 2, 256),
    CASE(clusters, 4, 256),     CASE(cub_reduction, 8, 256),
    CASE(printing, 1, 64),      CASE(big_shared, 2, 256, 90000),
    CASE(collective, 2, 64),    CASE(crowded, 1, 1024),
    CASE(many_warps, 2000, 64), CASE(recursion, 2, 64),
};

static bool run(const Case &test, const unsigned *in, unsigned *out)
{
    cudaMemset(out, 0, WORDS * sizeof *out);
    if (test.shared_bytes)
        cudaFuncSetAttribute(test.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             test.shared_bytes);
    test.kernel<<<test.grid, test.block, test.shared_bytes>>>(in, out);
    std::vector<unsigned> words(WORDS + 1);
    cudaMemcpy(words.data(), out, WORDS * sizeof *out, cudaMemcpyDeviceToHost);
    if (test.kernel == variables)
        cudaMemcpyFromSymbol(&words[WORDS], device_total, sizeof(unsigned));
    uint64_t hash = 0;
    for (unsigned word : words)
        hash = hash * 0x100000001b3U + word;
    cudaError_t error = cudaGetLastError();
    printf("output %s %016lx %s\n", test.name, hash, cudaGetErrorName(error));
    return error == cudaSuccess;
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "list")) {
        for (const Case &test : cases)
            puts(test.name);
        return 0;
    }
    std::vector<unsigned> words(WORDS);
    for (unsigned i = 0; i < WORDS; i++)
        words[i] = (i + 1) * 2654435761U >> 7;
    unsigned *in = nullptr, *out = nullptr;
    cudaMalloc(&in, WORDS * sizeof *in);
    cudaMalloc(&out, WORDS * sizeof *out);
    cudaMemcpy(in, words.data(), WORDS * sizeof *in, cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(device_table, &words[100], sizeof device_table);
    cudaMemcpyToSymbol(constant_table, &words[200], sizeof constant_table);
    printf("buffers %p %p\n", in, out);
    if (argc == 2 && !strcmp(argv[1], "ways"))
        return !launch_in_other_ways(in, out);
    int passed = 0;
    for (int i = 1; i < argc; i++)
        for (const Case &test : cases)
            passed += !strcmp(argv[i], test.name) && run(test, in, out);
    return passed != argc - 1;
}
