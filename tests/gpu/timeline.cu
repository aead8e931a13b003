// The timeline of a PAPI program. Each program runs in a child, and its file is then read back.
#include "recorded.h"
#include "scenario.h"
#include "trace_work.h"

#include <cuda_profiler_api.h>
#include <cupti.h>
#include <nvtx3/nvToolsExtCudaRt.h>

#include <memory>
#include <thread>

template <typename Record> static std::vector<Record> records_of(ch_record_type type)
{
    std::vector<Record> records;
    records.reserve(recorded_count(type));
    for (size_t i = 0; i < recorded_count(type); i++)
        records.push_back(*static_cast<const Record *>(recorded_at(type, i)));
    return records;
}

#define RECORDS(name, NAME) records_of<ch_record_##name>(CH_RECORD_##NAME)

template <typename Record> static std::vector<Record> in_call_order(std::vector<Record> records)
{
    std::stable_sort(records.begin(), records.end(), [](const Record &a, const Record &b) {
        return a.span.correlation < b.span.correlation;
    });
    return records;
}

static ch_record_call call_of(const ch_gpu_span &span)
{
    for (const ch_record_call &call : RECORDS(call, CALL))
        if (call.correlation == span.correlation)
            return call;
    return {};
}

static void expect_text(const std::string &got, const std::string &want, const char *what)
{
    if (!tap_ok(got == want, "%s", what))
        tap_note("got \"%s\", want \"%s\"", got.c_str(), want.c_str());
}

static pid_t record(void (*program)(), int fatal_signal = 0)
{
    int status = 0;
    recorded_folder();
    setenv("PAPI_CUDAHOOK_ATTACH", "init", 1);
    share_tally();
    pid_t child = fork();
    tap_require(child >= 0);
    if (child == 0) {
        alarm(12);
        start_papi();
        program();
        exit(EXIT_SUCCESS);
    }
    tap_require(waitpid(child, &status, 0) == child);
    take_tally();
    tap_equal(status, fatal_signal, "the program ends as it should");
    tap_equal(recorded_load(), 1, "it leaves one file");
    tap_equal(recorded_is_complete(), !fatal_signal, "which says whether it is complete");
    return child;
}

namespace demo
{
template <int Size> __global__ void tiled(float *x)
{
    __shared__ float tile[Size];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    float local[Size]; // indexed as it runs, so it is not in registers
#pragma unroll 1
    for (int i = 0; i < Size; i++)
        local[i] = tile[i % blockDim.x] + x[i];
    x[threadIdx.x] = local[threadIdx.x * threadIdx.x % (Size - 1)];
}
} // namespace demo

static void launch_kernels()
{
    nvtxRangePushA("before cuInit");
    float *x = zeros(2048);
    cudaStream_t stream = new_stream();
    nvtxNameCudaStreamA(stream, "worker");
    nvtxRangePushA("inner");
    CUDA(cudaFuncSetCacheConfig(demo::tiled<64>, cudaFuncCachePreferShared));
    demo::tiled<64><<<dim3(2, 3, 4), dim3(8, 2, 1), 96, stream>>>(x);
    nvtxRangePop();
    std::thread([] { run_for<<<1, 1>>>(20000000); }).join();
    CUDA(cudaDeviceSynchronize());
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    int has_clusters = 0;
    CUDA(cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0));
    cudaLaunchConfig_t config = {4, 32, 0, nullptr, &cluster, has_clusters ? 1U : 0U};
    CUDA(cudaLaunchKernelEx(&config, add_one, x, small));
    CUDA(cudaGraphLaunch(new_graph(x, 240), nullptr));
    run_for<<<1, 1>>>(100000000); // still running at exit
}

