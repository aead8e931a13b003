"""The sample method beside replay: each row is exact or marked."""

import re
import subprocess

from profiled import BUILD, COMMAND, Run, Tap, execute

APP = str(BUILD / "tests/gpu/sampled_app")
OVERVIEW = ["--group", "overview"]
SAMPLED = [*OVERVIEW, "--method", "sample"]
PEERS = {
    "l2_hit_percent": "lts__t_sector_hit_rate.pct",
    "tensor_busy_percent": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "fp64_busy_percent": "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed",
}
tap = Tap()


def true_instructions(case):
    return Run(["-e", "inst_executed"], [APP, case]).column("inst_executed")


def undisturbed(options, case):
    """The driver's own copies and changes of context mark a row now and then, by chance."""
    for _ in range(3):
        run = Run(options, [APP, case], {"CUDA_MODULE_LOADING": "EAGER"})
        if not any(re.match("a copy|another process", row["unmeasured"]) for row in run.rows):
            break
    return run


def wrong_rows(run, truth):
    """Those with a value that is not the true one, or with neither a value nor a cause."""
    rows = zip(run.column("inst_executed"), truth, run.rows, strict=True)
    return [i for i, (got, want, row) in enumerate(rows) if got != want and not row["unmeasured"]]


def differences(run, name, peer, peer_name, is_chosen):
    pairs = zip(run.column(name), peer.column(peer_name), peer.rows)
    return [(got, want) for got, want, row in pairs if is_chosen(row)]


def beside_replay():
    run = undisturbed(OVERVIEW, "mixed")
    tap.equal("overview is sampled", {row["method"] for row in run.rows}, {"sample"}, run)
    names = "inst_executed,dram_read_bytes,achieved_occupancy,gpu__time_duration.sum"
    peer = Run(["--method", "replay", "-e", names], [APP, "mixed"])
    tap.equal("instructions", run.column("inst_executed"), peer.column("inst_executed"), run)
    pairs = differences(
        run, "dram_read_bytes", peer, "dram_read_bytes", lambda row: int(row["grid_x"]) > 100000
    )
    tap.equal("DRAM bytes read", [abs(got / want - 1) < 0.02 for got, want in pairs], [True] * 2)
    # That of a short kernel varies by more from run to run, but to neither side.
    occupancy = run, "achieved_occupancy", peer, "achieved_occupancy"
    pairs = differences(*occupancy, lambda row: int(row["duration_ns"]) > 10000)
    tap.equal("occupancy", [pair for pair in pairs if abs(pair[0] - pair[1]) > 3], [])
    gaps = [got - want for got, want in differences(*occupancy, lambda row: True)]
    tap.equal("and on average, with the short kernels", abs(sum(gaps) / len(gaps)) < 1.5, True)
    print("# occupancy beside replay's:", *(f"{gap:.1f}" for gap in gaps))
    peer = Run(["--method", "replay", "-e", ",".join(PEERS.values())], [APP, "mixed"])
    for name, peer_name in PEERS.items():
        pairs = differences(
            run,
            name,
            peer,
            peer_name,
            lambda row: int(row["duration_ns"]) > 50000
            and (name == "l2_hit_percent") == ("stream" in row["kernel"]),
        )
        far = [pair for pair in pairs if abs(pair[0] - pair[1]) > 5]
        tap.equal(name, (far, max(want for _, want in pairs) > 30), ([], True))
    trace = execute([COMMAND, "export", "--format", "chrome", *run.folders]).stdout
    tap.equal("the timeline has tracks", "DRAM" in trace, True, run)


def streams():
    run = undisturbed(SAMPLED, "streams")
    tap.equal("two streams", run.column("inst_executed"), true_instructions("streams"), run)


def busy():
    run, truth = undisturbed(SAMPLED, "busy"), true_instructions("busy")
    tap.equal("long kernels on every SM", run.column("inst_executed"), truth, run)
    run = Run(SAMPLED, [APP, "busy"], {"PAPI_CUDAHOOK_SAMPLE_US": "100"})
    tap.equal("are exact or marked at 100 us", wrong_rows(run, truth), [], run)


def copies():
    run = Run(SAMPLED, [APP, "copying"])
    rows = zip(run.column("dram_read_bytes"), run.rows)
    spoilt = [read for read, row in rows if not row["unmeasured"] and read > 1e6]
    tap.equal("no row has a copy's bytes", spoilt, [], run)
    tap.equal("the copy is named", any("a copy" in row["unmeasured"] for row in run.rows), True, run)


def graphs():
    run = Run(SAMPLED, [APP, "graph"])
    methods = [row["method"] for row in run.rows]
    tap.equal("a graph's kernels are marked", methods, ["sample", *[""] * 12, "sample"], run)
    run = Run(OVERVIEW, [APP, "graph"])
    tap.equal("or exact", wrong_rows(run, true_instructions("graph")), [], run)
    methods = [row["method"] for row in run.rows]
    tap.equal("its first launches are replayed", methods[:7], ["sample", *["replay"] * 6], run)
    tap.equal("and sampling goes on", methods[-1], "sample", run)


def waiting():
    for options in SAMPLED, OVERVIEW:
        run = Run(options, [APP, "waiting"], {"PAPI_CUDAHOOK_WAIT_MS": "200"})
        tap.equal("kernels that wait for each other end", run.fields.get("done"), "yes", run)


def long_run():
    run = Run(OVERVIEW, [APP, "long"])
    counts = {(row["grid_x"], row["inst_executed"]) for row in run.rows if not row["unmeasured"]}
    tap.equal("each of 11 classes has rows, which agree", len(counts), 11, run)
    tap.equal("the last class too", bool(run.rows[-1]["inst_executed"]), True, run)
    causes = {row["unmeasured"].partition(":")[0] for row in run.rows} - {""}
    tap.equal("the rest are marked", "it fell between two bursts of sampling" in causes, True, run)


def another_process():
    truth = true_instructions("beside")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([APP, "neighbour"], **pipes) as neighbour:
        neighbour.stdout.readline()
        run = Run(SAMPLED, [APP, "beside"])
    tap.equal("beside another process, no row is wrong", wrong_rows(run, truth), [], run)
    is_named = any("another process" in row["unmeasured"] for row in run.rows)
    tap.equal("and it is named", is_named, True, run)


tap.run_all([beside_replay, streams, busy, copies, graphs, waiting, long_run, another_process])
