"""Each rule of the report, on its planted fault and the mended twin, as a GPU ran them."""

import csv
import json
import re

from support import RECORDED, SOURCE, by_name, check, command, done, equal, report, report_json

KEPT = SOURCE / "tests/data/findings"
RULES = re.findall(r"^RULE\((\w+), (\w+),", (SOURCE / "utils/analyse/rules.def").read_text(), re.M)


def rules_of(twin, run, kernel):
    """Those that fire on a kernel, or with none, on the run."""
    findings = report_json(KEPT / twin / run)["findings"]
    return [finding["rule"] for finding in findings if finding["function"] == kernel]


def test_rules():
    check("the rules were found", len(RULES) >= 19, RULES)
    causes = {rule for rule, kind in RULES if kind == "CAUSE"}
    for rule, kind in RULES:
        case = (rule, None) if kind == "RUN" else ("kernels", rule)
        if rule == "short_launches":
            case = "launch_overhead", "increment"
        equal(
            f"{rule} fires on its fault, and no other rule does", rules_of("planted", *case), [rule]
        )
        equal(
            "and neither it nor a fault on the twin",
            {rule, *causes} & {*rules_of("mended", *case)},
            set(),
        )


def test_stakes():
    folders = [KEPT / twin / "kernels" for twin in ("planted", "mended")]
    changes = by_name(json.loads(command("diff", "--json", *folders).stdout)["kernels"])
    findings = [row for row in report_json(folders[0])["findings"] if row["kernel"]]
    causes = [row for row in findings if (row["rule"], "CAUSE") in RULES]
    equal(
        "each fix is seen to help", {changes[row["rule"]]["verdict"] for row in causes}, {"faster"}
    )
    for finding in causes:
        a, b = (changes[finding["rule"]][side]["gpu_ns"] for side in "ab")
        share = (a - b) / finding["stake_ns"]
        check(f"mending {finding['rule']} saves about its stake", 0.5 < share < 1.1, share)


def test_texts():
    folder = KEPT / "planted/kernels"
    data, text = report_json(folder), " ".join(report("--top", "0", folder).stdout.split())
    absent = [row for row in data["findings"] if row["evidence"] not in text]
    equal("the text has the JSON's findings", absent, [])
    equal(
        "diagnose leaves nothing undecided",
        [s for s in data["next_steps"] if "diagnose" in s["command"]],
        [],
    )
    check(
        "a kernel at the DRAM's peak is done", re.search(r"Done: [^#]*#\d+ dram_bound", text), text
    )
    source = (SOURCE / "tests/report/faults.cu").read_text().splitlines()
    for finding in data["findings"]:
        line = source[int(re.search(r"faults.cu:(\d+)", finding["line"])[1]) - 1]
        check(
            f"{finding['rule']} has the line of its launch", f"{finding['rule']}<<<" in line, line
        )


def test_other_methods():
    exact = report_json(RECORDED)["total"]["events"]["flop_count_sp"]["value"]
    folder = KEPT / "per_range"
    equal(
        "totals of ranges add up to those of launches",
        report_json(folder)["total"]["events"]["flop_count_sp"]["value"],
        exact,
    )
    rows = csv.DictReader(command("export", "-t", "ranges", folder).stdout.splitlines())
    equal(
        "and so do the exported ranges",
        sum(int(row["flop_count_sp"] or 0) for row in rows if row["depth"] == "0"),
        exact,
    )
    stat = report_json(KEPT / "rotated")["kernels"][0]["events"]["dram_read_bytes"]
    share = stat["value"] / (20 * 4 * 8192**2)
    check(
        "rotation estimates the 20 matrices that are read",
        stat["estimate"] and 0.99 < share < 1.01,
        stat,
    )


def test_tutorial():
    manual = (SOURCE / "docs/tutorial.md").read_text()
    shown = re.findall(r"^\$ cudahook ((?:report|diff) [^>\n]*).*\n([^$`]*)", manual, re.M)
    check("the tutorial has commands", len(shown) >= 8, shown)
    for line, output in shown:
        *words, last = line.split()
        runs = [KEPT / "tutorial" / w if re.fullmatch(r"step\d", w) else w for w in words]
        source = ["--source", SOURCE / "examples"] if last == "lines" else []
        result = command(*runs, *source, KEPT / "tutorial" / last, succeeds=False)
        printed = (result.stdout + result.stderr).splitlines()
        absent = [want for want in output.splitlines() if want and want not in printed]
        equal(f"it has the output of {line}", absent, [])


def test_range_that_was_not_counted():
    step = report_json("--nvtx", "step 3", KEPT / "tutorial/step1")["next_steps"][0]
    want = "cudahook run --group diagnose --per-class 1 --nvtx 'step 3' -- ./transpose1"
    equal("the next step counts within the filter's range", step["command"], want)


def test_paging():
    folder = KEPT / "planted/page_faults"
    kinds = {row["kind"]: row for row in report_json(folder)["managed_memory"]}
    equal("the 4 MiB of managed memory migrate", kinds["migration_htod"]["bytes"], 4 << 20)
    rows = list(csv.DictReader(command("export", "-t", "paging", folder).stdout.splitlines()))
    faults = sum(int(row["amount"]) for row in rows if row["kind"] == "gpu_faults")
    equal("the table has the report's faults", faults, kinds["gpu_faults"]["count"])
    events = json.loads(command("export", "-f", "chrome", folder).stdout)["traceEvents"]
    equal("and the timeline its rows", sum(e.get("cat") == "paging" for e in events), len(rows))


test_rules()
test_stakes()
test_texts()
test_other_methods()
test_tutorial()
test_range_that_was_not_counted()
test_paging()
done()