static void kernels()
{
    pid_t child = record(launch_kernels);
    std::vector<ch_record_kernel> kernels = in_call_order(RECORDS(kernel, KERNEL));
    tap_equal(recorded_dropped(), 0, "nothing is dropped");
    if (!tap_equal(kernels.size(), 6, "every kernel is there, also one that was running at exit"))
        return;
    const ch_kernel_shape &shape = kernels[0].shape;
    ch_record_call call = call_of(kernels[0].span);
    cudaFuncAttributes attributes;
    CUDA(cudaFuncGetAttributes(&attributes, demo::tiled<64>));
    expect_text(recorded_string(shape.name), "void demo::tiled<64>(float*)", "its name");
    tap_ok(shape.grid[0] == 2 && shape.grid[1] == 3 && shape.grid[2] == 4 && shape.block[0] == 8 &&
               shape.block[1] == 2 && shape.block[2] == 1 && !shape.cluster[0],
           "its geometry");
    tap_ok(shape.static_shared_bytes == 256 && shape.dynamic_shared_bytes == 96 &&
               kernels[0].shared_config_bytes > 0,
           "its shared memory");
    tap_ok(shape.local_bytes >= 256 && shape.local_bytes == attributes.localSizeBytes,
           "its local memory");
    tap_equal(shape.registers, std::max(attributes.numRegs, 16), "its registers");
    tap_equal(kernels[0].cache_config, CH_CACHE_SHARED, "its cache configuration");
    tap_equal(kernels[0].requested_cache_config, CH_CACHE_SHARED, "and the one that it asked for");
    tap_ok(kernels[0].total_local_bytes >= 24 * 16 * shape.local_bytes,
           "local memory for its grid");
    tap_ok(kernels[0].grid_id && kernels[2].grid_id > kernels[0].grid_id, "grid ids rise");
    expect_text(recorded_name(CH_NAME_STREAM, kernels[0].span.stream, 0), "worker", "its stream");
    expect_text(recorded_string(call.name), "cuLaunchKernel", "its call");
    tap_equal(call.thread, child, "its thread");
    expect_text(recorded_scope(call.scope), "before cuInit/inner", "its ranges");
    tap_ok(kernels[0].span.start_ns + 20000 > call.start_ns &&
               kernels[0].span.start_ns < call.end_ns + 5000000,
           "the GPU's times are on the host's clock");

    const ch_gpu_span &timed = kernels[1].span;
    tap_near(timed.end_ns - timed.start_ns, 2e7, 0.01, "a kernel of 20 ms");
    tap_ok(call_of(timed).thread != (uint32_t)child && !call_of(timed).scope, "on its own thread");
    int waits = 0;
    for (const ch_record_call &sync : RECORDS(call, CALL))
        waits += sync.kind == CH_CALL_SYNC && sync.start_ns < timed.end_ns &&
                 sync.end_ns + 20000 > timed.end_ns;
    tap_equal(waits, 1, "the call that waited for it");

    int has_clusters = 0;
    CUDA(cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, 0));
    tap_equal(kernels[2].shape.cluster[0], has_clusters ? 2 : 0, "a cluster");
    expect_text(recorded_string(call_of(kernels[3].span).name), "cuGraphLaunch", "a graph's call");
    tap_ok(kernels[3].span.graph && kernels[3].span.graph_node != kernels[4].span.graph_node,
           "its nodes");
    tap_ok(recorded_range("before cuInit")->flags & CH_RANGE_UNFINISHED, "a range left open");
    std::vector<ch_record_device> devices = RECORDS(device, DEVICE);
    tap_ok(!devices.empty() && devices[0].sm_count && *recorded_string(devices[0].name),
           "the device");
}

static __device__ int variable[8];

static void copy_in_every_form()
{
    static char pageable[1 << 16];
    char *device = nullptr, *pinned = nullptr, *pooled = nullptr;
    cudaArray_t array = nullptr;
    cudaChannelFormatDesc bytes = cudaCreateChannelDesc<char>();
    CUDA(cudaMalloc(&device, 1 << 16));
    CUDA(cudaMallocHost(&pinned, 1 << 12));
    CUDA(cudaMallocArray(&array, &bytes, 64, 8));
    CUDA(cudaMallocAsync(&pooled, 1000, nullptr));
    CUDA(cudaMemcpy(device, pageable, 101, cudaMemcpyDefault));
    CUDA(cudaMemcpyAsync(pinned, device, 102, cudaMemcpyDefault));
    CUDA(cudaMemcpy2D(device, 512, pinned, 256, 100, 7, cudaMemcpyHostToDevice));
    cudaMemcpy3DParms box = {};
    box.srcPtr = make_cudaPitchedPtr(device, 512, 512, 4);
    box.dstPtr = make_cudaPitchedPtr(device + 32768, 512, 512, 4);
    box.extent = make_cudaExtent(10, 3, 2);
    box.kind = cudaMemcpyDeviceToDevice;
    CUDA(cudaMemcpy3D(&box));
    CUDA(cudaMemcpy2DToArray(array, 0, 0, pageable, 64, 50, 8, cudaMemcpyHostToDevice));
    CUDA(cudaMemcpyToSymbol(variable, pageable, 32));
    CUDA(cudaMemcpyPeer(device + 1024, 0, device, 0, 106));
    CUDA(cudaMemset(device, 7, 107));
    CUDA(cudaMemset2DAsync(device, 512, 0, 100, 3));
    CUDA(cudaFreeAsync(pooled, nullptr));
    CUDA(cudaFreeArray(array));
    CUDA(cudaFreeHost(pinned));
    CUDA(cudaDeviceReset());
}

