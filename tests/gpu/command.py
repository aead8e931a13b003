"""`cudahook run` on unmodified programs whose counts are known."""

import os
import pty
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from profiled import BUILD, COMMAND, FADDS, INSTRUCTIONS, SCRATCH, Run, Tap, execute

APP = str(BUILD / "tests/gpu/command_app")
SEQUENCE = [256, 512, 250, 240, 768, 1024, 1280, 1536]
SUM = str(256 + 512 + 250 + 240 + 2 * 768 + 1024 + 1280)
ONE_PASS = ["-e", FADDS]
REPLAYED = ["-e", f"{FADDS},{INSTRUCTIONS},achieved_occupancy"]
HAS_TRACE = "timelines on" in execute([COMMAND, "doctor"]).stdout
tap = Tap()


def blocks(counts):
    return [(count + 255) // 256 for count in counts]


def check_sequence(name, run, counts):
    tap.equal(name, (run.column(FADDS), run.fields.get("sum")), (counts, SUM), run)


def runtimes():
    run = Run(REPLAYED, [APP, "sequence"])
    check_sequence("the shared runtime, replayed", run, SEQUENCE)
    tap.equal("small grids are blamed", {row["grid_too_small"] for row in run.rows}, {"yes"})
    tap.equal("no progress in a pipe", "\033" in run.messages, False, run)
    tap.equal("the summary names the kernels", "add_slowly" in run.messages, True, run)
    if HAS_TRACE:
        tap.equal("each row has its time", all(run.column("duration_ns")), True, run)
        kinds = [row["kind"] for row in run.table("copies")]
        tap.equal("and so have the fills and copies", kinds, ["fill", "fill", "dtoh"], run)
    run = Run(["-e", "threads_launched"], [APP + "_static", "sequence"])
    threads = [256 * count for count in blocks(SEQUENCE)]
    got = run.column("threads_launched"), run.fields.get("sum")
    tap.equal("the static runtime, counted live", got, (threads, SUM), run)


def tracing_alone():
    if not HAS_TRACE:
        return tap.skip("a run that only traces", "no tracing")
    run = Run([], [APP, "sequence"])
    tap.equal("each launch has an id of its own", len(set(run.column("correlation"))), 8, run)
    ranges = [row["ranges"] for row in run.rows]
    tap.equal("and its ranges", ranges, 4 * [""] + 2 * ["inner"] + 2 * [""], run)


def children():
    script = f"import os; os.chdir('/'); os.system('{APP} sequence && {APP} sequence')"
    run = Run([*ONE_PASS, "--count", "2"], ["python3", "-c", script])
    check_sequence("a script's child processes", run, 2 * SEQUENCE[:2])
    tap.equal("each is a process of its own", len({row["pid"] for row in run.rows}), 2)
    run = Run(REPLAYED, [APP, "worker"])
    tap.equal("a forked worker that ends with _exit", run.column(FADDS), 3 * [256], run)
    if HAS_TRACE:
        tap.equal("has its times too", all(run.column("duration_ns")), True, run)


def killed():
    live = ["-e", "threads_launched"]
    for name, options in ("SIGINT", REPLAYED), ("SIGTERM", live), ("SIGKILL", REPLAYED):
        run = Run(options, [APP, name])
        has_died = run.status in (-signal.Signals[name], 128 + signal.Signals[name])
        got = has_died, run.column(options[1].split(",")[0])
        tap.equal(f"values half a second before {name}", got, (True, [256, 256, 512, 512]))
        if HAS_TRACE:
            tap.equal("and each thread's times", all(run.column("duration_ns")), True)


def exit_during_a_replay():
    for mode in "pause", "pause_in_thread":
        run = Run(REPLAYED, [APP, mode], launcher=["timeout", "-s", "KILL", "10"])
        tap.equal(f"an exit after a {mode}", run.column(FADDS), [256, 256], run)


def filters():
    cases = [
        (["--kernel", "^add_slowly$"], [768]),
        (["--exclude", "slowly"], SEQUENCE[:4] + SEQUENCE[5:]),
        (["--skip", "1", "--count", "2"], [512, 250]),
        (["--per-class", "2"], SEQUENCE[:3] + SEQUENCE[4:]),
    ]
    if HAS_TRACE:
        cases += [(["--nvtx", "inner"], [768, 1024]), (["--profile-from-start=off"], [1280, 1536])]
    with ThreadPoolExecutor() as pool:
        traced = list(pool.map(lambda case: Run(case[0], [APP, "sequence"]), cases))
    for (options, counts), run in zip(cases, traced):
        name = " ".join(options)
        tap.equal(f"{name}, with no events", run.column("grid_x"), blocks(counts), run)
        check_sequence(name, Run(REPLAYED + options, [APP, "sequence"]), counts)


def graphs():
    run = Run(REPLAYED, [APP, "graphs"])
    counts = [256, 512, 250]
    tap.equal("each kernel of a graph", run.column(FADDS)[:6], 2 * counts, run)
    tap.equal("with the program's result", run.fields.get("sum"), str(3 * sum(counts)))
    marked = [row for row in run.rows[6:] if "cannot be replayed" in row["unmeasured"]]
    tap.equal("a graph that cannot be replayed is marked", bool(marked), True, run)
    tap.equal("and has no values", any(run.column(FADDS)[6:]), False, run)


def beside_papi():
    for attach, options in ("event", ONE_PASS), ("init", REPLAYED):
        run = Run(options, [APP, "papi"], {"PAPI_CUDAHOOK_ATTACH": attach})
        got = run.column(FADDS), run.fields.get("papi"), run.fields.get("sum")
        want = [256, 512, 512, 1024], "1024 2 0", "2304"
        tap.equal(f"a PAPI program that attaches at {attach}", got, want, run)


def unknown_event():
    run = Run(["--keep-going", "-e", f"ipx,{FADDS}"], [APP, "sequence"])
    check_sequence("--keep-going counts the known event", run, SEQUENCE)
    tap.equal("and leaves the other empty", set(run.column("ipx")), {None})
    tap.equal("with an error", [row["subject"] for row in run.table("errors")], ["ipx"])


def agrees_with_driver(row, blocks_per_sm):
    """The last two kernels prefer L1, and may get more shared memory than the driver's call says."""
    if ", 1024>" in row["kernel"]:
        return int(row["blocks_per_sm"]) >= blocks_per_sm
    return int(row["blocks_per_sm"]) == blocks_per_sm


def occupancy():
    traced = Run([], [APP, "occupancy"])
    counted = Run(["-e", "achieved_occupancy"], [APP, "occupancy"])
    for name, run in ("traced", traced), ("counted", counted):
        drivers = [int(line) for line in run.output.split()]
        wrong = [
            (row["kernel"], row["block_x"], row["dynamic_shared_bytes"], row["shared_config_bytes"])
            + (row["blocks_per_sm"], want)
            for row, want in zip(run.rows, drivers)
            if not agrees_with_driver(row, want)
        ]
        got = len(run.rows), wrong
        tap.equal(f"{len(drivers)} launches, {name}, as the driver", got, (len(drivers), []), run)
        limiters = {part for row in run.rows for part in row["limiter"].split("+")}
        tap.equal("with every limiter", len(limiters - {""}), 4)
    tap.equal("both runs agree", *(run.column("blocks_per_sm") for run in (traced, counted)))
    if HAS_TRACE:
        pairs = zip(counted.column("achieved_occupancy"), counted.column("theoretical_occupancy"))
        tap.equal("no launch achieves more", [(a, t) for a, t in pairs if a > 1.02 * t], [])


def two_ranks():
    if not shutil.which("mpirun"):
        return tap.skip("two ranks", "no mpirun")
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    run = Run(REPLAYED, [APP, "steadily"], as_root, ["mpirun", "--oversubscribe", "-n", "2"])
    tap.equal("two ranks share one folder", len(run.folders), 1, run)
    launches = sorted(int(line.split()[1]) for line in run.output.splitlines())
    ranks = [row["rank"] for row in run.rows]
    tap.equal("each has all its rows", sorted(map(ranks.count, "01")), launches, run)
    outcomes = {row[FADDS] or "another process" in row["unmeasured"] for row in run.rows}
    tap.equal("each row is right, or says who had the counters", outcomes - {True}, {"256"}, run)
    print("#", run.column(FADDS).count(None), "of", len(run.rows), "launches were marked")


def progress():
    terminal, ours = pty.openpty()
    command = [COMMAND, "run", "-q", "--group", "stalls", APP, "busily"]
    streams = {"stdin": ours, "stdout": subprocess.DEVNULL, "stderr": ours}
    with subprocess.Popen(["setsid", "-cw", *command], **streams, cwd=SCRATCH.name):
        os.close(ours)
        shown = b""
        try:
            while True:
                shown += os.read(terminal, 4096)
        except OSError:
            pass
    tap.equal("progress on a terminal", b"launches counted; replaying" in shown, True)
    tap.equal("is erased at the end", shown[-3:], b"\033[K")


def doctor():
    result = execute([COMMAND, "doctor"], {"LD_LIBRARY_PATH": with_papi_folder()})
    problems = [line for line in result.stdout.splitlines() if not line.startswith("ok")]
    tap.equal("doctor finds nothing wrong", (result.returncode, problems), (0, []))


def with_papi_folder():
    return f"{os.environ['PAPI_ROOT']}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}"


tap.run_all(
    [runtimes, tracing_alone, children, filters, graphs, beside_papi, unknown_event, occupancy]
    + [killed, exit_during_a_replay, two_ranks, progress, doctor]
)
