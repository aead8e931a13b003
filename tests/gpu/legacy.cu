/* nvprof's names on kernels with known answers. */
#include "tap.h"

#include <cuda_runtime.h>
#include <papi.h>

#include <map>
#include <string>
#include <vector>

namespace
{

constexpr int threads = 1 << 16;
constexpr int block = 256;
constexpr int warps = threads / 32;
/* Several times any L2 cache, so that nearly all of it goes to and from DRAM. */
constexpr size_t stream_bytes = size_t{512} << 20;

/* One addition, two multiplications and one FMA of floats; twice as many of doubles. */
__global__ void arithmetic(float *floats, double *doubles)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = floats[i];
    floats[i] = __fmaf_rn(__fmul_rn(__fmul_rn(__fadd_rn(x, 1), x), x), x, x);
    double y = doubles[i];
    for (int round = 0; round < 2; round++)
        y = __fma_rn(__dmul_rn(__dmul_rn(__dadd_rn(y, 1), y), y), y, y);
    doubles[i] = y;
}

__global__ void gather(const float *from, float *to, size_t stride)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i * stride];
}

__global__ void copy_vectors(const float4 *from, float4 *to)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i] = from[i];
}

/* One addition, two multiplications and three FMAs, each of a pair of halves. */
__global__ void halves(unsigned *pairs)
{
    unsigned x = pairs[threadIdx.x];
    unsigned y = pairs[threadIdx.x + 1];
    asm volatile("add.rn.f16x2 %0, %0, %1; mul.rn.f16x2 %0, %0, %1; mul.rn.f16x2 %0, %0, %1;"
                 "fma.rn.f16x2 %0, %0, %1, %1; fma.rn.f16x2 %0, %0, %1, %1;"
                 "fma.rn.f16x2 %0, %0, %1, %1;"
                 : "+r"(x)
                 : "r"(y));
    pairs[threadIdx.x] = x;
}

/* One store, one load and one atomic of shared memory. A stride of N gives N-way bank conflicts. */
__global__ void use_shared(unsigned *out, unsigned stride)
{
    __shared__ unsigned words[4 * block];
    words[threadIdx.x * stride] = threadIdx.x;
    __syncthreads();
    unsigned seen = words[(threadIdx.x ^ 1) * stride];
    __syncthreads();
    out[blockIdx.x * block + threadIdx.x] = atomicMax(&words[threadIdx.x * stride], seen);
}

/* One atomic and one reduction, on words that lie side by side. */
__global__ void use_atomics(unsigned *words, unsigned *others, unsigned amount)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&others[i], atomicAdd(&words[i], amount));
}

/* Reads a word that L1 cannot have, then the same word three times more, and writes it. The zeros
 * in memory make each load wait for the last. */
__global__ void load_four_times(const unsigned *zeros, unsigned *out)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = zeros[i + zeros[i + zeros[i + zeros[i]]]];
}

/* Every block reads the same words, past L1. */
__global__ void share_in_l2(const float *from, float *to)
{
    to[blockIdx.x * blockDim.x + threadIdx.x] = __ldcg(&from[threadIdx.x]);
}

__global__ void use_local(unsigned *out, unsigned index, unsigned same_index)
{
    volatile unsigned words[4];
    words[index] = threadIdx.x;
    out[blockIdx.x * blockDim.x + threadIdx.x] = words[same_index];
}

__device__ __noinline__ void mark(unsigned *word)
{
    *word = 1;
}

/* Threads whose index has a bit of the mask take a branch. */
__global__ void branch_on(unsigned *out, unsigned mask)
{
    if (threadIdx.x & mask)
        mark(&out[blockIdx.x * blockDim.x + threadIdx.x]);
    __syncwarp();
}

/* A chain in which each instruction waits for the last, through every kind of unit. So a warp runs
 * at one speed, whether or not the other three schedulers of its SM have one too. */
