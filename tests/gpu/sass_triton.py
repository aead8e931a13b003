"""Triton kernels, two of which share a name, beside one of PyTorch's and one of cuBLAS's."""

import hashlib

import torch
import triton
import triton.language as tl


@triton.jit
def triton_softmax(out, source, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(source + places, mask=columns < width, other=-1e30)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + places, powers / tl.sum(powers, 0), mask=columns < width)


@triton.jit
def triton_matmul(out, a, b, side, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    depths = tl.arange(0, 32)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for step in range(0, side, 32):
        left = tl.load(a + rows * side + step + depths[None, :])
        total += tl.dot(left, tl.load(b + (step + depths[:, None]) * side + columns))
    tl.store(out + rows * side + columns, total)


def main():
    torch.manual_seed(1)
    values = torch.rand(256, 256)
    floats, halves = values.cuda(), values.half().cuda()
    outputs = [torch.zeros(256, 256).cuda() for _ in range(3)]
    for block in 256, 1024:
        triton_softmax.warmup(outputs[0], floats, 200, block, grid=(8,))._init_handles()
    triton_softmax[(8,)](outputs[0], floats, 200, 256)
    triton_softmax[(8,)](outputs[1], floats, 200, 1024)
    triton_matmul[(2, 2)](outputs[2], halves, halves, 256, 128)
    outputs += [floats.softmax(1), halves @ halves]
    for output in outputs:
        print("output", hashlib.sha1(output.cpu().numpy().tobytes()).hexdigest())


if __name__ == "__main__":
    main()
