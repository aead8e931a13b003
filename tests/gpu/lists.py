"""Lists and filters as users of Nsight Compute write them, under `cudahook run`."""

import csv
import shutil

from profiled import BUILD, COMMAND, FADDS, Run, Tap, execute

APP = str(BUILD / "tests/gpu/facts_app")
SEQUENCE = [str(BUILD / "tests/gpu/command_app"), "sequence"]
HAS_TRACE = "timelines on" in execute([COMMAND, "doctor"]).stdout
OCCUPANCY = "sm__maximum_warps_per_active_cycle_pct"
tap = Tap()


def rounded(values):
    return [value if value is None else round(value, 2) for value in values]


def runtimes_occupancy(run):
    threads = [96 * int(run.fields["plain_blocks"]), 128 * int(run.fields["barrier_blocks"])]
    return rounded(100 * count / int(run.fields["threads_per_sm"]) for count in threads)


def facts():
    names = f"launch__*,device__attribute_multiprocessor_count,{OCCUPANCY}"
    for beside in ["", ",threads_launched", f",threads_launched,{FADDS}"]:
        run = Run(["-e", names + beside], [APP])
        sms, blocks = int(run.fields["sms"]), int(run.fields["plain_blocks"])
        want = {
            "launch__grid_size": 600,
            "launch__grid_dim_y": 4,
            "launch__block_size": 96,
            "launch__thread_count": 57600,
            "launch__registers_per_thread": max(int(run.fields["registers"]), 16),
            "launch__shared_mem_per_block_static": 384,
            "launch__shared_mem_per_block_dynamic": 1000,
            "launch__barrier_count": 1,
            "launch__waves_per_multiprocessor": round(600 / blocks / sms, 2),
            "device__attribute_multiprocessor_count": sms,
        } | ({"threads_launched": 57600} if beside else {})
        got = {name: rounded(run.column(name))[0] for name in want}
        tap.equal(f"the facts of a launch{beside}", got, want, run)
    tap.equal("all 16 barriers", run.column("launch__barrier_count")[1], 16, run)
    tap.equal("occupancy", rounded(run.column(OCCUPANCY)), runtimes_occupancy(run), run)


def barriers_when_only_tracing():
    if not HAS_TRACE:
        return tap.skip("barriers limit a traced kernel", "no tracing")
    run = Run([], [APP])
    got = rounded(run.column("theoretical_occupancy"))
    tap.equal("barriers limit a traced kernel", got, runtimes_occupancy(run), run)


def facts_against_ncu():
    if not shutil.which("ncu"):
        return tap.skip("facts agree with ncu", "no ncu")
    names = (
        "launch__registers_per_thread,"
        "launch__registers_per_thread_allocated,launch__shared_mem_per_block_allocated,"
        "launch__shared_mem_per_block_driver,launch__shared_mem_per_block,launch__cluster_size,"
        "launch__occupancy_limit_registers,launch__occupancy_limit_warps,"
        "launch__occupancy_limit_blocks,launch__occupancy_limit_barriers,"
        f"launch__waves_per_multiprocessor,{OCCUPANCY},smsp__maximum_warps_avg_per_active_cycle,"
        "device__attribute_l2_cache_size,device__attribute_max_warps_per_multiprocessor"
    )
    options = ["--csv", "--print-units", "base", "--clock-control", "none", "--metrics", names]
    lines = execute(["ncu", *options, APP]).stdout.splitlines()
    theirs = list(csv.DictReader(line for line in lines if line.startswith('"')))
    run = Run(["-e", names], [APP])
    for name in names.split(","):
        cells = [row["Metric Value"] for row in theirs if row["Metric Name"] == name]
        want = [float(cell.replace(",", "")) for cell in cells]
        tap.equal(f"{name} agrees with ncu", rounded(run.column(name)), rounded(want), run)


def links():
    run = Run(["-e", f"pcie_total_data_received,{FADDS},threads_launched"], SEQUENCE)
    want = [256, 512, 250, 240, 768, 1024, 1280, 1536]
    tap.equal("counts beside a link's", run.column(FADDS), want, run)
    tap.equal("which has values", None in run.column("pcie_total_data_received"), False, run)


def groups():
    run = Run(["--group", "flops,memory,occupancy,stalls,roofline"], [APP])
    tap.equal("every group counts", [row["unmeasured"] for row in run.rows], ["", ""], run)
    tap.equal("with no tensor work here", run.column("flop_count_tensor"), [0, 0], run)


def filters():
    if not HAS_TRACE:
        return tap.skip("filters", "no tracing")
    run = Run(["-e", FADDS, "--nvtx", "inner/"], SEQUENCE)
    tap.equal("--nvtx inner/", run.column(FADDS), [768, 1024], run)
    tap.equal("the summary counts them", "2 of 8 launches matched" in run.messages, True, run)
    run = Run(["-e", FADDS, "--kernel", "regex:^pla"], [APP])
    tap.equal("--kernel regex:", run.column(FADDS), [57600], run)
    run = Run(["-e", FADDS, "--kernel", "absent"], [APP])
    tap.equal("no match is told", "None of 2 launches matched" in run.messages, True, run)


tap.run_all([facts, barriers_when_only_tracing, facts_against_ncu, links, groups, filters])