__global__ void chain(float *out, cudaTextureObject_t zeros, int rounds)
{
    extern __shared__ float cells[];
    volatile float *own = &cells[threadIdx.x];
    float x = 1;
    unsigned pair = threadIdx.x;
#pragma unroll 1
    for (int round = 0; round < rounds; round++) {
        *own = __sinf(__fmaf_rn(x, x, x));
        double y = *own;
        pair ^= __float_as_uint((float)__fma_rn(y, y, y));
        asm volatile("mul.rn.f16x2 %0, %0, %0;" : "+r"(pair));
        asm volatile("{ .reg .f32 g, b, a; tex.1d.v4.f32.s32 {%0, g, b, a}, [%1, {%2}]; }"
                     : "=f"(x)
                     : "l"(zeros), "r"(pair & 1));
    }
    out[threadIdx.x] = x;
}

/* The first warp sleeps, and the other three wait for it. */
__global__ void wait_for_sleeper(int rounds)
{
    for (int round = 0; threadIdx.x < 32 && round < rounds; round++)
        asm volatile("nanosleep.u32 20000;");
    __syncthreads();
}

class Counters
{
  public:
    explicit Counters(std::vector<std::string> names) : names_(std::move(names))
    {
        tap_require(PAPI_create_eventset(&set_) == PAPI_OK);
        names_.emplace_back("launches_unmeasured");
        for (const std::string &name : names_) {
            std::string event = "cudahook:::" + name + ":type=double";
            tap_require(PAPI_add_named_event(set_, event.c_str()) == PAPI_OK);
        }
        tap_require(PAPI_start(set_) == PAPI_OK);
    }

    /* The values since the last call. */
    std::map<std::string, double> take()
    {
        std::vector<long long> bits(names_.size());
        tap_require(cudaDeviceSynchronize() == cudaSuccess);
        tap_require(PAPI_read(set_, bits.data()) == PAPI_OK && PAPI_reset(set_) == PAPI_OK);
        std::map<std::string, double> values;
        for (size_t i = 0; i < bits.size(); i++)
            memcpy(&values[names_[i]], &bits[i], sizeof(double));
        tap_require(values.at("launches_unmeasured") == 0);
        return values;
    }

    void close()
    {
        tap_require(PAPI_stop(set_, nullptr) == PAPI_OK && PAPI_cleanup_eventset(set_) == PAPI_OK);
    }

  private:
    std::vector<std::string> names_;
    int set_ = PAPI_NULL;
};

void expect(const std::map<std::string, double> &values, const char *name, double want,
            double tolerance = 0)
{
    tap_near(values.at(name), want, tolerance, "%s is %g", name, want);
}

void flops(char *from, char *to)
{
    Counters counters({"flop_count_sp", "flop_count_sp_add", "flop_count_sp_mul",
                       "flop_count_sp_fma", "flop_count_dp", "flop_count_dp_fma", "inst_fp_64"});
    arithmetic<<<threads / block, block>>>(reinterpret_cast<float *>(from),
                                           reinterpret_cast<double *>(to));
    auto values = counters.take();
    expect(values, "flop_count_sp", 5.0 * threads);
    expect(values, "flop_count_sp_add", threads);
    expect(values, "flop_count_sp_mul", 2.0 * threads);
    expect(values, "flop_count_sp_fma", threads);
    expect(values, "flop_count_dp", 10.0 * threads);
    expect(values, "flop_count_dp_fma", 2.0 * threads);
    expect(values, "inst_fp_64", 8.0 * threads);
    counters.close();
}

