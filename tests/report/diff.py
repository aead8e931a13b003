"""`cudahook diff`, on runs whose answers are known."""

import json
import re

from support import by_name, check, command, contains, done, equal, pick
from written_run import Run

EVENTS = "flop_count_sp", "dram_read_bytes", "dram_write_bytes"


def run_of(name, kernels, **options):
    run = Run(name, **options)
    for kernel, times in kernels.items():
        for i, ns in enumerate(times):
            run.push(f"{kernel.split('(')[0]} {i}")
            run.launch(kernel, ns)
            run.pop()
    return run.save()


def diff(*arguments):
    return json.loads(command("diff", "--json", *arguments).stdout)


def status(*arguments):
    return command("diff", *arguments, succeeds=False).returncode


STEADY, NOISY = [10000, 10010, 9990] * 3, [5000, 15000, 10000] * 3
A = run_of(
    "a",
    {"slower": STEADY, "faster(int)": STEADY, "noisy": NOISY, "same": STEADY, "gone": [500]},
)
B = run_of(
    "b",
    {
        "slower": [ns + 1000 for ns in STEADY],
        "faster(int, long)": [ns // 2 for ns in STEADY],
        "noisy": [ns + 1000 for ns in NOISY],
        "same": [ns + 100 for ns in STEADY],
        "new": [700],
    },
)


def test_times():
    data = diff(A, B)
    kernels = by_name(data["kernels"])
    want = {name: name for name in ("faster", "slower", "new", "gone", "same")} | {"noisy": "same"}
    equal("a change is told from spread", {k: row["verdict"] for k, row in kernels.items()}, want)
    equal("the greatest comes first", list(kernels)[:2], ["faster", "slower"])
    equal("with its size", [round(kernels[k]["percent"]) for k in ("faster", "slower")], [-50, 10])
    got = [kernels["faster"][side]["full_name"] for side in "ab"]
    equal("a new parameter is the same kernel", got, ["faster(int)", "faster(int, long)"])
    got = {name: row["verdict"] for name, row in by_name(data["ranges"]).items()}
    equal("ranges are paired without their numbers", got, {f"{k} #": v for k, v in want.items()})
    equal("like runs have no warning", data["warnings"], [])
    text = command("diff", A, B).stdout
    check(
        "the text has it", re.search(r"90.0 us +99.0 us +\+10.0% .* slower +slower\n", text), text
    )
    equal("a run is like itself", {row["verdict"] for row in diff(A, A)["kernels"]}, {"same"})
    equal(
        "a filter narrows both", list(by_name(diff("--kernel", "^sl", A, B)["kernels"])), ["slower"]
    )


def test_lambdas():
    def lambdas(name, *numbers):
        return run_of(name, {f"void run<f()::{{lambda()#{n}}}>()": STEADY for n in numbers})

    got = [row["verdict"] for row in diff(lambdas("l1", 1, 2), lambdas("l2", 1, 3))["kernels"]]
    equal("a function's one lambda that is left is paired", got, ["same", "same"])
    got = [row["verdict"] for row in diff(lambdas("l3", 1, 2), lambdas("l4", 3))["kernels"]]
    equal("but none is guessed among several", sorted(got), ["gone", "gone", "new"])


def counted(name, ns, values, **options):
    run = Run(name, EVENTS, **options)
    for _ in range(3):
        run.launch("work", ns, values, blocks=8 if ns > 20000 else 800)
    return run.save()


def test_counters_and_findings():
    before, after = counted("c1", 90000, [100, 9e6, 0]), counted("c2", 10000, [101, 8e6, 0])
    data = diff(before, after)
    got = [pick(row, "name", "a", "b") for row in data["kernels"][0]["counters"]]
    equal("only counters that changed are listed", got, [["dram_read_bytes", 9e6, 8e6]])
    got = {row["rule"]: row["state"] for row in data["findings"]}
    equal("findings come and go", got, {"small_grid": "gone", "dram_bound": "new"})
    equal("or stay", [row["state"] for row in diff(after, after)["findings"]], ["stays"])
    contains("the text has them", command("diff", before, after).stdout, "gone  The grid is too")

    other = counted("c3", 10000, [1, 1, 1], gpu="Other GPU")
    contains("another GPU is warned of", diff(after, other)["warnings"][0], "B's is Other GPU")
    contains("and another method", diff(A, after)["warnings"][0], "A is not counted")


def test_rates():
    before = counted("r1", 10000, [100, 4e6, 0])
    for ns, is_shown in (9500, False), (5000, True):
        text = command("diff", before, counted(f"r{ns}", ns, [100, 4e6, 0])).stdout
        got = "faster" in text, "GB/s" in text
        equal("only a rate that changed much is shown", got, (True, is_shown))


def test_missing_times():
    run = Run("partly", EVENTS)
    for ns in 10000, 0, 0:
        run.launch("work", ns, [1, 1, 1])
    partly, whole = run.save(), counted("whole", 10000, [1, 1, 1])
    data = diff(partly, whole)
    got = [data[key][0]["verdict"] for key in ("totals", "kernels")]
    equal("launches with no times make nothing slower", got, ["untimed"] * 2)
    equal("and pass no check", status("--fail-over", "5", whole, partly), 1)


def test_fail_over():
    result = command("diff", "--fail-over", "5", A, B, succeeds=False)
    equal("a slower kernel fails", (result.returncode, "10.0%" in result.stderr), (3, True))
    equal("within the limit it passes", status("--fail-over", "11%", A, B), 0)
    equal("spread does not fail", status("--fail-over", "1", "--kernel", "noisy", A, B), 0)
    equal("with no limit nothing fails", status(A, B), 0)
    few, more = run_of("few", {"a": STEADY}), run_of("more", {"a": STEADY, "b": STEADY})
    equal("a new kernel counts in the total", status("--fail-over", "50", few, more), 3)
    cut = Run("cut")
    cut.launch("slower", 1)
    equal(
        "a run that was cut short does not pass", status("--fail-over", "5", A, cut.save(False)), 1
    )
    equal(
        "nor a filter that matches nothing", status("--fail-over", "5", "--kernel", "zz", A, B), 1
    )


def test_arguments():
    for arguments, want, message in [
        ([A], 2, "two run folders"),
        (["--fail-over", "-1", A, B], 2, "a percentage"),
        (["--fail-over", "5x", A, B], 2, "a percentage"),
        ([A, "absent"], 1, "absent"),
    ]:
        result = command("diff", *arguments, succeeds=False)
        check(f"refuses: {message}", result.returncode == want and message in result.stderr, result)
    command("diff", "--html", A, B)
    check("the page goes into B", (B / "diff.html").exists())


test_times()
test_lambdas()
test_counters_and_findings()
test_rates()
test_missing_times()
test_fail_over()
test_arguments()
done()
