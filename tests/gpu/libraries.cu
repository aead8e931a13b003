// cuBLAS, cuFFT and Thrust give the same bits with and without counting. Each works in place, so a
// replay that is not undone would show.
#include "scenario.h"

#include <cublas_v2.h>
#include <cufft.h>
#include <thrust/device_vector.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <cmath>

constexpr int side = 512;
using Floats = std::vector<float>;

static Floats input()
{
    Floats host(2 * side * side);
    for (size_t i = 0; i < host.size(); i++)
        host[i] = sinf((float)i);
    return host;
}

template <typename Work> static Floats on_device(Work work)
{
    Floats host = input();
    float *x;
    CUDA(cudaMalloc(&x, host.size() * sizeof *x));
    CUDA(cudaMemcpy(x, host.data(), host.size() * sizeof *x, cudaMemcpyDefault));
    work(x, host.size());
    CUDA(cudaMemcpy(host.data(), x, host.size() * sizeof *x, cudaMemcpyDefault));
    CUDA(cudaFree(x));
    return host;
}

static void blas(float *x, size_t count)
{
    cublasHandle_t handle;
    float one = 1, norm = 0;
    CUDA(cublasCreate(&handle));
    for (cublasMath_t math : {CUBLAS_DEFAULT_MATH, CUBLAS_TF32_TENSOR_OP_MATH}) {
        CUDA(cublasSetMathMode(handle, math));
        CUDA(cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, side, side, side, &one, x, side, x, side,
                         &one, x + count / 2, side));
    }
    CUDA(cublasSnrm2(handle, (int)count, x, 1, &norm));
    CUDA(cublasSscal(handle, (int)count, &norm, x, 1));
    CUDA(cublasDestroy(handle));
}

// In a capture, cuBLAS allocates its workspace in the graph.
static void captured_blas(float *x, size_t count)
{
    cublasHandle_t handle;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cublasCreate(&handle));
    CUDA(cublasSetStream(handle, stream));
    CUDA(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CUDA(cublasSdot(handle, (int)count - 1, x + 1, 1, x + 1, 1, x));
    CUDA(cublasSscal(handle, (int)count - 1, x, x + 1, 1));
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&exec, graph));
    CUDA(cudaGraphLaunch(exec, stream));
    CUDA(cudaStreamSynchronize(stream));
    CUDA(cublasDestroy(handle));
}

static void fft(float *x, size_t)
{
    cufftHandle plan;
    CUDA(cufftPlan2d(&plan, side, side, CUFFT_C2C));
    CUDA(cufftExecC2C(plan, (cufftComplex *)x, (cufftComplex *)x, CUFFT_FORWARD));
    CUDA(cufftDestroy(plan));
}

static void sort_and_scan(float *x, size_t count)
{
    thrust::device_ptr<int> bits((int *)x);
    thrust::sort(bits, bits + count);
    thrust::inclusive_scan(bits, bits + count, bits, thrust::bit_xor<int>());
}

static void compare(const Counters &counters, const char *name, void (*work)(float *, size_t))
{
    Floats counted;
    Values values = counters.count([&] { counted = on_device(work); });
    Floats plain = on_device(work);
    tap_ok(plain != input() && !memcmp(counted.data(), plain.data(), plain.size() * sizeof(float)),
           "%s: the same bits", name);
    tap_ok(values[MEASURED] > 0 && values[INSTRUCTIONS] > 0 && !values[UNMEASURED],
           "%s: all %lld launches are measured", name, values[MEASURED]);
}

static void compare_all()
{
    Counters counters(set_work());
    compare(counters, "cuBLAS", blas);
    compare(counters, "cuFFT", fft);
    compare(counters, "Thrust", sort_and_scan);
}

static void early()
{
    setenv("PAPI_CUDAHOOK_VERBOSE", "1", 1);
    compare_all();
    compare(Counters(set_work()), "cuBLAS in a graph", captured_blas);
    tap_equal(occurrences(messages(), "checkpoint"), 0, "the tracked engine is complete for them");
}

static void late()
{
    CUDA(cudaFree(nullptr));
    compare_all();
}

int main(int argc, char **argv)
{
    return run_scenarios(argc, argv, {{"early", early}, {"late", late}});
}
