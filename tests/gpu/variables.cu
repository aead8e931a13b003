// A kernel can reach the variables of another module, however the program came by their addresses.
#include "driver.h"
#include "hidden_pointer.h"
#include "scenario.h"

float *table_address();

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

static float *told_by(void *kernel)
{
    void *place = zeros(), *arguments[] = {&place};
    CUDA(DRIVER(cuLaunchKernel)((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments,
                                nullptr));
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

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv,
                         {{"older_handle", older_handle},
                          {"enumerated_handle", enumerated_handle},
                          {"behind_a_librarys_variable", behind_a_librarys_variable},
                          {"behind_a_modules_variable", behind_a_modules_variable},
                          {"behind_a_symbol", behind_a_symbol},
                          {"managed_outlives_a_context", managed_outlives_a_context}});
}
