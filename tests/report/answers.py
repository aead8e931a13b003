"""Wall time, groupings, filters, call sites and estimates, on runs whose answers are known."""

import csv
import re
import subprocess

from support import SCRATCH, check, command, contains, done, equal, pick, report, report_json, skip
from written_run import PAGEABLE, Run

EVENTS = "flop_count_sp", "dram_read_bytes", "dram_write_bytes"


def test_wall():
    run = Run("wall")
    run.call("memory", 10**6)
    run.launch("first", 3000)
    run.now -= 2000
    run.launch("beside it", 1000)
    run.now += 1000
    run.upload(1 << 20, 500, call_ns=70)
    run.call("memory", 600)
    run.own_work("replay", 40)
    run.call("sync", 80)
    run.pause(10**7)
    run.now += 900
    run.launch("last", 2000, call_ns=50)
    run.call("sync", 10**6)
    wall = report_json(run.save())["wall"]
    want = {"kernels": 5000, "copies": 500, "idle_launching": 50, "idle_copying": 70}
    want |= {"idle_allocating": 600, "idle_waiting": 80, "idle_host": 900}
    equal("each instant counts once, for what was under way", wall["parts"], want)
    got = pick(wall, "total_ns", "idle_ns", "cudahook_ns")
    equal("pauses, set-up and our own work are left out", got, [7200, 1700, 40])


def rules_of(data):
    return [finding["rule"] for finding in data["findings"]]


def test_own_launch_costs():
    def launches(name, events=(), domain=""):
        run = Run(name, events)
        run.push("aten::add", domain)
        for _ in range(200):
            run.launch("work", 5000, [1] * len(events) or None, call_ns=5000)
        run.pop()
        return report_json(run.save())

    equal("a trace shows launch overhead", rules_of(launches("traced")), ["launch_overhead"])
    counted = launches("counted", EVENTS)
    got = rules_of(counted), counted["next_steps"][-1]["command"]
    equal("a count is not blamed on the program", got, ([], "cudahook run -- ./app"))
    equal("nor are labels", rules_of(launches("labelled", domain="op")), [])