void loads_and_warps(const float *from, float *to)
{
    Counters counters({"gld_transactions", "gst_transactions", "global_load_requests",
                       "global_store", "gld_transactions_per_request", "gld_efficiency",
                       "warp_execution_efficiency", "threads_launched", "warps_launched",
                       "sm_cta_launched"});
    gather<<<threads / block, block>>>(from, to, 1);
    auto values = counters.take();
    expect(values, "gld_transactions", 4.0 * warps);
    expect(values, "gst_transactions", 4.0 * warps);
    expect(values, "global_load_requests", warps);
    expect(values, "global_store", warps);
    expect(values, "gld_efficiency", 100, 1e-9);
    expect(values, "warp_execution_efficiency", 100, 1e-9);
    expect(values, "threads_launched", threads);

    tap_note("half-empty warps, and a sector for each thread");
    gather<<<threads / 16, 16>>>(from, to, 8);
    values = counters.take();
    expect(values, "gld_transactions", threads);
    expect(values, "gld_transactions_per_request", 16, 1e-9);
    expect(values, "gld_efficiency", 12.5, 1e-9);
    expect(values, "warp_execution_efficiency", 50, 1e-9);
    expect(values, "threads_launched", threads);
    expect(values, "warps_launched", 2.0 * warps);
    expect(values, "sm_cta_launched", 2.0 * warps);
    counters.close();
}

void dram_and_ipc(const float4 *from, float4 *to)
{
    Counters counters({"dram_read_bytes", "dram_write_bytes", "dram_read_transactions",
                       "dram_read_throughput", "dram_utilization", "gpu__time_duration", "ipc",
                       "inst_executed", "active_cycles", "achieved_occupancy"});
    copy_vectors<<<stream_bytes / sizeof(float4) / block, block>>>(from, to);
    auto values = counters.take();
    double bytes = values.at("dram_read_bytes");
    expect(values, "dram_read_bytes", stream_bytes, 0.15);
    expect(values, "dram_write_bytes", stream_bytes, 0.15);
    expect(values, "dram_read_transactions", bytes / 32, 0.01);
    expect(values, "dram_read_throughput", 1e9 * bytes / values.at("gpu__time_duration"), 0.05);
    expect(values, "ipc", values.at("inst_executed") / values.at("active_cycles"), 0.01);
    double level = values.at("dram_utilization");
    tap_ok(level > 5 && level <= 10, "a streaming copy has a high dram_utilization, %g of 10",
           level);
    double occupancy = values.at("achieved_occupancy");
    tap_ok(occupancy > 40 && occupancy <= 100, "achieved_occupancy is %g percent", occupancy);
    counters.close();
}

void pairs_of_halves(unsigned *words)
{
    Counters counters({"flop_count_hp", "flop_count_hp_add", "flop_count_hp_mul",
                       "flop_count_hp_fma", "smsp__sass_thread_inst_executed_op_hfma_pred_on.sum"});
    halves<<<1, block>>>(words);
    auto values = counters.take();
    /* The compiler may turn an addition or a multiplication into an FMA. */
    double fmas = values.at("smsp__sass_thread_inst_executed_op_hfma_pred_on.sum") / block;
    tap_ok(fmas >= 3 && fmas <= 6, "%g of the six instructions are FMAs", fmas);
    expect(values, "flop_count_hp", block * (4 * fmas + 2 * (6 - fmas)));
    expect(values, "flop_count_hp_fma", block * 2 * fmas);
    tap_near(values.at("flop_count_hp_add") + values.at("flop_count_hp_mul"),
             block * 2 * (6 - fmas), 0, "the others count twice too");
    counters.close();
}

void shared_and_atomics(unsigned *words, unsigned *others)
{
    Counters counters({"inst_executed_shared_atomics", "shared_load_transactions_per_request",
                       "shared_store_transactions_per_request", "ldst_executed",
                       "atomic_transactions", "atomic_transactions_per_request",
                       "l2_global_atomic_store_bytes", "l2_global_reduction_bytes"});
    for (unsigned stride : {1, 4}) {
        use_shared<<<threads / block, block>>>(others, stride);
        auto values = counters.take();
        expect(values, "inst_executed_shared_atomics", warps);
        expect(values, "shared_load_transactions_per_request", stride);
        expect(values, "shared_store_transactions_per_request", stride);
        expect(values, "ldst_executed", 3.0 * warps);
    }
    use_atomics<<<threads / block, block>>>(words, others, 0);
    auto values = counters.take();
    expect(values, "atomic_transactions", 8.0 * warps);
    expect(values, "atomic_transactions_per_request", 4);
    expect(values, "l2_global_atomic_store_bytes", 4.0 * threads);
    expect(values, "l2_global_reduction_bytes", 4.0 * threads);
    counters.close();
}

