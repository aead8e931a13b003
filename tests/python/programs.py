"""Programs for test_gpu.py that need a process of their own. Each ends with a failed assertion, or
prints "passed". They import together, and take the GPU in turn when their input ends."""

import faulthandler
import importlib
import os
import subprocess
import sys
import threading
import time
import warnings

FADDS = "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"
SIZE = 1 << 20
PATIENCE_SECONDS = 60


def imports(*names):
    modules = [importlib.import_module(name) for name in (*names, "pandas")]
    sys.stdin.read()
    faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
    warnings.filterwarnings("error", module="__main__")
    return modules[:-1]


def start_a_waking_thread():
    def wake():
        while True:
            time.sleep(0.05)

    threading.Thread(target=wake, daemon=True).start()


def error_of(cudahook, action):
    try:
        action()
    except cudahook.Error as error:
        return str(error)
    raise AssertionError("no error")


def count_absolute(cudahook, x):
    """One pass, and a value that is known."""
    with cudahook.count("sm__ctas_launched.sum", "flop_count_tensor_bf16") as counted:
        x.abs_()
    assert counted.measured == 1 and counted["sm__ctas_launched.sum"] > 0, counted


def kernels_seen_by_torch(torch, x):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as theirs:
        x.abs_()
        torch.cuda.synchronize()
    return [event.name for event in theirs.events() if "Abs" in event.name]


def importing_touches_no_gpu():
    (cudahook,) = imports("cudahook")
    with open("/proc/self/maps") as maps:
        text = maps.read()
    files = [os.path.realpath(f"/proc/self/fd/{it}") for it in os.listdir("/proc/self/fd")]
    assert "/dev/nvidia" not in text + " ".join(files), files
    assert "libcupti" not in text and not {"torch", "jax"} & set(sys.modules)


def imported_late():
    (torch,) = imports("torch")
    x = torch.ones(SIZE, device="cuda")
    a = torch.ones(256, 256, device="cuda", dtype=torch.bfloat16)
    a @ a
    import cudahook

    count_absolute(cudahook, x)
    start_a_waking_thread()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with cudahook.count("flop_count_tensor") as counted:
            a @ a
        with cudahook.profile("flop_count_tensor_bf16") as profiled:
            a @ a
            x.add_(1)
    assert counted.unmeasured == 1 and "import cudahook before" in str(caught[0].message), counted
    assert profiled.by("op").loc["aten::mm", "flop_count_tensor_bf16"] >= 2 * 256**3, profiled
    assert x.sum().item() == 2 * SIZE


def torch_profiler_comes_second():
    cudahook, torch = imports("cudahook", "torch")
    x = torch.ones(SIZE, device="cuda")
    with cudahook.profile():
        assert "end the profile" in error_of(cudahook, lambda: kernels_seen_by_torch(torch, x))
    count_absolute(cudahook, x)
    assert len(kernels_seen_by_torch(torch, x)) == 1
    assert "torch.profiler" in error_of(cudahook, lambda: count_absolute(cudahook, x))
    assert len(kernels_seen_by_torch(torch, x)) == 1


def with_jax():
    cudahook, jax = imports("cudahook", "jax")
    a = jax.numpy.ones((1024, 1024), "bfloat16")
    square = jax.jit(lambda a: a @ a)
    square(a).block_until_ready()
    for event in "flop_count_tensor_bf16", "flop_count_tensor":  # live, and replayed
        with cudahook.count(event) as counted:
            square(a).block_until_ready()
        assert counted[event] >= 2 * 1024**3, counted
    with cudahook.profile("roofline") as profiled:
        result = square(a).block_until_ready()
    for flops in counted["flop_count_tensor"], profiled.total["flop_count_tensor"]:
        assert 1 <= flops / (2 * 1024**3) < 1.15, flops
    assert result[0, 0] == 1024 and "torch" not in sys.modules


def with_cupy():
    cudahook, cupy = imports("cudahook", "cupy")
    faulthandler.cancel_dump_traceback_later()
    if os.fork():  # which works only if nothing has started CUDA
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
    x = cupy.zeros(SIZE, "float32")
    x += 1
    start_a_waking_thread()
    with cudahook.profile(FADDS, "dram_read_bytes") as profiled:
        x += 1
    assert list(profiled.kernels[FADDS]) == [SIZE] and (x.get() == 2).all(), profiled
    assert "torch" not in sys.modules


def inside_the_command():
    cudahook, torch = imports("cudahook", "torch")
    with cudahook.profile() as first:  # before CUDA has started
        x = torch.zeros(SIZE, device="cuda")
    x.neg_()
    with cudahook.profile("sm__ctas_launched.sum") as profiled:
        x.add_(1)
    count_absolute(cudahook, x)
    assert len(first.kernels) == 1 and list(profiled.kernels.op) == ["aten::add_"], profiled
    assert profiled.total["sm__ctas_launched.sum"] > 0


def under_the_command():
    import cudahook

    folder = sys.argv[2]
    program = [sys.executable, __file__, "inside_the_command"]
    options = ["run", "-q", "-o", folder, "-e", "inst_executed"]
    subprocess.run([sys.executable, "-m", "cudahook", *options, *program], check=True)
    rows = cudahook.load(folder).kernels.sort_values("launch_ns")
    assert list(rows.inst_executed.notna()) == [False, True, False, True], rows


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("passed")
