// A kernel can reach the variables of another module, however the program came by their addresses.
#include "driver.h"
#include "hidden_pointer.h"
#include "scenario.h"

float *table_address();

// The compiler names the storage of both, as it does its string literals.
__device__ int &&temporary = 0;

static __global__ void count_in_a_temporary(int *before)
{
    *before = temporary++;
}

static __global__ void count_in_assembly(int *before)
{
    asm volatile("{ .global .u32 calls; atom.global.add.u32 %0, [calls], 1; }" : "=r"(*before));
}

static const char surface_ptx[] = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .global .surfref surface;
.visible .entry tell(.param .u64 place) {
    .reg .u64 to;
    .reg .b32 at, before, after;
    ld.param.u64 to, [place];
    mov.b32 at, 0;
    suld.b.1d.b32.trap {before}, [surface, {at}];
    add.u32 after, before, 1;
    sust.b.1d.b32.trap [surface, {at}], {after};
    st.u32 [to], before;
})";

static std::string ptx_with(const std::string &variables)
{
    return ".version 7.0\n.target sm_70\n.address_size 64\n" + variables + R"(
.visible .entry tell(.param .u64 place) {
    .reg .u64 to, address;
    ld.param.u64 to, [place];
    cvta.global.u64 address, data;
    st.u64 [to], address;
})";
}

static const std::string plain_ptx =
    ptx_with(".visible .global .align 4 .f32 data[500];\n"
             ".visible .global .align 8 .u64 pointer = generic(data);");
static const std::string managed_ptx =
    ptx_with(".visible .global .attribute(.managed) .align 4 .f32 data[500];");