void expect_between(const std::map<std::string, double> &values, const char *name, double least,
                    double most)
{
    tap_ok(values.at(name) >= least && values.at(name) <= most,
           "%s is %g, which is to be from %g to %g", name, values.at(name), least, most);
}

void caches(char *from, char *to)
{
    Counters counters({"global_hit_rate", "local_hit_rate", "l2_global_load_bytes",
                       "l2_local_global_store_bytes", "l2_tex_hit_rate", "l2_tex_read_hit_rate",
                       "l2_tex_write_hit_rate", "lts__t_sectors_srcunit_tex_op_write_lookup_hit",
                       "l2_tex_write_transactions", "tex_utilization"});
    load_four_times<<<threads / block, block>>>(reinterpret_cast<unsigned *>(from),
                                                reinterpret_cast<unsigned *>(to));
    auto values = counters.take();
    expect(values, "global_hit_rate", 75, 0.01);
    expect(values, "l2_global_load_bytes", 4.0 * threads, 0.01);
    expect(values, "l2_local_global_store_bytes", 4.0 * threads, 0.01);

    use_local<<<threads / block, block>>>(reinterpret_cast<unsigned *>(to), 1, 1);
    expect_between(counters.take(), "local_hit_rate", 49, 100);

    share_in_l2<<<threads / block, block>>>(reinterpret_cast<float *>(from),
                                            reinterpret_cast<float *>(to));
    expect_between(counters.take(), "l2_tex_read_hit_rate", 90, 100);

    tap_note("a copy of more than L2 holds, with as many sectors read as written");
    copy_vectors<<<stream_bytes / sizeof(float4) / block, block>>>(reinterpret_cast<float4 *>(from),
                                                                   reinterpret_cast<float4 *>(to));
    values = counters.take();
    expect_between(values, "l2_tex_read_hit_rate", 0, 15);
    double written = 100 * values.at("lts__t_sectors_srcunit_tex_op_write_lookup_hit") /
                     values.at("l2_tex_write_transactions");
    double both = (values.at("l2_tex_read_hit_rate") + written) / 2;
    expect_between(values, "l2_tex_write_hit_rate", written - 3, written + 3);
    expect_between(values, "l2_tex_hit_rate", both - 3, both + 3);
    expect_between(values, "tex_utilization", 0.5, 10);
    counters.close();
}

void requests_and_branches(float *from, float *to)
{
    Counters counters({"gld_requested_throughput", "gst_requested_throughput", "gpu__time_duration",
                       "gld_request", "gst_request", "unique_warps_launched",
                       "inst_replay_overhead", "inst_issued", "inst_executed", "branch",
                       "divergent_branch"});
    tap_note("loads that use an eighth of each sector");
    gather<<<threads / block, block>>>(from, to, 8);
    auto values = counters.take();
    expect(values, "gld_requested_throughput", 4e9 * threads / values.at("gpu__time_duration"),
           1e-6);
    expect(values, "gst_requested_throughput", 4e9 * threads / values.at("gpu__time_duration"),
           1e-6);
    expect(values, "gld_request", warps);
    expect(values, "gst_request", warps);
    expect(values, "unique_warps_launched", warps);
    expect(values, "inst_replay_overhead",
           values.at("inst_issued") / values.at("inst_executed") - 1, 1e-6);
    expect(values, "branch", 0);

    branch_on<<<threads / block, block>>>(reinterpret_cast<unsigned *>(to), 32);
    expect(counters.take(), "divergent_branch", 0);
    branch_on<<<threads / block, block>>>(reinterpret_cast<unsigned *>(to), 1);
    values = counters.take();
    expect(values, "divergent_branch", warps);
    expect(values, "branch", 3.0 * warps); /* the branch, the call and the return */
    counters.close();
}

