"""Whole programs under `cudahook run`, beside Nsight Compute with the same metrics."""

import re
import shutil
import statistics
import time

from profiled import BUILD, COMMAND, INSTRUCTIONS, Run, execute, fields, show

SOLVER = str(BUILD / "tests/bench/solver")
GROUPS = ["--group", "roofline,occupancy"]
SET_ONE = [
    INSTRUCTIONS,
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "gpu__time_duration.sum",
    "dram__bytes_read.sum",
]
# Those behind the two groups, on Hopper.
PEER_METRICS = [
    *(
        f"smsp__sass_thread_inst_executed_op_{t}{op}_pred_on.sum"
        for t in "dfh"
        for op in ("add", "mul", "fma")
    ),
    *(
        f"sm__ops_path_tensor_src_{t}.sum"
        for t in ("fp64", "tf32_dst_fp32", "bf16_dst_fp32", "fp16", "fp8", "int8")
    ),
    *SET_ONE[1:],
    "dram__bytes_write.sum",
    "lts__t_bytes.sum",
    "sm__cycles_active.avg.pct_of_peak_sustained_elapsed",
    "smsp__warps_eligible.sum",
]


def ncu_ms_a_launch():
    if not shutil.which("ncu"):
        return None
    options = ["--clock-control", "none", "--cache-control", "none"]
    result = execute(["ncu", *options, "--metrics", ",".join(PEER_METRICS), SOLVER, "1", "20"])
    return None if result.returncode else float(fields(result.stdout)["ms_a_launch"])


def every_launch():
    run = Run(GROUPS, [SOLVER, "10"], {"PAPI_CUDAHOOK_VERBOSE": "1"})
    ours, peer = float(run.fields["ms_a_launch"]), ncu_ms_a_launch()
    beside = (f"{peer:.0f}", f"{peer / ours:.3g} x") if peer else ("-", "-")
    show("Solver, roofline and occupancy (ms a launch)", f"{ours:.3f}", *beside, "80 x ncu")
    windows = [int(count) for count in re.findall(r"window of (\d+)", run.messages)]
    show("  launches a window, the median", statistics.median(windows), "", "", "100")
    alone = fields(execute([SOLVER, "10"]).stdout)
    show("  the same result as alone", str(run.fields["residual"] == alone["residual"]))


def seconds_of(command, **options):
    start = time.perf_counter()
    execute(command, check=True, **options)
    return time.perf_counter() - start


def per_class():
    program = [SOLVER, "96"]
    run = Run(
        [*GROUPS, "--per-class", "1"],
        ["bash", "-c", 'TIMEFORMAT="whole %R"; time "$@"', "-", *program],
    )
    ours, alone = float(fields(run.messages)["whole"]), seconds_of(program)
    show("10,000 launches, --per-class 1: s added", f"{ours - alone:.2f}", "", "", "1.5")
    whole = seconds_of([COMMAND, "run", *GROUPS, "--per-class", "1", "--", *program], cwd=run.home)
    show("  with the command's own check and summary", f"{whole - alone:.2f}")


def small_kernels():
    run = Run(["-e", ",".join(SET_ONE)], [str(BUILD / "tests/bench/replay"), "small"])
    show(
        "small kernels, ONE, a range each (ms a launch)",
        f"{float(run.fields['per_launch']):.3f}",
        "",
        "",
        "0.25",
    )


def in_a_graph():
    run = Run(GROUPS, [SOLVER, "3", "graph"])
    measured = sum(value is not None for value in run.column("flop_count_dp"))
    show("Solver in a graph: launches with values", measured, len(run.rows), "", "all")


def by_rotation():
    events = [INSTRUCTIONS, "dram_read_bytes", "dram_write_bytes", "flop_count_dp"]
    runs = [
        Run(["--method", method, "-e", ",".join(events)], [SOLVER, "10"])
        for method in ("rotate", "replay")
    ]
    show(
        "Solver by rotation, over replay (ms a launch)",
        *(f"{float(run.fields['ms_a_launch']):.3f}" for run in runs),
    )
    for event, target in zip(events, ("equal", "within 5%", "within 5%", "equal")):
        ours, peer = (sum(value or 0 for value in run.column(event)) for run in runs)
        show(f"  {event}", f"{ours:.4g}", f"{peer:.4g}", f"{ours / peer:.4f}", target)


show("whole programs", "cudahook", "peer", "ratio", "target")
for case in (every_launch, per_class, small_kernels, in_a_graph, by_rotation):
    case()
