"""Reading runs, and all else of the package that needs no GPU."""

import html
import math
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import pytest
import written_run

import cudahook
from cudahook import _native, _torch

pytestmark = pytest.mark.filterwarnings("error::cudahook.CudahookWarning")

SOURCES = Path(os.environ["TOP_SRCDIR"])
RECORDED = SOURCES / "examples/recorded"
HAS_GPU = os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")


def python(code, **variables):
    environment = os.environ | variables
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def network(name, linear_ns=3000):
    run = written_run.Run(name, ["inst_executed"])
    run.push("Net", "module")
    for module, op, ns, count in [
        ("h.0.linear", "aten::mm", linear_ns, 30),
        ("h.0.act", "aten::gelu", 1000, 2),
        ("h.1.linear", "aten::mm", 4000, 40),
    ]:
        run.push(module, "module")
        run.push("aten::outer", "op")
        run.push(op, "op")
        run.launch(op[6:], ns, [count])
        for _ in range(3):
            run.pop()
    run.pop()
    run.launch("bare", 2000, [5])
    return run.save()


def test_kernels_are_the_rows_of_the_export():
    kernels = cudahook.load(network("rows")).kernels
    assert list(kernels.kernel) == ["mm", "gelu", "mm", "bare"]
    assert list(kernels.duration_ns) == [3000, 1000, 4000, 2000]
    assert list(kernels.inst_executed) == [30, 2, 40, 5]
    assert list(kernels.op[:3]) == ["aten::mm", "aten::gelu", "aten::mm"]
    assert list(kernels.module[:3]) == ["h.0.linear", "h.0.act", "h.1.linear"]
    assert list(kernels.module.isna()) == [False, False, False, True]


def test_groups_take_the_innermost_operator_and_module():
    run = cudahook.load(network("groups"))
    assert dict(run.by("op").inst_executed) == {"aten::mm": 70, "aten::gelu": 2}
    assert list(run.by("module").index) == ["h.1.linear", "h.0.linear", "h.0.act"]
    assert dict(run.by("module", depth=2).inst_executed) == {"h.0": 32, "h.1": 40}
    assert dict(run.by("module", depth=1).share) == {"h": 0.8}
    assert run.by("range").loc["module@Net", "launches"] == 3
    assert run.by("kernel").loc["mm", "duration_ns"] == 7000 and run.by("line").empty
    assert run.total == {"inst_executed": 77} and run.total.inst_executed == 77
    assert (run.total.launches, run.total.gpu_seconds) == (4, 1e-5)


def test_a_ratio_is_that_of_summed_counters():
    run = written_run.Run("ratio", ["achieved_occupancy"])
    for index, name in enumerate(["warps", "cycles"], 1):
        run.write("term", "II", index, run.text(name))
    run.write("recipe", "II", 0, run.text("warps cycles /"))
    run.push("aten::mm", "op")
    run.launch("a", 1000, [10, 90, 9])
    run.launch("b", 1000, [50, 50, 1])
    run.pop()
    loaded = cudahook.load(run.save())
    assert loaded.by("op").achieved_occupancy.item() == loaded.total["achieved_occupancy"] == 14


def test_names_stay_text():
    names = ["=1+1", " -x", "null", "NA", "007", 'a,"b"\nc', "</script><b>", "größe"]
    run = written_run.Run("names", ["inst_executed"])
    for name in names:
        run.launch(name, 1000, [2**53 - 1])
    loaded = cudahook.load(run.save())
    assert list(loaded.kernels.kernel) == names
    assert set(loaded.kernels.inst_executed) == {2**53 - 1}
    frame = loaded._repr_html_()
    assert frame.count("<") == 2 and "allow-same-origin" not in frame
    assert html.unescape(frame.split('srcdoc="')[1].split('"')[0]) == loaded.html()


def test_a_recorded_run_has_findings_and_a_report(tmp_path):
    run = cudahook.Run(RECORDED)
    assert len(run.kernels) == run.total.measured == run.by("kernel").measured.sum() > 0
    assert list(run.findings.title) == [it["title"] for it in run.report["findings"]] != []
    assert set(run.findings.kernel.dropna()) <= set(run.by("kernel").index)
    assert run.by("kernel").index[0] in repr(run) and run.unmeasured.empty
    run.save(tmp_path / "-copy")
    assert cudahook.Run(tmp_path / "-copy").table("copies").equals(run.table("copies"))