cudaTextureObject_t texture_of(float *floats)
{
    cudaResourceDesc memory = {};
    memory.resType = cudaResourceTypeLinear;
    memory.res.linear.devPtr = floats;
    memory.res.linear.desc = cudaCreateChannelDesc<float>();
    memory.res.linear.sizeInBytes = block * sizeof *floats;
    cudaTextureDesc plain = {};
    cudaTextureObject_t texture = 0;
    tap_require(cudaCreateTextureObject(&texture, &memory, &plain, nullptr) == cudaSuccess);
    return texture;
}

void one_warp_an_sm(float *zeros, float *out)
{
    const std::vector<std::string> shares = {
        "eligible_warps_per_cycle",        "issue_slot_utilization",        "cf_fu_utilization",
        "double_precision_fu_utilization", "half_precision_fu_utilization", "ldst_fu_utilization",
        "single_precision_fu_utilization", "special_fu_utilization",        "tex_fu_utilization"};
    std::vector<std::string> names = shares;
    names.insert(names.end(), {"sm_efficiency", "issued_ipc"});
    int sms = 0;
    int bytes = 0; /* so many that an SM holds one block */
    tap_require(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0) == cudaSuccess &&
                cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0) ==
                    cudaSuccess &&
                cudaFuncSetAttribute(chain, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes) ==
                    cudaSuccess);
    cudaTextureObject_t texture = texture_of(zeros);
    Counters counters(names);
    chain<<<sms, 32, bytes>>>(out, texture, 10000);
    auto one = counters.take();
    expect(one, "sm_efficiency", 100, 0.05);
    expect(one, "eligible_warps_per_cycle", one.at("issued_ipc"), 0.1);
    expect(one, "issue_slot_utilization", 25 * one.at("issued_ipc"), 0.02);
    chain<<<sms, 128, bytes>>>(out, texture, 10000);
    auto four = counters.take();
    for (const std::string &name : shares)
        tap_near(four.at(name) / one.at(name), 4, 0.2, "%s is four times as high with four warps",
                 name.c_str());
    counters.close();
}

void stalls()
{
    const std::vector<std::string> names = {"stall_memory_dependency",
                                            "stall_exec_dependency",
                                            "stall_sync",
                                            "stall_memory_throttle",
                                            "stall_pipe_busy",
                                            "stall_inst_fetch",
                                            "stall_constant_memory_dependency",
                                            "stall_texture",
                                            "stall_not_selected",
                                            "stall_sleeping",
                                            "stall_other"};
    Counters counters(names);
    wait_for_sleeper<<<64, 128>>>(200);
    auto values = counters.take();
    double sum = 0;
    for (const std::string &name : names)
        sum += values.at(name);
    tap_near(sum, 100, 1e-9, "the shares of all stalls add up to 100");
    expect(values, "stall_sync", 75, 0.1);
    expect(values, "stall_sleeping", 25, 0.25);
    counters.close();
}

} // namespace

int main()
{
    tap_require_gpu();
    tap_require(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
    char *from = nullptr;
    char *to = nullptr;
    tap_require(cudaMalloc(&from, stream_bytes) == cudaSuccess &&
                cudaMalloc(&to, stream_bytes) == cudaSuccess);
    tap_require(cudaMemset(from, 0, stream_bytes) == cudaSuccess &&
                cudaMemset(to, 0, stream_bytes) == cudaSuccess);
    flops(from, to);
    loads_and_warps(reinterpret_cast<float *>(from), reinterpret_cast<float *>(to));
    dram_and_ipc(reinterpret_cast<float4 *>(from), reinterpret_cast<float4 *>(to));
    tap_require(cudaMemset(from, 0, stream_bytes) == cudaSuccess);
    pairs_of_halves(reinterpret_cast<unsigned *>(to));
    shared_and_atomics(reinterpret_cast<unsigned *>(from), reinterpret_cast<unsigned *>(to));
    caches(from, to);
    requests_and_branches(reinterpret_cast<float *>(from), reinterpret_cast<float *>(to));
    one_warp_an_sm(reinterpret_cast<float *>(from), reinterpret_cast<float *>(to));
    stalls();
    PAPI_shutdown();
    return tap_done();
}
