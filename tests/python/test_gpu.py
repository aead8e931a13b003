"""The package on a GPU."""

import contextlib
import copy
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from programs import FADDS, SIZE, start_a_waking_thread

import cudahook

pytestmark = pytest.mark.filterwarnings("error::cudahook.CudahookWarning")

# Each with what it needs.
PROGRAMS = {
    "importing_touches_no_gpu": "cudahook",
    "with_cupy": "cupy",
    "imported_late": "torch",
    "torch_profiler_comes_second": "torch",
    "under_the_command": "torch",
    "with_jax": "jax",
}


@pytest.fixture(scope="module")
def started(request, tmp_path_factory):
    """Importing takes most of their time, so they all start at once."""
    tests = [it for it in request.session.items if it.originalname == "test_program"]
    chosen = [test.callspec.params["name"] for test in tests]
    command = [sys.executable, Path(__file__).with_name("programs.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    programs = {
        name: subprocess.Popen([*command, name, tmp_path_factory.mktemp(name)], text=True, **pipes)
        for name in chosen
        if importlib.util.find_spec(PROGRAMS[name])
    }
    yield programs
    for program in programs.values():
        program.kill()


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(started, name):
    if name not in started:
        pytest.skip(f"no {PROGRAMS[name]}")
    output = started[name].communicate(timeout=120)[0]
    assert started[name].returncode == 0 and "passed" in output, output


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    torch.zeros(1).pin_memory()
    start_a_waking_thread()  # as a data loader and Jupyter have
    return torch


@pytest.fixture
def net(torch):
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Linear(1024, 2048), nn.Sequential(nn.GELU(), nn.Linear(2048, 1024, bias=False))
    model = nn.Sequential(*layers).to("cuda", torch.bfloat16)
    return model, torch.randn(2048, 1024, device="cuda", dtype=torch.bfloat16)


PRODUCT = 2 * 2048 * 1024 * 2048


def train(torch, model, x):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def test_a_step_has_operators_modules_and_flops(torch, net):
    model, x = net
    twin = copy.deepcopy(model)
    bare = train(torch, twin, x)
    with cudahook.profile("roofline", "ipc", model=model) as p:
        loss = train(torch, model, x)
    assert loss == bare and all(map(torch.equal, model.parameters(), twin.parameters()))
    assert p.kernels.op.notna().all() and p.unmeasured.empty
    # The first layer's input needs no gradient. Tiles pad a little.
    flops = p.by("module")["flop_count_tensor"] / PRODUCT
    assert dict(flops) == pytest.approx({"0": 2, "1.1": 3, "1.0": 0, "SGD": 0}, rel=0.1)
    assert p.by("module", depth=1).loc["1", "flop_count_tensor"] == flops["1.1"] * PRODUCT
    assert p.by("op").loc["aten::gelu_backward", "launches"] == 1
    assert set(p.kernels[p.kernels.op == "aten::gelu_backward"].module) == {"1.0"}
    assert 0 < p.total.mfu < p.total.mfu_in(p.total.gpu_seconds) < 1
    assert p.kernels.ipc.min() < p.total.ipc < p.kernels.ipc.max()
    with cudahook.count("flop_count_tensor") as c:
        train(torch, model, x)
    assert c["flop_count_tensor"] == p.total["flop_count_tensor"]
    assert c.measured == p.total.launches


def test_a_compiled_model_in_a_graph(torch, net):
    model, x = net
    compiled = torch.compile(model, backend="aot_eager")
    train(torch, compiled, x)
    with cudahook.profile("flop_count_tensor_bf16", model=compiled) as p:
        train(torch, compiled, x)
    assert p.by("module").loc["Sequential", "flop_count_tensor_bf16"] >= 5 * PRODUCT
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        y = model(x)
    with cudahook.profile("flop_count_tensor_bf16") as p:
        graph.replay()
    assert p.total["flop_count_tensor_bf16"] == pytest.approx(2 * PRODUCT, rel=0.1)
    assert torch.equal(y, model(x))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_leaves_the_process_sound(torch, error):
    class Broken(torch.nn.Module):
        def forward(self, x):
            x.add_(1)
            raise error

    x = torch.zeros(SIZE, device="cuda")
    with pytest.raises(error), cudahook.profile(FADDS, "ipc") as first, cudahook.count(FADDS):
        Broken()(x)
    with cudahook.profile() as second:
        x.add_(1)
    assert list(first.kernels.module) == ["Broken"] and second.kernels.module.isna().all()
    assert x.sum().item() == 2 * SIZE


def test_a_triton_kernel(torch):
    pytest.importorskip("triton")
    from triton_kernel import add_one

    x = torch.zeros(SIZE, device="cuda")
    with cudahook.profile(FADDS, "dram_read_bytes") as p:
        add_one[(SIZE // 1024,)](x, BLOCK=1024)
    assert p.by("kernel").loc["add_one", FADDS] == SIZE == x.sum().item()


def test_blocks_leave_nothing_behind(torch):
    def usage():
        return [len(os.listdir(f"/proc/self/{it}")) for it in ("fd", "task")]

    x, usages = torch.zeros(SIZE, device="cuda"), []
    for launches in range(1, 13):
        with cudahook.profile() as p, cudahook.count("sm__ctas_launched.sum") as c:
            for _ in range(launches):
                x.add_(1)
        assert c.measured == p.total.launches == launches
        usages.append(usage())
    assert all(last <= early for early, last in zip(usages[1], usages[-1]))
    folder = p.folder
    del p
    assert not folder.exists()


def test_the_counters_are_given_up_while_the_program_works(torch, monkeypatch):
    monkeypatch.setenv("PAPI_CUDAHOOK_LINGER_MS", "1")
    x, launches = torch.zeros(1024, device="cuda"), 0
    for _ in range(2):
        with cudahook.count("inst_executed") as c:
            x.add_(0)
        end = time.monotonic() + 0.3
        while time.monotonic() < end:
            x.add_(1)
            launches += 1
    assert c.measured == 1 and x[0].item() == launches


def test_mistakes_raise_and_unmeasured_launches_warn(torch, tmp_path):
    x = torch.zeros(SIZE, device="cuda")
    with pytest.raises(cudahook.EventError, match="flop_count_sp"):
        cudahook.profile("flop_cuont_sp").__enter__()
    with cudahook.count("ipc"), pytest.raises(cudahook.Error, match="counting already"):
        cudahook.count("ipc").__enter__()
    graph = torch.cuda.CUDAGraph()
    with pytest.warns(cudahook.UnmeasuredWarning, match="1 of . launches.*being captured"):
        with cudahook.profile("inst_executed") as p, contextlib.ExitStack() as capture:
            other = torch.cuda.Stream()
            capture.enter_context(torch.cuda.graph(graph, capture_error_mode="relaxed"))
            x.add_(1)
            with torch.cuda.stream(other):
                x.add_(1)
    assert list(p.unmeasured.launches) == [1]
    with pytest.warns(cudahook.EstimateWarning):
        with cudahook.profile(FADDS, per_class=1, folder=tmp_path) as p:
            for _ in range(3):
                x.add_(1)
    assert p.total.measured == 1 and p.total.estimates == [FADDS]
