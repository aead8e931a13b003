// Memory of a pool or a mapping needs no context, so it can be older than every one that we know.
#include "driver.h"
#include "hidden_pointer.h"
#include "scenario.h"

// Behind a freed neighbour, where a search of the address space does not look.
static float *from_pool()
{
    float *first, *x;
    CUDA(cudaMallocAsync(&first, small * sizeof *x, nullptr));
    CUDA(cudaMallocAsync(&x, small * sizeof *x, nullptr));
    CUDA(cudaFreeAsync(first, nullptr));
    CUDA(cudaDeviceSynchronize());
    return x;
}

constexpr size_t granule = 2 << 20;
constexpr CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};

static CUdeviceptr map_without_access()
{
    CUmemAllocationProp where = {};
    where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    where.location = device;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr base;
    CUDA(DRIVER(cuInit)(0));
    CUDA(DRIVER(cuMemAddressReserve)(&base, granule, 0, 0, 0));
    CUDA(DRIVER(cuMemCreate)(&handle, granule, &where, 0));
    CUDA(DRIVER(cuMemMap)(base, granule, 0, handle, 0));
    return base;
}

static float *give_access(CUdeviceptr base)
{
    CUmemAccessDesc access = {device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUDA(DRIVER(cuMemSetAccess)(base, granule, &access, 1));
    return (float *)base;
}

static float *from_mapping()
{
    return give_access(map_without_access());
}

static void check(const Counters &counters, float *x)
{
    check_hidden_pointer(counters, x);
    Values values = counters.count([&] { launch_add_one(x); });
    tap_equal(value_of(x), 2, "and so does a plain one");
    expect_launches(values, 1, "through a plain pointer");
}

template <float *allocate()> static void reset_then_attach()
{
    zeros();
    float *x = allocate();
    CUDA(cudaDeviceReset());
    check(Counters(set_work()), x);
}

template <float *allocate()> static void attach_then_reset()
{
    zeros();
    float *x = allocate();
    Counters counters(set_work());
    CUDA(cudaDeviceReset());
    check(counters, x);
}

static void mapping_before_any_context()
{
    float *x = from_mapping();
    check(Counters(set_work()), x);
}

static void access_after_the_attach()
{
    CUdeviceptr base = map_without_access();
    Counters counters(set_work());
    check(counters, give_access(base));
}

static void expect_no_checkpoint()
{
    tap_ok(occurrences(messages(), "tracked") && !occurrences(messages(), "checkpoint"),
           "that is an early attach");
}

template <float *allocate()> static void early_attach_then_reset()
{
    setenv("PAPI_CUDAHOOK_VERBOSE", "1", 1);
    Counters counters(set_work());
    zeros();
    float *x = allocate();
    CUDA(cudaDeviceReset());
    check(counters, x);
    expect_no_checkpoint();
}

// Only the first context's number tells this from a process whose contexts have ended.
static void driver_has_only_started()
{
    int devices;
    setenv("PAPI_CUDAHOOK_VERBOSE", "1", 1);
    CUDA(cudaGetDeviceCount(&devices));
    Counters counters(set_work());
    check(counters, from_pool());
    expect_no_checkpoint();
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"pool_reset_attach", reset_then_attach<from_pool>},
                          {"mapping_reset_attach", reset_then_attach<from_mapping>},
                          {"pool_attach_reset", attach_then_reset<from_pool>},
                          {"mapping_attach_reset", attach_then_reset<from_mapping>},
                          {"mapping_before_any_context", mapping_before_any_context},
                          {"access_after_the_attach", access_after_the_attach},
                          {"driver_has_only_started", driver_has_only_started},
                          {"pool_seen", early_attach_then_reset<from_pool>},
                          {"mapping_seen", early_attach_then_reset<from_mapping>}});
}
