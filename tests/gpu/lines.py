"""`cudahook run --lines` on kernels with planted stalls."""

import functools
import importlib.util
import signal
import sys
from collections import Counter
from pathlib import Path

from profiled import BUILD, INSTRUCTIONS, Run, Tap, execute, fields

HERE = Path(__file__).parent
APP = BUILD / "tests/gpu/lines_app"
KERNELS = "gather", "late_use", "arithmetic", "shuffle"
tap = Tap()


def planted(remark, source="lines_app.cu"):
    lines = (HERE / source).read_text().splitlines()
    return source, 1 + next(i for i, line in enumerate(lines) if f"planted: {remark}" in line)


def place(row, prefix=""):
    return Path(row[f"{prefix}file"]).name, int(row[f"{prefix}line"] or 0)


def main_stall(row):
    return max((name for name in row if name.startswith("stall_")), key=lambda name: int(row[name]))


def top_line(run, kernel):
    return next(row for row in run.table("lines") if row["kernel"] == kernel)


def samples(run):
    counts = Counter()
    for row in run.table("lines"):
        counts[row["kernel"]] += int(row["samples"] or 0)
    return counts


@functools.cache
def bare_result():
    return fields(execute([APP]).stdout)["result"]


@functools.cache
def plain():
    return Run(["--lines"], [APP])


def check_samples(name, run, launches):
    """`launches` has how many of each kernel's are to be in the samples."""
    each = {kernel: count / 4 for kernel, count in samples(plain()).items()}
    found = {
        kernel: count / each[kernel] for kernel, count in samples(run).items() if kernel in each
    }
    tap.equal(name, {kernel: round(count) for kernel, count in found.items()}, launches, run)
    tap.equal("  with the same result", run.fields.get("result"), bare_result(), run)
    tap.equal("  and every launch timed", all(row["duration_ns"] for row in run.rows), True, run)


def stalls():
    run = plain()
    top = run.table("lines")[0]
    got = top["kernel"], place(top), main_stall(top)
    want = "gather", planted("slow load"), "stall_long_scoreboard"
    tap.equal("the slow load is the top line, and waits for memory", got, want, run)
    late = top_line(run, "late_use")
    want = planted("late use"), planted("early load")
    tap.equal("a use names the load that it waits for", (place(late), place(late, "load_")), want)
    tap.equal(
        "a called function has its own line", place(top_line(run, "arithmetic")), planted("fp64")
    )
    tap.equal(
        "an intrinsic has its caller's line",
        {place(row)[0] for row in run.table("lines")},
        {"lines_app.cu"},
    )
    tap.equal("nothing is missing", run.table("errors"), [])
    tap.equal("the program's kernels have samples, and no others", set(samples(run)), set(KERNELS))
    tap.equal("the result is the same", run.fields["result"], bare_result())


def filters():
    run = Run(["--lines", "--kernel", "gather|shuffle", "--skip", "1", "--count", "3"], [APP])
    check_samples("only selected launches are sampled", run, {"gather": 1, "shuffle": 2})


def graph():
    run = Run(["--lines", "-e", INSTRUCTIONS], [APP, "graph"])
    check_samples("a graph is sampled, and its replay is not", run, dict.fromkeys(KERNELS, 4))
    tap.equal("  and counted", all(run.column(INSTRUCTIONS)), True, run)


def events():
    alone = Run(["-e", INSTRUCTIONS], [APP]).column(INSTRUCTIONS)
    run = Run(["--lines", "-e", INSTRUCTIONS], [APP])
    check_samples("replays are not sampled", run, dict.fromkeys(KERNELS, 4))
    tap.equal("  and the counts are those of a run of their own", run.column(INSTRUCTIONS), alone)
    run = Run(["--lines", "-e", INSTRUCTIONS, "--method", "live"], [APP])
    check_samples("beside live counters, each kernel has a turn", run, dict.fromkeys(KERNELS, 1))
    want = [None] * 4 + alone[4:]
    tap.equal("  and the other launches are counted", run.column(INSTRUCTIONS), want)


def new_kernel_after_counters():
    run = Run(["--lines", "-e", INSTRUCTIONS], [APP], {"PAPI_CUDAHOOK_WINDOW": "2"})
    counts = {row["kernel"]: row for row in run.table("lines", "--by", "function")}
    sampled = {kernel: int(counts[kernel]["sampled_launches"]) for kernel in KERNELS}
    check_samples("kernels that first run after a replay are sampled", run, sampled)
    tap.equal("  and every launch is counted", all(run.column(INSTRUCTIONS)), True)


def waiting():
    run = Run(["--lines"], [APP, "waiting"])
    check_samples("kernels that wait for each other end", run, dict.fromkeys(KERNELS, 4))
    tap.equal("  and are sampled", samples(run)["await"] > 0, True)


def endings():
    run = Run(["--lines"], [APP, "reset"])
    check_samples("samples outlast a reset of the device", run, dict.fromkeys(KERNELS, 8))
    run = Run(["--lines"], [APP, "killed"])
    tap.equal("a program is killed", run.status, -signal.SIGKILL)
    run.status = 0
    check_samples("  and keeps its samples", run, dict.fromkeys(KERNELS, 4))


def triton():
    if not all(map(importlib.util.find_spec, ("torch", "triton"))):
        tap.skip("Triton", "it or PyTorch is not installed")
        return
    run = Run(["--lines"], [sys.executable, HERE / "lines_triton.py"])
    top = run.table("lines")[0]
    got = top["kernel"], place(top), main_stall(top)
    want = "triton_gather", planted("slow load", "lines_triton.py"), "stall_long_scoreboard"
    tap.equal("Triton's slow load is the top line", got, want, run)
    others = [row for row in run.table("lines") if "at::native" in row["kernel"]]
    tap.equal("PyTorch's kernels have PCs", {bool(row["pc"]) for row in others}, {True})


tap.run_all([stalls, filters, graph, events, new_kernel_after_counters, waiting, endings, triton])
