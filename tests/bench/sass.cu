/* Kernels of over 100 million warp instructions each, for the cost of instruction traces. */
#include <cstdio>

enum { THREADS = 256, SIDE = 1536, TILE = 16, ITEMS = 3 << 27 };

extern "C" __global__ void saxpy(const float *x, float *y)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (; i < ITEMS; i += gridDim.x * blockDim.x)
        y[i] += 2 * x[i];
}

extern "C" __global__ void matmul(const float *in, float *out)
{
    __shared__ float a[TILE][TILE], b[TILE][TILE];
    unsigned x = threadIdx.x, y = threadIdx.y;
    unsigned row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (unsigned step = 0; step < SIDE / 3; step += TILE) {
        a[y][x] = in[row * SIDE + step + x];
        b[y][x] = in[(SIDE + step + y) * SIDE + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++)
            sum += a[y][k] * b[k][x];
        __syncthreads();
    }
    out[row * SIDE + column] = sum;
}

extern "C" __global__ void arithmetic(const float *in, float *out)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = in[i];
#pragma unroll 16
    for (int step = 0; step < 2048; step++)
        value = value * value + 0.25F;
    out[i] = value;
}

int main()
{
    float *in = nullptr, *out = nullptr;
    cudaMalloc(&in, ITEMS * sizeof *in);
    cudaMalloc(&out, ITEMS * sizeof *out);
    cudaMemset(in, 0, ITEMS * sizeof *in);
    cudaMemset(out, 0, ITEMS * sizeof *out);
    saxpy<<<8192, THREADS>>>(in, out);
    matmul<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, TILE)>>>(in, out);
    arithmetic<<<6144, THREADS>>>(in, out);
    cudaError_t error = cudaDeviceSynchronize();
    if (error != cudaSuccess)
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return error != cudaSuccess;
}
