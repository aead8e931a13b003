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
    PAPI_shutdown();
    return tap_done();
}
