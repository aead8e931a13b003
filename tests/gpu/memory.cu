// x += 1 on each kind of memory gives the unprofiled result, whichever engine backs it up.
#include "add_one.h"
#include "driver.h"
#include "scenario.h"

static __device__ float variable[small];
static __constant__ float *constant_pointer;

static __global__ void add_to_variable()
{
    variable[threadIdx.x] += 1;
}

static __global__ void add_through_constant()
{
    constant_pointer[threadIdx.x] += 1;
}

static __global__ void add_through(float *const *pointer)
{
    (*pointer)[threadIdx.x] += 1;
}

static __global__ void add_at(float *x, long long offset)
{
    x[offset + threadIdx.x] += 1;
}

static __global__ void add_to_surface(cudaSurfaceObject_t surface)
{
    int x = (int)(threadIdx.x % 50 * sizeof(float)), y = (int)threadIdx.x / 50;
    surf2Dwrite(surf2Dread<float>(surface, x, y) + 1, surface, x, y);
}

// In files of their own, because a module that has either changes how all its kernels are replayed.
float *managed_variable_address();
void launch_add_to_managed_variable();
void launch_allocate_on_heap(float **pointer);
void launch_copy_from_heap(float *const *pointer, float *to);

static float **stored(float *x)
{
    auto *pointer = (float **)zeros(2);
    CUDA(cudaMemcpy(pointer, &x, sizeof x, cudaMemcpyDefault));
    return pointer;
}

