"""A Triton kernel with a planted slow load, in two variants, beside kernels of PyTorch's."""

import torch
import triton
import triton.language as tl


@triton.jit
def triton_gather(out, table, size, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for step in range(16):
        total += tl.load(table + ((places * 16 + step) * 40503 & (size - 1)))  # planted: slow load
    tl.store(out + places, total / tl.sum(total, 0))


def main():
    table, out = torch.ones(1 << 28, device="cuda"), torch.zeros(1 << 20, device="cuda")
    for block in 256, 1024:
        for _ in range(4):
            triton_gather[(len(out) // block,)](out, table, len(table), block)
    print("result", round(out.sum().item()))


if __name__ == "__main__":
    main()