@pytest.mark.parametrize("name", ["h200-counters", "h200-papi", "h200-sass", "made-up"])
def test_folders_of_the_first_format_open(name):
    warnings.simplefilter("ignore", cudahook.CudahookWarning)
    run = cudahook.load(SOURCES / "tests/data/run-v1" / name)
    assert 0 < len(run.kernels) and run.total.launches == run.by("kernel").launches.sum()


def flops_run(name, events, values, lacks_one=False):
    run = written_run.Run(name, events)
    run.push("profile", "cudahook")
    run.launch("a", 400_000, values)
    run.own_work("replay", 50_000_000)
    run.launch("b", 100_000, None if lacks_one else [0] * len(values), call_ns=500_000)
    run.pop()
    return run.save()


def test_mfu_leaves_out_the_overhead():
    events = ["flop_count_tensor_bf16", "flop_count_sp"]
    total = cudahook.load(flops_run("mfu", events, [0, 2e9])).total
    assert total.seconds == 1e-3
    assert total.mfu == pytest.approx(0.2) and total.mfu_in(4e-3) == pytest.approx(0.05)
    with pytest.raises(cudahook.Error, match="'flops' or 'roofline'"):
        _ = cudahook.load(network("no flops")).total.mfu


def test_mfu_needs_the_time_of_every_launch():
    run = written_run.Run("untimed", ["flop_count_tensor_bf16", "flop_count_sp"])
    for ns in 1_000_000, 0:
        run.launch("a", ns, [0, 1e9])
    total = cudahook.load(run.save()).total
    with pytest.warns(cudahook.CudahookWarning, match="timed"):
        assert math.isnan(total.mfu)
    assert total.mfu_in(2e-3) == pytest.approx(0.1)


def test_mfu_of_tensor_cores_has_their_peak():
    run = cudahook.Run(RECORDED)
    report = run.report | {"ranges": []}
    peak = report["devices"][0]["peak_flops_per_second"]["tensor_bf16"]
    events = {"flop_count_tensor_bf16": {"value": peak / 4}, "flop_count_sp": {"value": 1e12}}
    report["total"] |= {"events": events, "estimates": {}}
    assert 9e14 < peak < 1.1e15 and cudahook.Total(run, report).mfu_in(1) == 0.25


def test_unmeasured_launches_warn_at_the_callers_line():
    folder = flops_run("unmeasured", ["flop_count_tensor_bf16"], [1], lacks_one=True)
    with pytest.warns(cudahook.UnmeasuredWarning, match="1 of 2 launches") as caught:
        run = cudahook.load(folder)
    assert caught[0].filename == __file__
    assert list(run.unmeasured.kernel) == ["b"] and run.total.partial == list(run.total)
    with pytest.warns(cudahook.CudahookWarning, match="every launch"):
        assert math.isnan(run.total.mfu)


def test_estimates_warn_and_are_marked():
    run = written_run.Run("estimates", ["inst_executed"], selection="--per-class 1")
    for values in [7], None, None:
        run.launch("a", 1000, values)
    with pytest.warns(cudahook.EstimateWarning, match="total.estimates"):
        loaded = cudahook.load(run.save())
    assert loaded.total["inst_executed"] == 21 and loaded.total.estimates == ["inst_executed"]
    assert list(loaded.by("kernel").estimate) == [True]


def test_an_incomplete_run_warns_and_an_empty_one_has_columns():
    with pytest.warns(cudahook.CudahookWarning, match="incomplete"):
        run = cudahook.load(written_run.Run("cut", ["ipc"]).save(is_complete=False))
    assert run.kernels.empty and "ipc" in run.kernels and math.isnan(run.total.ipc)
    assert run.findings.empty and run.by("op").empty


def test_diff_takes_runs_and_folders():
    change = cudahook.diff(cudahook.load(network("before")), network("after", linear_ns=10_000))
    assert list(change.kernels.loc["mm", ["ns_before", "ns_after", "percent"]]) == [7e3, 14e3, 100]
    assert change.ranges.loc["op@aten::gelu", "percent"] == 0
    assert not change.total.empty and "state" in change.findings
    assert "mm" in repr(change) and "iframe" in change._repr_html_()