// Two mappings, a hole and one more; the middle one is unmapped and mapped again.
static float *virtual_memory(size_t *granule)
{
    CUmemAllocationProp where = {};
    where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr base;
    CUDA(DRIVER(cuMemGetAllocationGranularity)(granule, &where, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CUDA(DRIVER(cuMemAddressReserve)(&base, 8 * *granule, 0, 0, 0));
    for (int slot : {0, 1, 3, -1, 5}) {
        CUmemGenericAllocationHandle handle;
        CUdeviceptr at = base + abs(slot) * *granule;
        if (slot < 0)
            CUDA(DRIVER(cuMemUnmap)(at, *granule));
        CUDA(DRIVER(cuMemCreate)(&handle, *granule, &where, 0));
        CUDA(DRIVER(cuMemMap)(at, *granule, 0, handle, 0));
        CUDA(DRIVER(cuMemRelease)(handle));
        if (slot == 5)
            break; // mapped, but not accessible
        CUDA(DRIVER(cuMemSetAccess)(at, *granule, &access, 1));
        CUDA(cudaMemset((void *)at, 0, *granule));
        CUDA(cudaDeviceSynchronize());
    }
    return (float *)base;
}

struct Memories {
    std::map<std::string, float *> plain;
    float *mapped, *variable, *behind_constant, *behind_pointer, *pinned_behind_pointer;
    float **pointer, **pointer_to_pinned;
    size_t granule;
    cudaArray_t array;
    cudaSurfaceObject_t surface;
};

static void allocate_plain(std::map<std::string, float *> &plain)
{
    constexpr size_t size = small * sizeof(float);
    size_t pitch;
    cudaPitchedPtr box;
    plain["plain"] = zeros();
    CUDA(cudaMallocPitch(&plain["pitched"], &pitch, size, 3));
    plain["pitched"] += 2 * pitch / sizeof(float);
    CUDA(cudaMalloc3D(&box, make_cudaExtent(size, 2, 2)));
    plain["3D"] = (float *)box.ptr + 3 * box.pitch / sizeof(float);
    CUDA(cudaMallocAsync(&plain["pool"], size, nullptr));
    CUDA(cudaMallocManaged(&plain["managed"], size));
    CUDA(cudaMallocHost(&plain["pinned"], size));
    CUDA(cudaHostAlloc(&plain["mapped"], size, cudaHostAllocMapped | cudaHostAllocWriteCombined));
    plain["registered"] = (float *)aligned_alloc(4096, 4096) + 1;
    CUDA(cudaHostRegister(plain["registered"], size, cudaHostRegisterMapped));
    for (auto &[name, x] : plain)
        CUDA(cudaMemset(x, 0, size));
}

static Memories allocate()
{
    Memories m;
    allocate_plain(m.plain);
    m.mapped = virtual_memory(&m.granule);
    m.behind_constant = zeros();
    CUDA(cudaMemcpyToSymbol(constant_pointer, &m.behind_constant, sizeof(float *)));
    m.pointer = stored(m.behind_pointer = zeros());
    CUDA(cudaMallocHost(&m.pinned_behind_pointer, small * sizeof(float)));
    memset(m.pinned_behind_pointer, 0, small * sizeof(float));
    m.pointer_to_pinned = stored(m.pinned_behind_pointer);
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    CUDA(cudaMallocArray(&m.array, &format, 50, 10, cudaArraySurfaceLoadStore));
    CUDA(cudaMemcpy2DToArray(m.array, 0, 0, zeros(), 200, 200, 10, cudaMemcpyDefault));
    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = m.array;
    CUDA(cudaCreateSurfaceObject(&m.surface, &resource));
    return m;
}

template <typename Launch, typename Result>
static void check_kind(const Counters &counters, const std::string &kind, Launch launch,
                       Result result)
{
    expect_launches(counters.during([&] {
        launch();
        launch();
    }),
                    2, kind);
    tap_equal(value_of(result()), 2, "%s: x is 2", kind.c_str());
}

static void check_indirect_kinds(const Counters &counters, Memories m)
{
    long long far = (long long)(3 * m.granule / sizeof(float)), across = far / 3 - small / 2;
    check_kind(
        counters, "virtual memory, past a hole", [&] { add_at<<<1, small>>>(m.mapped, far); },
        [&] { return m.mapped + far; });
    check_kind(
        counters, "virtual memory, across mappings",
        [&] { add_at<<<1, small>>>(m.mapped, across); }, [&] { return m.mapped + across; });
    check_kind(
        counters, "a variable", [&] { add_to_variable<<<1, small>>>(); },
        [&] {
            CUDA(cudaGetSymbolAddress((void **)&m.variable, variable));
            return m.variable;
        });
    check_kind(counters, "a managed variable", launch_add_to_managed_variable,
               managed_variable_address);
    check_kind(
        counters, "behind a constant", [&] { add_through_constant<<<1, small>>>(); },
        [&] { return m.behind_constant; });
    check_kind(
        counters, "behind a pointer", [&] { add_through<<<1, small>>>(m.pointer); },
        [&] { return m.behind_pointer; });
    check_kind(
        counters, "pinned, behind a pointer",
        [&] { add_through<<<1, small>>>(m.pointer_to_pinned); },
        [&] { return m.pinned_behind_pointer; });
    check_kind(
        counters, "a surface", [&] { add_to_surface<<<1, small>>>(m.surface); },
        [&] {
            float *x = zeros();
            CUDA(cudaMemcpy2DFromArray(x, 200, m.array, 0, 0, 200, 10, cudaMemcpyDefault));
            return x;
        });
}

static void check_kinds(const Counters &counters, const Memories &m)
{
    counters.start();
    for (const auto &kind : m.plain)
        check_kind(
            counters, kind.first, [&] { launch_add_one(kind.second); },
            [&] { return kind.second; });
    check_indirect_kinds(counters, m);
    counters.stop();
}

static void check_heap(const Counters &counters)
{
    float **pointer = stored(nullptr), *copy = zeros();
    launch_allocate_on_heap(pointer);
    counters.start();
    check_kind(
        counters, "the device heap", [&] { add_through<<<1, small>>>(pointer); },
        [&] {
            launch_copy_from_heap(pointer, copy);
            return copy;
        });
    counters.stop();
}

static void attach_first()
{
    setenv("PAPI_CUDAHOOK_ATTACH", "init", 1);
    setenv("PAPI_CUDAHOOK_VERBOSE", "1", 1);

    start_papi();
    Memories memories = allocate();
    Counters counters(set_work());
    check_kinds(counters, memories);
    tap_equal(occurrences(messages(), "checkpoint"), 0, "the tracked engine did all that");
    check_heap(counters);
}

static void allocate_first()
{
    Memories memories = allocate();
    Counters counters(set_work());
    // Beside managed memory, each launch has a window to itself, with pinned memory rolled back.
    Values values = counters.count([&] { add_through<<<1, small>>>(memories.pointer_to_pinned); });
    expect_launches(values, 1, "through a pointer to the host that no search has found");
    tap_equal(value_of(memories.pinned_behind_pointer), 1, "and it runs once");
    std::fill_n(memories.pinned_behind_pointer, small, 0);
    check_kinds(counters, memories);
    check_heap(counters);
}

// The old memory is in no argument, so only a search of the address space can find it.
static void attach_too_late()
{
    setenv("PAPI_CUDAHOOK_ATTACH", "init", 1);
    float *old = nullptr;
    CUDA(cudaMalloc(&old, small * sizeof *old));
    Counters counters(set_work());
    CUDA(cudaMemset(old, 0, small * sizeof *old));
    float **pointer = stored(old);
    counters.start();
    check_kind(
        counters, "memory from before PAPI_CUDAHOOK_ATTACH=init",
        [&] { add_through<<<1, small>>>(pointer); }, [&] { return old; });
    counters.stop();
}

// This program has a managed variable, which could hold a pointer to the shared memory.
static void beside_shared_memory()
{
    setenv("PAPI_CUDAHOOK_SHARED", "plain", 1);
    setenv("PAPI_CUDAHOOK_ALONE", "1", 1);
    Counters counters(set_work());
    counters.start();
    float *exported = shared_zeros(), *own = zeros();
    float **pointer = stored(exported);
    Values values = counters.during([&] {
        launch_add_one(own);
        launch_add_one(exported);
        add_through<<<1, small>>>(pointer);
        launch_add_one(own);
    });
    tap_ok(values[MEASURED] == 2 && values[UNMEASURED] == 2 && values[FADDS] == 2 * small,
           "launches that reach exported memory are unmeasured");
    tap_ok(value_of(exported) == 2 && value_of(own) == 2, "and run once");
    tap_equal(occurrences(messages(), "shared with another process"), 1,
              "the cause is printed once");
    counters.stop();
}

static size_t free_memory()
{
    size_t available, total;
    CUDA(cudaMemGetInfo(&available, &total));
    return available;
}

static void full_card(const Counters &counters)
{
    constexpr int count = 1 << 18;
    char *ballast, *rest;
    size_t ballast_size = free_memory() / 10 * 9;
    CUDA(cudaMalloc(&ballast, ballast_size));
    CUDA(cudaMemset(ballast, 0, ballast_size));
    float *x = zeros(count), *large = zeros((size_t)1 << 29);
    Values values = counters.during([&] { launch_add_one(x, 2, count); });
    tap_ok(values[FADDS] == 2LL * count && value_of(x, count) == 2,
           "with 90%% of the card allocated, 1 MB is counted");
    expect_launches(counters.during([&] { launch_add_one((float *)ballast); }), 1,
                    "and so is a launch on the 90%, while that is zeros");
    CUDA(cudaMemset(ballast, 1, ballast_size));
    values = counters.during([&] { launch_add_one((float *)ballast); });
    tap_ok(values[UNMEASURED] == 1 && occurrences(messages(), "PAPI_CUDAHOOK_HOST_LIMIT_MB"),
           "a launch that reaches the 90%% is unmeasured, with the cause");
    size_t available = free_memory();
    expect_launches(counters.during([&] { launch_add_one(large); }), 1, "2 GiB are backed up");
    tap_equal(cudaMalloc(&rest, available - (64 << 20)), cudaSuccess,
              "and the program can still allocate all that was free");
    CUDA(cudaFree(rest));
    CUDA(cudaMalloc(&rest, available - (512 << 20)));
    expect_launches(counters.during([&] { launch_add_one(x); }), 1,
                    "with the card full, the backup goes to the host");
    tap_equal(value_of(x), 3, "and is put back from there");
}

static void tracked_limits()
{
    setenv("PAPI_CUDAHOOK_HOST_LIMIT_MB", "1024", 1);
    Counters counters(set_work());
    counters.start();
    full_card(counters);
    counters.stop();
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"attach_first", attach_first},
                          {"allocate_first", allocate_first},
                          {"attach_too_late", attach_too_late},
                          {"beside_shared_memory", beside_shared_memory},
                          {"tracked_limits", tracked_limits}});
}