static CUlibrary load(const std::string &ptx)
{
    CUlibrary library;
    CUDA(DRIVER(cuInit)(0));
    CUDA(
        DRIVER(cuLibraryLoadData)(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    return library;
}

static CUkernel kernel_of(CUlibrary library)
{
    CUkernel kernel;
    CUDA(DRIVER(cuLibraryGetKernel)(&kernel, library, "tell"));
    return kernel;
}

static float *pointer_at(const void *place)
{
    float *address;
    CUDA(cudaMemcpy(&address, place, sizeof address, cudaMemcpyDeviceToHost));
    return address;
}

static void launch(void *kernel, void *place, cudaStream_t stream = nullptr)
{
    void *arguments[] = {&place};
    CUDA(DRIVER(cuLaunchKernel)((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments,
                                nullptr));
}

static float *told_by(void *kernel)
{
    void *place = zeros();
    launch(kernel, place);
    return pointer_at(place);
}

static void older_handle()
{
    CUkernel kernel = kernel_of(load(plain_ptx));
    Counters counters(set_work());
    check_hidden_pointer(counters, told_by(kernel));
}

static void enumerated_handle()
{
    Counters counters(set_work());
    CUkernel kernel;
    CUDA(DRIVER(cuLibraryEnumerateKernels)(&kernel, 1, load(plain_ptx)));
    check_hidden_pointer(counters, told_by(kernel));
}

static void behind_a_librarys_variable()
{
    Counters counters(set_work());
    CUdeviceptr pointer;
    zeros();
    CUDA(DRIVER(cuLibraryGetGlobal)(&pointer, nullptr, load(plain_ptx), "pointer"));
    check_hidden_pointer(counters, pointer_at((void *)pointer));
}

static void behind_a_modules_variable()
{
    Counters counters(set_work());
    CUmodule module;
    CUdeviceptr pointer;
    zeros();
    CUDA(DRIVER(cuModuleLoadData)(&module, plain_ptx.c_str()));
    CUDA(DRIVER(cuModuleGetGlobal)(&pointer, nullptr, module, "pointer"));
    check_hidden_pointer(counters, pointer_at((void *)pointer));
}

static void behind_a_symbol()
{
    Counters counters(set_work());
    check_hidden_pointer(counters, table_address());
}

static void managed_outlives_a_context()
{
    Counters counters(set_work());
    CUlibrary library = load(managed_ptx);
    CUdeviceptr data;
    size_t size;
    zeros();
    CUcontext passing = create_context();
    CUDA(DRIVER(cuLibraryGetManaged)(&data, &size, library, "data"));
    CUDA(DRIVER(cuCtxPopCurrent)(&passing));
    counters.count([&] { told_by(kernel_of(library)); });
    CUDA(DRIVER(cuCtxDestroy)(passing));
    check_hidden_pointer(counters, (float *)data);
}

static void managed_of_another_context()
{
    Counters counters(set_work());
    zeros();
    CUcontext other = create_context();
    float *data = told_by(kernel_of(load(managed_ptx)));
    CUDA(DRIVER(cuCtxPopCurrent)(&other));
    check_hidden_pointer(counters, data);
}

// The kernel gives the number of its earlier runs.
template <typename Launch> static void expect_one_run(const Counters &counters, Launch launch)
{
    int *before = (int *)zeros(), runs;
    tap_equal(counters.count([&] { launch(before); })[MEASURED], 1, "the launch is counted");
    launch(before);
    CUDA(cudaMemcpy(&runs, before, sizeof runs, cudaMemcpyDefault));
    tap_equal(runs, 1, "and has had its effect once");
}

template <void kernel(int *)> static void named_by_the_compiler()
{
    expect_one_run(Counters(set_work()), [](int *before) { kernel<<<1, 1>>>(before); });
}

static void surface_reference()
{
    Counters counters(set_work());
    CUmodule module;
    CUfunction kernel;
    CUsurfref surface;
    CUarray array;
    CUDA_ARRAY3D_DESCRIPTOR shape = {
        1, 0, 0, CU_AD_FORMAT_UNSIGNED_INT32, 1, CUDA_ARRAY3D_SURFACE_LDST};
    auto zero = (CUdeviceptr)zeros();
    CUDA(DRIVER(cuArray3DCreate)(&array, &shape));
    CUDA(DRIVER(cuMemcpyDtoA)(array, 0, zero, sizeof(int)));
    CUDA(DRIVER(cuModuleLoadData)(&module, surface_ptx));
    CUDA(DRIVER(cuModuleGetFunction)(&kernel, module, "tell"));
    // By name, as the header deprecates them.
    CUDA(driver_function<CUresult(CUsurfref *, CUmodule, const char *)>("cuModuleGetSurfRef")(
        &surface, module, "surface"));
    CUDA(driver_function<CUresult(CUsurfref, CUarray, unsigned)>("cuSurfRefSetArray")(surface,
                                                                                      array, 0));
    expect_one_run(counters, [&](int *before) { launch(kernel, before); });
}

static void first_launch_in_a_capture()
{
    Counters counters(set_work());
    float *place = zeros();
    cudaStream_t captured, beside;
    cudaGraph_t graph;
    CUkernel inside = kernel_of(load(managed_ptx)), outside = kernel_of(load(plain_ptx));
    CUDA(cudaStreamCreate(&captured));
    CUDA(cudaStreamCreateWithFlags(&beside, cudaStreamNonBlocking));
    CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    launch(inside, place, captured);
    launch(outside, place, beside);
    tap_equal(cudaStreamEndCapture(captured, &graph), cudaSuccess, "the capture goes on");
    CUDA(cudaDeviceSynchronize());
    check_hidden_pointer(counters, pointer_at(place));
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"older_handle", older_handle},
                          {"enumerated_handle", enumerated_handle},
                          {"behind_a_librarys_variable", behind_a_librarys_variable},
                          {"behind_a_modules_variable", behind_a_modules_variable},
                          {"behind_a_symbol", behind_a_symbol},
                          {"managed_outlives_a_context", managed_outlives_a_context},
                          {"managed_of_another_context", managed_of_another_context},
                          {"temporary", named_by_the_compiler<count_in_a_temporary>},
                          {"assembly", named_by_the_compiler<count_in_assembly>},
                          {"surface_reference", surface_reference},
                          {"first_launch_in_a_capture", first_launch_in_a_capture}});
}
