"""PyTorch programs to profile. Each brackets its work with the profiler's start and stop calls.

training [STEPS]: steps of a small transformer encoder; prints the first one's time and loss.
triton: a Triton kernel that adds 1 to each of 102,400 elements, three times.
"""

import ctypes
import sys
import time

import torch


def settle():
    """A profiler cannot wait for work behind a host function, so it finishes what it has put off."""
    nothing = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p)
    ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc(None, nothing, None)
    torch.cuda.synchronize()


def training(steps="1"):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2).to("cuda", torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters())
    batch, target = torch.randn(2, 16, 256, 512, device="cuda", dtype=torch.bfloat16)

    def step():
        with torch.cuda.nvtx.range("forward"):
            loss = torch.nn.functional.mse_loss(model(batch), target)
        with torch.cuda.nvtx.range("backward"):
            loss.backward()
        with torch.cuda.nvtx.range("optimizer"):
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    def timed(work):
        start = time.perf_counter()
        result = work()
        return time.perf_counter() - start, result

    one = torch.zeros(1, device="cuda")
    one.add_(1)
    step()
    step()
    torch.cuda.profiler.start()
    # One launch takes the profiler's start-up, which is not part of the step.
    print("start_up", timed(lambda: one.add_(1).item())[0])
    seconds, loss = timed(step)
    print("settling", timed(settle)[0])
    for _ in range(int(steps) - 1):
        print("later_seconds", timed(step)[0])
    torch.cuda.profiler.stop()
    print("seconds", seconds)
    print("loss", loss.hex())
    print("next_loss", step().hex())  # shows that the gradients and the update were right too


def products():
    x, y = torch.ones(2, 1024, 1024, device="cuda", dtype=torch.bfloat16)
    x @ y.add_(1)
    torch.cuda.profiler.start()
    for _ in range(6):
        for _ in range(100):
            y.add_(1)
        x @ y
    torch.cuda.profiler.stop()


def with_triton():
    global tl  # Triton looks up a kernel's names among the globals
    import triton
    import triton.language as tl

    @triton.jit
    def add_one(x, count, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, tl.load(x + at, mask=at < count) + 1, mask=at < count)

    x = torch.zeros(102_400, device="cuda")
    torch.cuda.profiler.start()
    for _ in range(3):
        add_one[(triton.cdiv(len(x), 1024),)](x, len(x), BLOCK=1024)
    torch.cuda.profiler.stop()
    print("sum", int(x.sum().item()))


def print_cupti_copies():
    with open("/proc/self/maps") as maps:
        print("cupti", *sorted({line.split()[-1] for line in maps if "/libcupti" in line}))


if __name__ == "__main__":
    {"training": training, "products": products, "triton": with_triton}[sys.argv[1]](*sys.argv[2:])
    print_cupti_copies()
