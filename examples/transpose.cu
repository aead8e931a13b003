// The program of docs/tutorial.md. -DSTEP=1 is the slow kernel, and 2 and 3 are its fixes.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#ifndef STEP
#define STEP 1
#endif

constexpr unsigned side = 8192, tile = 32, rows = 8;

static void check(cudaError_t error)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "transpose: %s\n", cudaGetErrorString(error));
    exit(EXIT_FAILURE);
}

__global__ void number(unsigned *matrix)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    matrix[i] = i;
}

__global__ void transpose(const unsigned *in, unsigned *out)
{
    unsigned left = blockIdx.x * tile, top = blockIdx.y * tile, x = threadIdx.x;
#if STEP == 1
    for (unsigned i = 0, y = threadIdx.y; i < tile / rows; i++, y += rows)
        out[(left + x) * side + top + y] = in[(top + y) * side + left + x];
#else
    __shared__ unsigned square[tile][STEP == 2 ? tile : tile + 1];
    for (unsigned i = 0, y = threadIdx.y; i < tile / rows; i++, y += rows)
        square[y][x] = in[(top + y) * side + left + x];
    __syncthreads();
    for (unsigned i = 0, y = threadIdx.y; i < tile / rows; i++, y += rows)
        out[(left + y) * side + top + x] = square[x][y];
#endif
}

int main()
{
    unsigned *in, *out, second;
    check(cudaMalloc(&in, sizeof *in * side * side));
    check(cudaMalloc(&out, sizeof *out * side * side));
    number<<<side * side / 256, 256>>>(in);
    for (int step = 0; step < 20; step++) {
        nvtxRangePushA(("step " + std::to_string(step)).c_str());
        transpose<<<dim3(side / tile, side / tile), dim3(tile, rows)>>>(in, out);
        nvtxRangePop();
    }
    check(cudaMemcpy(&second, out + 1, sizeof second, cudaMemcpyDeviceToHost));
    puts(second == side ? "right" : "wrong");
    return second == side ? EXIT_SUCCESS : EXIT_FAILURE;
}
