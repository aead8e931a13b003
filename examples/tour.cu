// An ordinary CUDA program with a few unlike kernels, to try the command on:
//   cudahook run --group roofline,occupancy -- ./tour
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int side = 4096, count = side * side, tile = 32, matrix_side = 1024;

static void check(cudaError_t error)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "tour: %s\n", cudaGetErrorString(error));
    exit(EXIT_FAILURE);
}

struct Range {
    explicit Range(const char *name)
    {
        nvtxRangePushA(name);
    }
    ~Range()
    {
        nvtxRangePop();
    }
};

// Bound by memory.
__global__ void saxpy(float a, const float *x, float *y)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] += a * x[i];
}

__global__ void stencil(const float *in, float *out)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int i = y * side + x;
    if (x > 0 && y > 0 && x < side - 1 && y < side - 1)
        out[i] = 0.2F * (in[i] + in[i - 1] + in[i + 1] + in[i - side] + in[i + side]);
}

// Bound by shared memory.
__global__ void tiled_product(const float *a, const float *b, float *product)
{
    __shared__ float left[tile][tile], right[tile][tile];
    unsigned column = blockIdx.x * tile + threadIdx.x, row = blockIdx.y * tile + threadIdx.y;
    float sum = 0;
    for (int start = 0; start < matrix_side; start += tile) {
        left[threadIdx.y][threadIdx.x] = a[row * matrix_side + start + threadIdx.x];
        right[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * matrix_side + column];
        __syncthreads();
        for (int k = 0; k < tile; k++)
            sum += left[threadIdx.y][k] * right[k][threadIdx.x];
        __syncthreads();
    }
    product[row * matrix_side + column] = sum;
}

// Bound by arithmetic.
template <typename Real> __global__ void polynomial(const float *x, float *y)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    Real at = x[i] / 4, sum = 1;
#pragma unroll 64
    for (int degree = 0; degree < 512; degree++)
        sum = sum * at + 1;
    y[i] = (float)sum;
}

// Its shared memory limits its occupancy, and its grid is too small for a large GPU.
__global__ void histogram(const float *x, unsigned *totals)
{
    constexpr int bins = 10240;
    __shared__ unsigned counts[bins];
    for (unsigned bin = threadIdx.x; bin < bins; bin += blockDim.x)
        counts[bin] = 0;
    __syncthreads();
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count / 16;
         i += gridDim.x * blockDim.x)
        atomicAdd(&counts[(unsigned)(x[i] * 1000) % bins], 1);
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < bins; bin += blockDim.x)
        atomicAdd(&totals[bin], counts[bin]);
}

static void step(float *x, float *y, float *scratch)
{
    Range whole("step");
    {
        Range range("smooth");
        saxpy<<<count / 256, 256>>>(0.5F, x, y);
        stencil<<<dim3(side / 32, side / 8), dim3(32, 8)>>>(y, scratch);
    }
    Range range("solve");
    tiled_product<<<dim3(matrix_side / tile, matrix_side / tile), dim3(tile, tile)>>>(x, scratch,
                                                                                      y);
    polynomial<float><<<count / 256, 256>>>(x, scratch);
    polynomial<double><<<count / 256, 256>>>(scratch, y);
}

int main()
{
    constexpr size_t bytes = count * sizeof(float);
    std::vector<float> input(count);
    for (int i = 0; i < count; i++)
        input[i] = (float)(i % 1000) / 1000;
    float *x, *y, *scratch, *result;
    for (float **array : {&x, &y, &scratch})
        check(cudaMalloc(array, bytes));
    check(cudaMallocHost(&result, bytes));
    {
        Range range("load");
        check(cudaMemcpy(x, input.data(), bytes, cudaMemcpyHostToDevice));
        check(cudaMemcpy(y, x, bytes, cudaMemcpyDeviceToDevice));
        check(cudaMemset(scratch, 0, bytes));
    }
    for (int i = 0; i < 4; i++)
        step(x, y, scratch);
    Range range("collect");
    histogram<<<32, 256>>>(y, reinterpret_cast<unsigned *>(scratch));
    check(cudaGetLastError());
    check(cudaMemcpy(result, y, bytes, cudaMemcpyDeviceToHost));
    printf("y[500] = %g\n", result[500]);
    return EXIT_SUCCESS;
}