static void copies_and_memory()
{
    record(copy_in_every_form);
    const char *directions[] = {"?", "htod", "dtoh", "dtod", "htoh", "peer"};
    const char *kinds[] = {"?", "pageable", "pinned", "device", "array", "managed", "device", "?"};
    std::string copies, fills, memory;
    for (const ch_record_copy &copy : in_call_order(RECORDS(copy, COPY)))
        copies += std::string(directions[copy.direction]) + " " + kinds[copy.from_kind] + ">" +
                  kinds[copy.to_kind] + " " + std::to_string(copy.bytes) +
                  (call_of(copy.span).kind == CH_CALL_COPY ? ", " : " with no call, ");
    for (const ch_record_fill &fill : in_call_order(RECORDS(fill, FILL)))
        fills += std::to_string(fill.bytes) + " " + recorded_string(call_of(fill.span).name) + ", ";
    for (const ch_record_memory &change : RECORDS(memory, MEMORY))
        memory += (change.flags & CH_ALLOCATION_FREED ? "-" : "+") + std::to_string(change.bytes) +
                  " " + kinds[change.kind] + (change.device == 0 ? ", " : " elsewhere, ");
    expect_text(copies,
                "htod pageable>device 101, dtoh device>pinned 102, htod pinned>device 700, "
                "dtod device>device 60, htod pageable>array 400, htod pageable>device 32, "
                "dtod device>device 106, ",
                "copies");
    std::vector<ch_record_copy> in_order = in_call_order(RECORDS(copy, COPY));
    tap_ok(in_order.size() > 2 && !call_of(in_order[2].span).destination &&
               call_of(in_order[0].span).destination == RECORDS(memory, MEMORY).at(0).address,
           "a plain copy has its destination, and a pitched one none");
    expect_text(fills, "107 cuMemsetD8, 300 cuMemsetD2D8Async, ", "fills");
    expect_text(memory,
                "+65536 device, +4096 pinned, +512 array, +1000 device, -1000 device, -512 array, "
                "-4096 pinned, -65536 device, ",
                "memory use, down to zero at a reset");
}

static void beside_counters()
{
    record([] {
        std::shared_ptr<void> shuts_down_last(nullptr, [](void *) { PAPI_shutdown(); });
        Counters counters({FADDS, INSTRUCTIONS});
        float *x = zeros();
        counters.start();
        launch_add_one(x, 3);
        tap_require(counters.read()[FADDS] == 3 * small);
        launch_add_one(x, 2);
        tap_require(counters.stop()[FADDS] == 5 * small);
    });
    std::string controls, overheads;
    for (const ch_record_control &control : RECORDS(control, CONTROL))
        controls += " srSz"[control.kind];
    for (const ch_record_overhead &span : RECORDS(overhead, OVERHEAD))
        overheads += recorded_string(span.what) + std::string(" ");
    tap_equal(recorded_count(CH_RECORD_KERNEL), 5, "replays and backups are not kernels");
    tap_ok(!recorded_count(CH_RECORD_COPY) && recorded_count(CH_RECORD_FILL) == 1 &&
               recorded_count(CH_RECORD_MEMORY) == 1 && !recorded_dropped(),
           "nor copies, fills or allocations");
    expect_text(overheads, "set up backup replay backup replay ", "they are overhead");
    expect_text(controls.substr(0, 4), "srrS", "start, read and stop are marked");
}

