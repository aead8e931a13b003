// Every call that launches a kernel, from the static runtime and straight from the driver.
#include "add_one.h"
#include "driver.h"
#include "scenario.h"

#include <cooperative_groups.h>

static __global__ void add_after_grid_sync(float *x)
{
    cooperative_groups::this_grid().sync();
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < small)
        x[i] += 1;
}

static __global__ void add_in_cluster(float *x)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    cudaGridDependencySynchronize();
    if (i < small && cooperative_groups::this_cluster().num_blocks() == 2)
        x[i] += 1;
}

static __global__ void add_with_shared_memory(float *x)
{
    extern __shared__ float staged[];
    staged[20000 + threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = *(volatile float *)&staged[20000 + threadIdx.x] + 1;
}

static const char *const ptx = R"(.version 7.0
.target sm_70
.address_size 64
.visible .entry add_one_ptx(.param .u32 unused, .param .u64 x) {
    .reg .u32 t; .reg .u64 a, o; .reg .f32 v;
    ld.param.u64 a, [x]; mov.u32 t, %tid.x; mul.wide.u32 o, t, 4; add.u64 a, a, o;
    ld.global.f32 v, [a]; add.f32 v, v, 0f3F800000; st.global.f32 [a], v; ret;
})";

static void launch_in_cluster(float *x)
{
    cudaLaunchAttribute attributes[2] = {};
    attributes[0].id = cudaLaunchAttributeClusterDimension;
    attributes[0].val.clusterDim = {2, 1, 1};
    attributes[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[1].val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {2, 256, 0, cudaStreamPerThread, attributes, 2};
    CUDA(cudaLaunchKernelEx(&config, add_in_cluster, x));
}

static void launch_from_runtime(float *x)
{
    void *arguments[] = {&x};
    launch_add_one(x);
    CUDA(cudaLaunchCooperativeKernel((void *)add_after_grid_sync, 2, 256, arguments));
    launch_in_cluster(x);
    CUDA(cudaFuncSetAttribute(add_with_shared_memory, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              100000));
    add_with_shared_memory<<<1, small, 100000>>>(x);
    // The launch above could no longer be replayed after this.
    CUDA(cudaFuncSetAttribute(add_with_shared_memory, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              1000));
}

static void launch_from_driver(CUfunction function, float *x)
{
    struct {
        unsigned unused;
        float *x;
    } buffer = {0, x};
    size_t size = sizeof buffer;
    void *arguments[] = {&buffer.unused, &buffer.x};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    CUlaunchConfig config = {1, 1, 1, small, 1, 1, 0, nullptr, nullptr, 0};
    for (const char *suffix : {"", "_ptsz"}) {
        auto launch = driver_function<decltype(cuLaunchKernel)>("cuLaunchKernel", suffix);
        CUDA(launch(function, 1, 1, 1, small, 1, 1, 0, nullptr, arguments, nullptr));
        CUDA(launch(function, 1, 1, 1, small, 1, 1, 0, nullptr, nullptr, extra));
        CUDA(driver_function<decltype(cuLaunchKernelEx)>("cuLaunchKernelEx", suffix)(
            &config, function, arguments, nullptr));
        CUDA(driver_function<decltype(cuLaunchCooperativeKernel)>(
            "cuLaunchCooperativeKernel", suffix)(function, 1, 1, 1, small, 1, 1, 0, nullptr,
                                                 arguments));
        tap_require(launch(function, 1, 1, 1, 4096, 1, 1, 0, nullptr, arguments, nullptr) !=
                    CUDA_SUCCESS);
    }
    buffer.x = nullptr; // the recording must have its own copy
}

static void runtime()
{
    for (const Names &metrics : {set_work(), Names{FADDS}, Names{FADDS, DURATION}}) {
        Counters counters(metrics);
        float *x = zeros();
        expect_launches(counters.count([&] { launch_from_runtime(x); }), 4,
                        "plain, cooperative, cluster, large shared memory");
        tap_equal(value_of(x), 4, "each ran once");
    }
}

static void driver()
{
    Counters replayed(set_work()), live({FADDS});
    CUcontext context;
    CUmodule module;
    CUfunction function;
    CUdeviceptr x;
    CUDA(DRIVER(cuInit)(0));
    CUDA(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0));
    CUDA(DRIVER(cuCtxSetCurrent)(context));
    CUDA(DRIVER(cuModuleLoadData)(&module, ptx));
    CUDA(DRIVER(cuModuleGetFunction)(&function, module, "add_one_ptx"));
    CUDA(DRIVER(cuMemAlloc)(&x, small * sizeof(float)));
    CUDA(DRIVER(cuMemsetD32)(x, 0, small));
    expect_launches(live.count([&] { launch_from_driver(function, (float *)x); }), 8,
                    "the driver's calls, live");
    expect_launches(replayed.count([&] {
        launch_from_driver(function, (float *)x);
        CUDA(DRIVER(cuModuleUnload)(module));
    }),
                    8, "the driver's calls, replayed before their module is unloaded");
    tap_equal(value_of((float *)x), 16, "each ran once");
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv, {{"runtime", runtime}, {"driver", driver}});
}