def test_next_step():
    for ns, want in (9000, False), (11000, True):
        run = Run(f"undecided{ns}")
        run.launch("long enough to judge", ns)
        for _ in range(100 - ns // 1000):
            run.launch("short", 1000)
        got = any("diagnose" in step["command"] for step in report_json(run.save())["next_steps"])
        equal(f"whether {ns // 1000}% of the time is worth another run", got, want)


def test_verdicts():
    """The GPU holds 800 blocks at once, and moves 1,000 bytes a nanosecond."""
    run = Run("verdicts", (*EVENTS, "achieved_occupancy"))
    run.launch("few", 2000, [1, 2000 * 610, 0, 50], blocks=630)
    run.launch("nearly enough", 1000, [1, 1000 * 590, 0, 50], blocks=780)
    folder = run.save()
    got = [row["grid_too_small"] for row in table("kernels", folder)]
    equal("a grid that nearly fills the GPU is not blamed", got, ["yes", "no"])
    got = [row["points"][0]["roof_kind"] for row in report_json(folder)["roofline"]]
    equal("a roof is named from 60% on", got, ["memory", None])


def frames(line, *inner):
    runtime = ("/bin/app", "cudaLaunchKernel", "", 0)
    return [runtime, *inner, ("/bin/app", "solve(Mesh&)", "solve.cu", line)]


def test_small_copies():
    run = Run("copies", command=("./app", "a b"))
    for _ in range(100):
        run.upload(8, 1000, PAGEABLE, call_ns=4700, stack=frames(7))
        stub = ("/bin/app", "step(float*)", "kernels.cu", 3)
        run.launch("step(float*)", 4300, stack=frames(9, stub))
    run.upload(8, 0, stack=frames(20))
    folder = run.save()
    data = report_json(folder)
    got = pick(data["findings"][0], "rule", "stake_ns", "line")
    equal("small copies come first", got, ["small_copies", 565300, "solve.cu:7 in solve"])
    text = report(folder).stdout
    first_screen = "\n".join(text.splitlines()[:24])
    for part in "GPU was idle", "101 copies of under 64 KiB", "from solve.cu:7", "#1 step":
        contains(f"the first screen has '{part.lstrip('#')}'", first_screen, part)
    want = "cudahook run --group diagnose --per-class 1 -- ./app 'a b'"
    equal("the command for what is missing", data["next_steps"][0]["command"], want)
    sites = [pick(site, "line", "kernel") for site in data["call_sites"]]
    equal("a launch is put down to its caller", sites[0], ["solve.cu:9 in solve", 1])
    lines = report("--by", "line", folder).stdout
    check(
        "--by line has both", re.search(r"100 +4.30 us.*:9 .*\n.* 100 +100 us.*:7 ", lines), lines
    )

    stack = table("calls", folder)[1]["stack"]
    rows = table("stacks", folder)
    got = [pick(row, "depth", "file", "line") for row in rows if row["stack"] == stack]
    equal("exports have stacks", got[1:], [["1", "kernels.cu", "3"], ["2", "solve.cu", "9"]])


PROGRAM = r"""#include <stdio.h>
__attribute__((noinline)) void driver(void) { printf("%p", __builtin_return_address(0)); }
__attribute__((always_inline)) static inline void cudaLaunch(void) { driver(); }
int main(void) {
    cudaLaunch();
    return 0;
}
"""


def test_naming():
    """`run` names the frames of whatever file its program leaves."""
    (SCRATCH / "app.c").write_text(PROGRAM)
    for flag, want in ("-g", r"(.*/)?app.c:5 in main"), ("-g0", "main in app"), ("-s", ""):
        subprocess.run(["cc", flag, "-no-pie", "-o", "app", "app.c"], cwd=SCRATCH, check=True)
        address = subprocess.check_output([SCRATCH / "app"], text=True)
        run = Run("unnamed")
        run.launch("work", 1000, stack=f"1 /absent/libx.so\n{address[2:]} {SCRATCH}/app\n")
        script = f"cp {run.save()}/run.cudahook $PAPI_CUDAHOOK_TRACE"
        arguments = "--call-stacks", "--replace", "-o", "named-frames", "sh", "-c", script
        result = command("run", *arguments, succeeds=False)
        if "needs a build" in result.stderr or "need a build" in result.stderr:
            return skip("naming frames", "built without libdw or tracing")
        got = "".join(line["name"] for line in report_json("named-frames")["lines"])
        check(f"a program built with {flag} has what it can", re.fullmatch(want, got), got)


def test_lambdas():
    run = Run("lambdas", EVENTS)
    helper = "/bin/app", "each<Body>", "each.h", 5
    for number, ns in (1, 2000), (2, 3000):
        name = f"void body<solve(Mesh&)::{{lambda(int)#{number}}}>()"
        run.launch(name, ns, [1, 800 * ns, 0], stack=frames(10 * number, helper))
    run.launch("other()", 4000, [1, 3.2e6, 0])
    for _ in range(10):
        run.call("memory", 10, stack=frames(30))
    run.call("memory", 9000, stack=frames(40))
    run.launch("other()", 1, [1, 800, 0])
    folder = run.save()
    allocations, joined, _ = report_json(folder)["findings"]
    equal("allocations have their line", allocations["line"], "solve.cu:30 in solve")
    got = joined["function"], joined["stake_ns"], [row["stake_ns"] for row in joined["kernels"]]
    equal("a function's kernels make one finding", got, ("solve", 1000, [600, 400]))
    equal("a lambda has its own line, not its helper's", joined["line"], "solve.cu:20 in solve")
    contains("the text names the others", report(folder).stdout, "With 1 more like it (#3)")


def test_ranges_and_filters():
    run = Run("operators")
    for i in range(30):
        run.push(f"step {i}")
        run.push(f"aten::linear, seq = {i}, op_id = {2 * i}, sizes = [[{i}, 8]]")
        run.push(f"aten::conv2d, op_id = {2 * i + 1}")
        run.launch("gemm", 3000)
        run.pop()
        run.launch("bias", 1000)
        run.pop()
        run.upload(1 << 20, 100)
        run.launch("bias", 1000)
        run.pop()
    folder = run.save()
    equal("each name is a row", len(report_json(folder)["ranges"]), 90)
    contains("which points to the joined table", report(folder).stdout, "--by range")
    ranges = report_json("--by", "range", folder)["ranges"]
    got = [[*pick(row, "name", "launches", "direct_gpu_ns")] for row in ranges]
    want = [["step #", 90, 30000], ["aten::linear", 60, 30000], ["aten::conv2d", 30, 90000]]
    equal("--by range takes out running numbers", got, want)

    for options, want in {
        ("--kernel", "^bi"): [60, 0],
        ("--nvtx", "aten::linear"): [60, 0],
        ("--nvtx", "step 3"): [3, 1],
        ("--nvtx", "aten::linear", "--kernel", "bias"): [30, 0],
        ("--nvtx", "aten::linear/", "--kernel", "regex:^bi"): [30, 0],
        ("--nvtx", "absent"): [0, 0],
    }.items():
        data = report_json(*options, folder)
        got = [data["total"]["launches"], sum(row["count"] for row in data["copies"])]
        equal(f"{' '.join(options)} keeps its launches and copies", got, want)
        contains("and says so", data["warnings"][0], f"{want[0]} of 90 launches")
    for options in ["--kernel", "("], ["--by", "colour"], ["--nvtx", "a", "--nvtx", "b"]:
        result = report(*options, folder, succeeds=False)
        check(f"refuses {options}", result.returncode == 2 and options[0] in result.stderr, result)


def classes(name, selection):
    """One kernel has a class of 10 launches, of which 2 are counted, and one of 90, with 1."""
    run = Run(name, EVENTS, selection)
    run.launch("work", 10000, [100, 8e6, 0], blocks=8000)
    run.launch("work", 10000, [300, 8e6, 0], blocks=8000)
    run.launch("work", 1000, [10, 1e5, 0])
    run.push("later")
    for i in range(97):
        run.launch("work", *((10000, None, 8000) if i < 8 else (1000, None, 800)))
    run.pop()
    run.launch("never counted", 1000)
    return run.save()


def test_per_class():
    folder = classes("classes", "--per-class 2")
    data = report_json(folder)
    kernel, total = data["kernels"][0], data["total"]
    keys = "value", "launches", "partial", "estimate"
    equal("the count stays", pick(kernel["events"][EVENTS[0]], *keys), [410, 3, True, False])
    estimate = kernel["estimates"][EVENTS[0]]
    equal("each class is scaled by itself", pick(estimate, *keys), [2900, 100, False, True])
    equal("one count gives no spread", pick(estimate, "coverage", "low"), [0.03, None])
    large = data["occupancy"][0]["estimates"][EVENTS[0]]
    equal("two do", pick(large, "value", "low", "high"), [2000, 1200, 2800])
    got = pick(total["estimates"][EVENTS[0]], *keys)
    equal("the total leaves out a class with no count", got, [2900, 100, True, True])
    later = data["ranges"][0]
    got = later["events"][EVENTS[0]], later["estimates"][EVENTS[0]]["value"]
    equal("a range is estimated from launches outside it", got, (None, 8 * 200 + 89 * 10))
    got = kernel["rates"]["estimate"], round(kernel["rates"]["dram_bytes_per_second"] / 1e9)
    equal("rates weigh each class by its launches", got, (True, round(8.9e7 / 190000)))
    got = pick(data["findings"][1], "rule", "stake_ns", "estimate")
    equal("a finding has its whole class at stake", got, ["dram_bound", 20000, True])
    text = report(folder).stdout
    for name, pattern in {
        "the whole run": r"whole run\n.*\n +410\* +~2,900\* flop_count_sp \(counted in 3 of 100",
        "a kernel's estimate": r" 410\* +~2,900  flop_count_sp .*spread not known",
        "a rate": r"~468 GB/s",
        "what the mark means": r"! ~ marks an estimate",
    }.items():
        check(f"the text has {name}", re.search(pattern, text), text)

    folder = classes("first", "--count 3")
    equal("no other filter is scaled up", report_json(folder)["total"]["estimates"], {})
    check("or marked", "~" not in report(folder).stdout)


def test_rotate():
    """The first 4 launches have the mean of one cycle of passes, and the other 16 of a second."""
    run = Run("rotated", EVENTS)
    for i in range(20):
        values, coverage = ([1e5, 6e5, 2e5], 1 / 4) if i < 4 else ([2e5, 6e5, 2e5], 2 / 20)
        run.launch("work", 1000 + i % 2, values, method="rotate", coverage=coverage)
    run.launch("one pass", 100, [7, 0, 0], method="rotate")
    folder = run.save()
    data = report_json(folder)
    for row in data["occupancy"][0], data["kernels"][0]:
        got = [pick(row["events"][event], "value", "estimate") for event in EVENTS]
        equal("every event is an estimate", got, [[3.6e6, True], [1.2e7, True], [4e6, True]])
        stat = row["events"][EVENTS[0]]
        got = round(stat["coverage"], 9), stat["min"], stat["max"]
        equal("with its class's last coverage, and its spread", got, (0.1, 1e5, 2e5))
    got = pick(data["kernels"][1]["events"][EVENTS[0]], "estimate", "has_spread")
    equal("even where the coverage is 1", got, [True, False])
    marked = data["roofline"][0], data["findings"][0], data["kernels"][0]["rates"]
    equal("so is all that follows from them", [row["estimate"] for row in marked], [True] * 3)
    text = report(folder).stdout
    for part in (
        "~3,600,000  flop_count_sp (counted in 2 of 20 launches; 100,000 to 200,000 a launch)",
        "~7  flop_count_sp (counted in 1 of 1 launch; spread not known)",
        "20 launches (1.00 us to 1.00 us each)",
        "Counters of the whole run",
    ):
        contains(f"the text has '{part}'", text, part)


def table(name, folder):
    return list(csv.DictReader(command("export", "-t", name, folder).stdout.splitlines()))


def per_range(name, flops):
    """Each step has two stretches: one launch of its own, and two in a range inside it."""
    run = Run(name, ("flop_count_sp", "achieved_occupancy"))
    for index, term in enumerate(("warps", "cycles")):
        run.write("term", "II", 2 + index, run.text(term))
    run.write("recipe", "II", 1, run.text("warps cycles /"))
    for step in 1, 2:
        run.push("step")
        run.launch("a", 1000, [step, 10, 10, 1], call_ns=5, in_range=True)
        run.push("inner")
        run.launch("a", 1000, [flops * step, 50, 150, 3], call_ns=5, in_range=True)
        run.launch("b", 1000, [0, None, 0, 0], call_ns=5, in_range=True)
        run.pop()
        run.pop()
    return run.save()


def test_per_range():
    folder = per_range("stretches", 100)
    data = report_json(folder)
    got = [
        [pick(s, "value", "partial", "max") for s in row["events"].values()]
        for row in data["ranges"]
    ]
    want = [[[303, False, None], [40, False, None]], [[300, False, None], [50, False, None]]]
    equal("ranges have the totals of their stretches", got, want)
    got = {stat for row in data["kernels"] + data["functions"] for stat in row["events"].values()}
    equal("no kernel has them", (got, data["occupancy"][0]["achieved"]), ({None}, None))
    equal("or is unmeasured", pick(data["total"], "measured", "in_ranges", "unmeasured"), [6, 6, 0])
    filtered = report_json("--kernel", "a", folder)["ranges"][0]["events"]
    equal("--kernel cannot share them out", set(filtered.values()), {None})
    text = report(folder).stdout
    check("the text has ranges first", 0 < text.find("303  flop") < text.find("\nKernels\n"), text)
    got = {tuple(pick(row, "flop_count_sp", "unmeasured")) for row in table("kernels", folder)}
    equal("the kernels table has none", got, {("", "")})
    columns = "name", "measured", "flop_count_sp", "achieved_occupancy"
    got = [" ".join(pick(row, *columns)) for row in table("ranges", folder)]
    want = ["inner 2 100 50", "step 3 101 40", "inner 2 200 50", "step 3 202 40"]
    equal("the ranges table has each range's", got, want)
    check(
        "the timeline has none",
        "flop_count" not in command("export", "-f", "chrome", folder).stdout,
    )
    contains("diff has them", command("diff", folder, per_range("more", 200)).stdout, "75 -> 150")


def test_patched():
    run = Run("patched")
    run.own_work("patched kernels", 0)
    run.launch("work", 1000)
    data = report_json(run.save())
    equal("patched kernels are known", data["wall"]["patched_kernels"], True)
    contains("and their times not called the program's", data["warnings"][0], "took longer")


def test_moved_managed():
    run = Run("moved", EVENTS)
    run.own_work("moved managed memory", 0)
    run.launch("work", 1000, [1, 1, 1])
    folder = run.save()
    data = report_json(folder)
    equal("the JSON knows of moved memory", data["wall"]["lacks_page_faults"], True)
    equal("and how to get true times", data["next_steps"][-1]["command"], "cudahook run -- ./app")
    for what, text in {
        "report": report(folder).stdout,
        "export": command("export", "-f", "chrome", folder).stderr,
        "diff": command("diff", folder, folder).stdout,
    }.items():
        check(
            f"{what} says what times lack",
            re.search("not the program's own.*lack page", text),
            text,
        )
    result = command("diff", "--fail-over", "5", folder, folder, succeeds=False)
    equal("they pass no check", (result.returncode, "no events" in result.stderr), (1, True))

    run = Run("named")
    run.push("moved managed memory")
    run.launch("work", 1000)
    run.pop()
    equal("a range of that name is no such thing", report_json(run.save())["warnings"], [])


def test_daemon_beside_the_program():
    daemon = Run("daemon", command=("orted", "--hnp")).save() / "run.cudahook"
    run = Run("singleton", command=("./app", "input"))
    run.launch("work", 1000)
    folder = run.save()
    daemon.rename(folder / "first.cudahook")
    data = report_json(folder)
    equal("a daemon is the first process", data["processes"][0]["command"], "orted --hnp")
    equal("but the run is the program's", data["command"], "./app input")
    equal("in the text too", report(folder).stdout.splitlines()[0], "./app input")
    got = {step["command"].partition(" -- ")[2] for step in data["next_steps"]}
    equal("and in what to run next", got, {"./app input"})


test_wall()
test_daemon_beside_the_program()
test_own_launch_costs()
test_next_step()
test_verdicts()
test_small_copies()
test_naming()
test_lambdas()
test_ranges_and_filters()
test_per_class()
test_rotate()
test_per_range()
test_patched()
test_moved_managed()
done()