def test_mistakes_raise_with_their_cause(tmp_path):
    run = cudahook.Run(RECORDED)
    for action, cause in [
        (lambda: cudahook.load(tmp_path / "missing"), "missing"),
        (lambda: cudahook.load(tmp_path), str(tmp_path)),
        (lambda: cudahook.diff(run, tmp_path), str(tmp_path)),
        (lambda: run.by("instruction"), "op, module"),
        (lambda: run.table("colours"), "copies"),
        (lambda: cudahook.profile().kernels, "after its `with` block"),
        (lambda: cudahook.count("ipc").total, "after its `with` block"),
        (lambda: cudahook.count("ipc\0"), "NUL"),
    ]:
        with pytest.raises(cudahook.Error, match=cause):
            action()
    with pytest.raises(TypeError, match="torch.nn.Module"):
        cudahook.profile(model="gpt2")
    with pytest.raises(AttributeError, match="not among the events"):
        _ = run.total.colour


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
@pytest.mark.parametrize("block", [cudahook.profile, cudahook.count])
def test_counting_without_a_gpu_raises(block):
    with pytest.raises(cudahook.Error, match="no NVIDIA driver|no GPU"), block("ipc"):
        pass


@pytest.mark.parametrize("block", [cudahook.profile, cudahook.count])
def test_an_interrupted_start_is_stopped(monkeypatch, block):
    library = mock.Mock(**{f"cudahook_{name}.return_value": 0 for name in _native.FUNCTIONS})
    library.cudahook_profile_start.side_effect = KeyboardInterrupt
    library.cudahook_counter_start.side_effect = KeyboardInterrupt
    monkeypatch.setattr(_native, "library", lambda: library)
    with pytest.raises(KeyboardInterrupt), block("interrupted"):
        pass
    assert library.cudahook_profile_stop.call_count + library.cudahook_counter_stop.call_count == 1


def test_importing_asks_to_be_told_of_cudas_start_unless_a_tool_has():
    code = "import os, cudahook; show = lambda: os.system('echo $CUDA_INJECTION64_PATH.')\n"
    code += "show(); cudahook.detach(); show()"
    ours, afterwards = python(code).split()
    assert "libcudahook" in ours and afterwards == "."
    assert python(code, CUDA_INJECTION64_PATH="/tool.so").split() == ["/tool.so."] * 2
    assert python(code, PAPI_CUDAHOOK_ATTACH="event").split() == ["."] * 2


def test_importing_is_light():
    loaded = python("import sys, cudahook; print(*sys.modules)").split()
    assert not {"pandas", "numpy", "torch", "jax"} & set(loaded)


@pytest.mark.parametrize("order", ["cudahook, jax.profiler", "jax.profiler, cudahook"])
def test_another_profiler_gets_cupti_first(tmp_path, order):
    (tmp_path / "jax").mkdir()
    (tmp_path / "jax/__init__.py").touch()
    (tmp_path / "jax/profiler.py").write_text("def start_trace(folder): print(folder)")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import {order}\n"
    code += "cudahook._turns.detach = lambda: print('detached'); jax.profiler.start_trace('out')"
    code += "\ntry: cudahook.count('ipc').__enter__()\nexcept cudahook.BusyError as it: print(it)"
    assert python(code).startswith("detached\nout\njax.profiler has taken CUPTI")


def test_the_cupti_of_nvidias_wheel_is_offered(tmp_path):
    cupti = tmp_path / "nvidia/cu13/lib/libcupti.so.13"
    cupti.parent.mkdir(parents=True)
    cupti.touch()
    code = f"import os, sys; os.environ.pop('PAPI_CUDAHOOK_CUPTI', 0); sys.path[0] = '{tmp_path}'\n"
    assert python(code + "import cudahook; print(os.environ['PAPI_CUDAHOOK_CUPTI'])") == str(cupti)


def test_the_command_runs_a_program_as_a_shell_would(tmp_path):
    command = [sys.executable, "-m", "cudahook", "run", "-q", "-o", tmp_path]
    done = subprocess.run([*command, "sh", "-c", "kill -PIPE $$"])
    assert done.returncode == -signal.SIGPIPE


def test_modules_are_named_and_left(monkeypatch):
    torch = pytest.importorskip("torch")
    calls, library = [], _native.library()
    monkeypatch.setattr(
        library, "cudahook_module_enter", lambda name, _: calls.append(name.decode())
    )
    monkeypatch.setattr(library, "cudahook_module_leave", lambda _: calls.append(")"))
    model, other = (torch.nn.Sequential(torch.nn.Linear(2, 2)) for _ in range(2))
    optimizer = torch.optim.SGD(model.parameters())
    with _torch.follow_modules(torch, model):
        torch.nn.MSELoss()(model(torch.ones(2)), other(torch.ones(2))).backward()
        optimizer.step()
        with pytest.raises(RuntimeError):
            model(torch.ones(3))
    model(torch.ones(2))
    expected = "Sequential 0 ) ) Sequential#2 Sequential#2.0 ) ) MSELoss ) SGD ) Sequential 0 ) )"
    assert " ".join(calls) == expected
