"""The training step with set NINE: its time, rows, loss and instruction counts beside ncu's."""

import csv
import shutil
import sys

from profiled import INSTRUCTIONS, TORCH_WORK, Run, execute, fields, set_nine

STEPS = 4
GATED = ["--profile-from-start", "off"]


def show(what, ours, peer="", ratio="", target=""):
    print(f"{what:<46} {ours:>9} {peer:>9} {ratio:>8}  {target}".rstrip())


def run_ncu(events):
    """Its program's fields, and the instructions of each kernel of the step."""
    options = ["--clock-control", "none", "--cache-control", "none", "--csv", *GATED]
    options += ["--print-units", "base", "--metrics", ",".join(events)]
    result = execute(["ncu", *options, *TORCH_WORK, "training"], seconds=600)
    if result.returncode:
        sys.exit(f"ncu failed:\n{result.stdout[-1000:]}{result.stderr[-1000:]}")
    table = csv.DictReader(line for line in result.stdout.splitlines() if line.startswith('"'))
    counts = [row["Metric Value"] for row in table if row["Metric Name"] == INSTRUCTIONS]
    return fields(result.stdout), [float(count.replace(",", "")) for count in counts[1:]]


def compare_counts(rows, steps, theirs):
    """A kernel is deterministic if it runs as many instructions in each of our steps."""
    steady = [i for i, counts in enumerate(zip(*steps)) if len(set(counts)) == 1]
    unequal = [i for i in steady if steps[0][i] != theirs[i]]
    show("deterministic kernels with ncu's instructions", len(steady) - len(unequal), len(steady))
    for i in unequal:
        print(f"  {steps[0][i]:.0f} beside {theirs[i]:.0f}: {rows[i]['kernel'][:100]}")
    others = [i for i in range(len(theirs)) if i not in steady and steps[0][i]]
    gaps = [abs(steps[0][i] / theirs[i] - 1) for i in others]
    show(f"largest difference among the other {len(gaps)}", f"{max(gaps, default=0):.2%}")


def time_set_ten(nine):
    ten = ",".join(event for event in nine if "sm__throughput" not in event)
    run = Run([*GATED, "-e", ten], [*TORCH_WORK, "training", "3"])
    show("set TEN: seconds of the first counted step", f"{float(run.fields['seconds']):.3f}")
    show("set TEN: of a later one", f"{float(run.fields['later_seconds']):.3f}", "", "", "0.45")


def main():
    events = set_nine()
    plain = fields(execute([*TORCH_WORK, "training"], check=True).stdout)
    run = Run([*GATED, "-e", ",".join(events)], [*TORCH_WORK, "training", str(STEPS)])
    if run.status or not run.rows:
        sys.exit(run.details())
    size = (len(run.rows) - 1) // STEPS
    rows, counts = run.rows[1 : 1 + size], run.column(INSTRUCTIONS)
    steps = [counts[1 + i * size : 1 + (i + 1) * size] for i in range(STEPS)]
    full = sum(all(row[event] for event in events) for row in rows)
    seconds = float(run.fields["seconds"])
    show("a PyTorch training step, set NINE", "cudahook", "peer", "ratio", "target")
    show("seconds, beside no profiler", f"{seconds:.3f}", f"{float(plain['seconds']):.4f}")
    losses = [float.fromhex(source["loss"]) for source in (run.fields, plain)]
    show("loss, beside no profiler", *(f"{loss:.6f}" for loss in losses), "", "the same")
    time_set_ten(events)
    if not shutil.which("ncu"):
        return show("kernels with every value (SKIP: no ncu)", full)
    peer, theirs = run_ncu(events)
    slow = float(peer["seconds"])
    show("seconds, beside ncu", f"{seconds:.3f}", f"{slow:.1f}", f"{slow / seconds:.3g} x", "15 x")
    start_ups = [f"{float(source['start_up']):.2f}" for source in (run.fields, peer)]
    show("start-up: the first launch (s)", *start_ups)
    show("kernels with every value", full, len(theirs), "", "all")
    if size == len(theirs):
        compare_counts(rows, steps, theirs)


main()