static void gated()
{
    setenv("PAPI_CUDAHOOK_PROFILE_FROM_START", "off", 1);
    record([] {
        float *x = zeros();
        nvtxMarkA("early");
        launch_add_one(x, 1);
        nvtxRangePushA("across");
        for (int i = 0; i < 2; i++) {
            CUDA(cudaProfilerStart());
            launch_add_one(x, 10);
            run_for<<<1, 1>>>(20000000);
            CUDA(cudaProfilerStop());
            launch_add_one(x, 100);
        }
        nvtxRangePop();
    });
    tap_equal(recorded_count(CH_RECORD_KERNEL), 22, "only kernels between Start and Stop");
    tap_ok(recorded_count(CH_RECORD_RANGE) == 1 && recorded_range("across")->end_ns,
           "and ranges that reach into that time");
    tap_ok(recorded_count(CH_RECORD_CONTROL) == 4 && !recorded_dropped(), "the calls are marked");
}

static void killed()
{
    record(
        [] {
            launch_add_one(zeros(), 5);
            for (int i = 0; i < 200; i++)
                run_for<<<1, 1>>>(20000000);
            usleep(2000000);
            raise(SIGKILL);
        },
        SIGKILL);
    tap_ok(recorded_count(CH_RECORD_KERNEL) >= 5 + 50,
           "after SIGKILL with a busy GPU, the first of two seconds is on disk (%zu kernels)",
           recorded_count(CH_RECORD_KERNEL));
}

static void forks_and_waits()
{
    record([] {
        int status = -1, *flag = new_flag();
        wait_for_flag<<<1, 1, 0, new_stream()>>>(flag);
        nvtxRangePushA("around the fork");
        if (fork() == 0) {
            nvtxRangePop();
            exit(EXIT_SUCCESS);
        }
        tap_require(wait(&status) > 0 && status == 0);
        nvtxRangePop();
        raise_flag<<<1, 1, 0, new_stream()>>>(flag);
        CUDA(cudaDeviceSynchronize());
        tap_require(flag[1] == 1);
        flag[0] = 0;
        wait_for_flag<<<1, 1, 0, new_stream()>>>(flag);
    });
    tap_equal(recorded_count(CH_RECORD_RANGE), 1, "a forked child repeats nothing");
    std::vector<ch_record_kernel> kernels = in_call_order(RECORDS(kernel, KERNEL));
    tap_equal(recorded_dropped(), 1, "a kernel that outlasts the process is counted as dropped");
    tap_ok(kernels.size() == 2 && kernels[1].span.start_ns < kernels[0].span.end_ns,
           "kernels are not serialised");
}

static uint64_t count_cycles()
{
    return (uint64_t)(3e9 * seconds()) + 77000000000000;
}

static void own_clock()
{
    record([] {
        for (int i = 0; i < 4; i++) {
            if (i == 1)
                tap_require(cuptiActivityRegisterTimestampCallback(count_cycles) == CUPTI_SUCCESS);
            nvtxRangePushA(std::to_string(i).c_str());
            run_for<<<1, 1>>>(20000000);
            CUDA(cudaDeviceSynchronize());
            nvtxRangePop();
            usleep(150000);
        }
        uint64_t before = count_cycles(), now = 0;
        tap_ok(cuptiGetTimestamp(&now) == CUPTI_SUCCESS && now >= before && now <= count_cycles(),
               "the program keeps its clock");
    });
    std::vector<ch_record_kernel> kernels = in_call_order(RECORDS(kernel, KERNEL));
    tap_equal(kernels.size(), 4, "kernels before and after it gave CUPTI that clock");
    for (size_t i = 0; i < kernels.size(); i++) {
        const ch_gpu_span &span = kernels[i].span;
        const ch_record_range *range = recorded_range(std::to_string(i).c_str());
        tap_near(span.end_ns - span.start_ns, 2e7, 0.01, "a kernel of 20 ms");
        tap_ok(span.start_ns + 100000 > range->start_ns && span.end_ns < range->end_ns + 100000,
               "within its range");
    }
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"kernels", kernels},
                          {"copies", copies_and_memory},
                          {"counters", beside_counters},
                          {"gated", gated},
                          {"clock", own_clock},
                          {"killed", killed},
                          {"fork", forks_and_waits}});
}
