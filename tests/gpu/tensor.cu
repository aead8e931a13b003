// Each tensor event is 2MNK for a cuBLAS product of its type, and 0 for the other types.
#include "counters.h"

#include <cublasLt.h>

struct Type {
    const char *event;
    cudaDataType_t input, output, scalar;
    cublasComputeType_t compute;
};

static const Type types[] = {
    {"flop_count_tensor_fp64", CUDA_R_64F, CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F},
    {"flop_count_tensor_tf32", CUDA_R_32F, CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32},
    {"flop_count_tensor_bf16", CUDA_R_16BF, CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    {"flop_count_tensor_fp16", CUDA_R_16F, CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    {"flop_count_tensor_fp8", CUDA_R_8F_E4M3, CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F},
    {"op_count_tensor_int8", CUDA_R_8I, CUDA_R_32I, CUDA_R_32I, CUBLAS_COMPUTE_32I},
};

constexpr int depth = 1024, largest_side = 4096;
constexpr size_t workspace_bytes = 32 << 20;
static cublasLtHandle_t handle;
static void *a, *b, *c, *workspace;

// The first matrix is transposed, which the narrow types need.
static void multiply(const Type &type, int side)
{
    const double one_double = 1, zero = 0;
    const float one_float = 1;
    const int one_int = 1;
    const void *one = &one_int;
    if (type.scalar != CUDA_R_32I)
        one = type.scalar == CUDA_R_64F ? (const void *)&one_double : &one_float;
    const cublasOperation_t transposed = CUBLAS_OP_T;
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t in, out;
    CUDA(cublasLtMatmulDescCreate(&product, type.compute, type.scalar));
    CUDA(cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                        sizeof transposed));
    CUDA(cublasLtMatrixLayoutCreate(&in, type.input, depth, side, depth));
    CUDA(cublasLtMatrixLayoutCreate(&out, type.output, side, side, side));
    cublasStatus_t status = cublasLtMatmul(handle, product, one, a, in, b, in, &zero, c, out, c,
                                           out, nullptr, workspace, workspace_bytes, nullptr);
    if (status != CUBLAS_STATUS_SUCCESS)
        tap_ok(false, "%s: cuBLAS makes the product (%s)", type.event,
               cublasLtGetStatusName(status));
    CUDA(cublasLtMatrixLayoutDestroy(in));
    CUDA(cublasLtMatrixLayoutDestroy(out));
    CUDA(cublasLtMatmulDescDestroy(product));
}

// cuBLAS pads a product to whole tiles, and their size depends on the product's. So sizes are tried
// until one needs no padding.
#define BUSY "sm__pipe_tensor_cycles_active.sum"
#define HFMA2 "sm__inst_executed_pipe_tensor_op_hmma_type_hfma2.sum"

static void check(const Counters &counters, const Type &type)
{
    Values values;
    long long want = 0;
    for (int side : {largest_side, 3072, 2048, 1536, 1024, 512}) {
        values = counters.during([&] { multiply(type, side); });
        want = 2LL * side * side * depth;
        if (values[type.event] <= want)
            break;
        tap_note("%s: %lld for a side of %d, which is padded from %lld", type.event,
                 values[type.event], side, want);
    }
    tap_equal(values[type.event], want, "%s is 2MNK", type.event);
    long long others = 0;
    for (const Type &other : types)
        others += &other == &type ? 0 : values[other.event];
    tap_ok(values[BUSY] > 2 * values[HFMA2], "and the probe for tensor work sees it");
    tap_equal(others, 0, "and the other types are 0");
    tap_equal(values["flop_count_tensor"], type.input == CUDA_R_8I ? 0 : want,
              "and flop_count_tensor has it if it is floating");
    tap_equal(values[UNMEASURED], 0, "and no launch is unmeasured");
}

int main()
{
    tap_require_gpu();
    Names names = {"flop_count_tensor", BUSY, HFMA2};
    for (const Type &type : types)
        names.emplace_back(type.event);
    Counters counters(names);
    for (void **input : {&a, &b}) {
        CUDA(cudaMalloc(input, sizeof(double) * largest_side * depth));
        CUDA(cudaMemset(*input, 0, sizeof(double) * largest_side * depth));
    }
    CUDA(cudaMalloc(&c, sizeof(double) * largest_side * largest_side));
    CUDA(cudaMalloc(&workspace, workspace_bytes));
    CUDA(cublasLtCreate(&handle));
    counters.start();
    for (const Type &type : types)
        check(counters, type);
    counters.stop();
    return tap_done();
}
