"""The sample method beside no profiler, replay, Nsight Compute and bare CUPTI.

sample.py [step] [peers] [solver] [read] [SECONDS]: only those parts; how long the long run is.
"""

import functools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from profiled import BUILD, COMMAND, SCRATCH, TORCH_WORK, Run, execute, fields, show

GATED = ["--profile-from-start", "off"]
OVERVIEW = ["--group", "overview"]
COMPARED = ["inst_executed", "dram_read_bytes", "achieved_occupancy"]
SOLVER, LAUNCHES_A_STEP = str(BUILD / "tests/bench/solver"), 104
STEPS = 4
FOR_NCU = [
    "gpu__time_duration.sum",
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    "dram__bytes.avg.pct_of_peak_sustained_elapsed",
    "lts__t_sectors_srcunit_tex.sum",
    "lts__t_sector_hit_rate.pct",
    "smsp__inst_executed.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "sm__cycles_active.avg.pct_of_peak_sustained_elapsed",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed",
]


def compare(what, ours, peer, target, is_speed_up=False):
    ratio = peer / ours if is_speed_up else ours / peer
    show(what, f"{ours:.4g}", f"{peer:.4g}", f"{ratio:.3g} x", target)


@functools.cache
def sampled_steps():
    run = Run([*GATED, *OVERVIEW], [*TORCH_WORK, "training", str(STEPS)])
    if run.status or not run.rows:
        sys.exit(run.details())
    return run


def step():
    plain = fields(execute([*TORCH_WORK, "training"], check=True).stdout)
    run = sampled_steps()
    times = [1000 * float(source["seconds"]) for source in (run.fields, plain)]
    compare("the training step, beside no profiler (ms)", *times, "2.5 x")
    fine = Run([*GATED, *OVERVIEW], [*TORCH_WORK, "training"], {"PAPI_CUDAHOOK_SAMPLE_US": "50"})
    compare("the same with samples of 50 us", 1000 * float(fine.fields["seconds"]), times[1], "")
    sampled = sum(row["method"] == "sample" for row in run.rows)
    show("launches with a sampled row", sampled, len(run.rows), "", "all")
    sampled = sum(row["method"] == "sample" for row in fine.rows)
    show("the same with samples of 50 us", sampled, len(fine.rows))
    show("start-up: the first launch (s)", f"{float(run.fields['start_up']):.2f}")
    for cause in {row["unmeasured"] for row in run.rows} - {""}:
        print(" ", cause)


def beside_replay(run):
    """A kernel is deterministic if it runs as many instructions in each of our steps."""
    peer = Run([*GATED, "--method", "replay", "-e", ",".join(COMPARED)], [*TORCH_WORK, "training"])
    size = len(peer.rows) - 1
    counts = run.column("inst_executed")
    steady = [i for i in range(1, size + 1) if len(set(counts[i::size])) == 1]
    instructions, read, occupancy = (list(zip(run.column(n), peer.column(n))) for n in COMPARED)
    equal = sum(instructions[i][0] == instructions[i][1] for i in steady)
    show("deterministic kernels with replay's instructions", equal, len(steady), "", "all")
    totals = [sum(pair[side] or 0 for pair in read) / 1e6 for side in (0, 1)]
    compare("DRAM bytes read in the step (MB)", *totals, "within 2%")
    gaps = [abs(got - want) for got, want in occupancy if got and want]
    show("occupancy within 3 points of replay's", sum(gap <= 3 for gap in gaps), len(gaps))
    show("the largest difference (points)", f"{max(gaps):.1f}", "", "", "3")


def peers():
    run = sampled_steps()
    beside_replay(run)
    if not shutil.which("ncu"):
        return print("SKIP: no ncu")
    options = ["--clock-control", "none", "--cache-control", "none", *GATED]
    ncu = ["ncu", *options, "--metrics", ",".join(FOR_NCU), *TORCH_WORK, "training"]
    theirs = float(fields(execute(ncu, seconds=600, check=True).stdout)["seconds"])
    ours = float(run.fields["seconds"]) + float(run.fields["settling"])
    compare("the step and its decoding, beside ncu (s)", ours, theirs, "30 x", is_speed_up=True)


def resident_megabytes(command):
    """The program's fields, and its resident memory four times a second."""
    sizes = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while process.poll() is None:
            try:
                pages = Path(f"/proc/{children.read_text().split()[0]}/statm").read_text().split()
                sizes.append(int(pages[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6)
            except (OSError, IndexError):
                pass  # it has not begun, or has just ended
            time.sleep(0.25)
        return fields(process.stdout.read()), sizes


def solver():
    def microseconds(output):
        return 1000 * float(output["ms_a_launch"])

    bare = microseconds(fields(execute([SOLVER, "1000"], check=True).stdout))
    run = Run(["-q", *OVERVIEW], [SOLVER, "97"])
    compare("Solver, 10,000 launches (us a launch)", microseconds(run.fields), bare, "2 x")
    covered = {row["kernel"] for row in run.rows if row["method"] == "sample"}
    show("classes with a row", len(covered), LAUNCHES_A_STEP, "", "all")
    seconds = next((int(word) for word in sys.argv[1:] if word.isdigit()), 60)
    steps = str(int(seconds * 1e6 / bare / LAUNCHES_A_STEP))
    command = [COMMAND, "run", "-q", "-o", f"{SCRATCH.name}/long", *OVERVIEW, SOLVER, steps]
    output, sizes = resident_megabytes(command)
    compare(f"Solver, {seconds} s (us a launch)", microseconds(output), bare, "1.2 x")
    late, early = (sizes[len(sizes) * tenths // 10] for tenths in (9, 3))
    compare("resident MB, late and early in that run", late, early, "flat")


def read():
    sampled = {"PAPI_CUDAHOOK_METHOD": "sample"}
    ours = fields(execute([BUILD / "tests/bench/replay", "live"], sampled, check=True).stdout)
    bare = fields(execute([BUILD / "tests/bench/bare_cupti"], check=True).stdout)
    times = float(ours["live_single"]), float(bare["bare_single"])
    compare("a launch and a read, beside a CUPTI range (ms)", *times, "7 x", is_speed_up=True)
    show("a read with no new launch (us)", f"{float(ours['idle_read_us']):.2g}")


show("sampling, with --group overview", "cudahook", "peer", "ratio", "target")
chosen = [word for word in sys.argv[1:] if not word.isdigit()]
for part in step, peers, solver, read:
    if not chosen or part.__name__ in chosen:
        part()
