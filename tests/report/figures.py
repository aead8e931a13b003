"""The text and JSON of `cudahook report`, on runs whose answers are known."""

import csv
import ctypes.util
import json
import os
import re
import shutil
import struct
import subprocess

from support import (
    BUILD,
    KEPT_TRACES,
    RECORDED,
    SCRATCH,
    SOURCE,
    WITH_INSTRUCTIONS,
    by_name,
    check,
    contains,
    done,
    equal,
    is_sanitized,
    make_run,
    pick,
    report,
    report_json,
    skip,
)


def test_kernels(data):
    kernels = by_name(data["kernels"])
    equal("kernels go by time", list(kernels), ["sampled", "uneven", "refused", "holed"])
    uneven = kernels["uneven"]
    equal("times add up", list(uneven["gpu_time"].values()), [2, 10000, 1000, 9000])
    equal(
        "a count is summed",
        pick(uneven["events"]["flop_count_sp"], "value", "method", "partial"),
        [4e6, "sum", False],
    )
    equal(
        "a ratio is that of the sums, labelled, and has its range",
        pick(uneven["events"]["achieved_occupancy"], "value", "method", "min", "max"),
        [18, "ratio_of_sums", 10, 20],
    )
    equal(
        "a ratio on which launches agree is exact",
        pick(kernels["holed"]["events"]["achieved_occupancy"], "value", "method"),
        [12, "same_in_each"],
    )
    equal(
        "a partly measured kernel is marked, and not scaled up",
        pick(kernels["sampled"]["events"]["flop_count_sp"], "value", "launches", "partial"),
        [1e7, 1, True],
    )
    equal(
        "one missing value marks its event alone",
        [stat["partial"] for stat in kernels["holed"]["events"].values()],
        [False, True, False, False],
    )
    equal("unmeasured is null, not 0", set(kernels["refused"]["events"].values()), {None})
    equal(
        "every launch is accounted for",
        pick(data["total"], "launches", "measured", "unselected", "unmeasured"),
        [9, 5, 3, 1],
    )
    equal(
        "an unmeasured launch has its cause",
        [pick(row, "subject", "message", "count") for row in data["unmeasured"]],
        [["refused", "it can reach shared memory", 1]],
    )


def test_ranges_and_copies(data):
    ranges = by_name(data["ranges"])
    equal(
        "a range includes those inside it, and itself only once",
        [(row["launches"], row["gpu_time"]["total_ns"]) for row in ranges.values()],
        [(2, 10000), (1, 9000)],
    )
    equal("a range sums counters", ranges["step"]["events"]["flop_count_sp"]["value"], 4e6)
    equal("a range has its copies", pick(ranges["step"], "copies", "copied_bytes"), [1, 1e6])
    equal(
        "bandwidth is bytes over time, with pinned and pageable apart",
        [pick(row, "host_memory", "count", "bytes_per_second") for row in data["copies"]],
        [["pinned", 2, 2e10], ["pageable", 1, 1e9]],
    )
    equal("our work counts once where it overlaps", data["overhead_ns"], 1000)


def test_occupancy_and_roofline(data):
    names = {kernel["id"]: kernel["name"] for kernel in data["kernels"]}
    occupancy = {names[row["kernel"]]: row for row in data["occupancy"]}
    equal("the limiter is named", occupancy["uneven"]["limiters"], ["registers"])
    contains("a small grid is blamed", occupancy["uneven"]["verdict"], "8 of the GPU's 400")
    contains("a large grid is not", occupancy["holed"]["verdict"], "large enough")
    equal("no shortfall, no verdict", occupancy["sampled"]["verdict"], "")

    roofline = {names[row["kernel"]]: row for row in data["roofline"]}
    keys = "flops_per_byte", "flops_per_second", "roof", "roof_kind"
    equal(
        "a point comes from the totals",
        pick(roofline["uneven"]["points"][0], *keys),
        [2, 4e11, 2e12, None],
    )
    equal(
        "a point uses the time of only the measured launches",
        pick(roofline["sampled"]["points"][0], *keys),
        [100, 2e12, 1e13, None],
    )
    equal("a launch with no bytes gives no flops", roofline["holed"]["points"][0]["flops"], 6)


def test_text(folder):
    text = report(folder).stdout
    for name, pattern in {
        "a kernel's times": r"10.0 us +29.9% +2 +5.00 us +200 GB/s +20% .* 4% +18%/50% +#2 uneven\n",
        "a ratio": r" 18 +achieved_occupancy, percent \(10 to 20 a launch\)",
        "a partial sum": r"1 of 4 launches of +#1 sampled\n +10,000,000\* flop_count_sp",
        "what the mark means": r"\n +\* covers only some",
        "the filter": r"! 6 of 9 launches matched --per-class 1",
        "occupancy": r"50.0% +18.0% +8 +256 +64 +0 B +registers.*\n.*grid is too small",
        "the roofline": r"fp32 +400 Gflop/s +2 +200 GB/s +- +20.0% +- +#2 uneven",
        "bandwidth": r"4.00 MB +20.0 GB/s +htod, pinned",
        "a cause": r"unmeasured, 1 launch: refused\n +it can reach shared memory",
    }.items():
        check(f"the text has {name}", re.search(pattern, text), text)
    contains("a cut table says so", report("--top", "1", folder).stdout, "(the first 1 of 4)")


def test_summary(folder):
    text = subprocess.check_output([BUILD / WITH_INSTRUCTIONS, "summary", folder], text=True)
    for part in "#1 sampled", "20.0 GB/s", "own work: 1.00 us", "it can reach shared memory":
        contains(f"the summary of a run has '{part.lstrip('#')}'", text, part)


def test_instructions(folder):
    text = report(folder, program=WITH_INSTRUCTIONS).stdout
    for name, pattern in {
        "the opcode mix": r"Opcode mix\n +850 +85.0% +FADD\n +100 +10.0% +LDG\n",
        "the hottest instruction": r"Hottest instructions\n.*\n +850 +85.0% +0020 +FADD",
        "the most divergent": r"Most divergent.*\n.*\n +850 +8.0 +24.0 +0020 +FADD.*\n\n",
        "a strided access first": r"sectors a request\n.*\n +50 +32.0 +4.0 +8.0x ! +0030 +STG",
        "a source line": r"100 +4.0 +4.0 +0010 +LDG.E R0, \[R2.64\] +copy.cu:7\n",
        "a cut trace": r"4,000 warp .* 1,000 in the trace\n! The trace is cut: the limit",
        "a refusal": r"2 launches of crowded\n! Not traced: it has no free registers",
    }.items():
        check(f"the text has {name}", re.search(pattern, text), text[text.find("Instructions") :])
    text = report("--top", "1", folder, program=WITH_INSTRUCTIONS).stdout
    pattern = r"a request \(the first 1 of 2\)\n.*\n.*STG.*\n(\n|$)"
    check("--top cuts the table of global memory", re.search(pattern, text), text)
    contains("but hides no refusal", text, "not traced, 2 launches: crowded\n    it has no free")
    equal(
        "refused and cut traces are warned of",
        json.loads(report("--json", folder, program=WITH_INSTRUCTIONS).stdout)["warnings"][-2:],
        [
            "Instructions could not be traced in 2 launches.",
            "The instruction trace is cut in 1 launch: "
            "the traces hold 1,000 of 4,000 warp instructions.",
        ],
    )


def test_ratios():
    def stats(data, kernel):
        events = by_name(data["kernels"])[kernel]["events"]
        return {name: pick(stat, "value", "method") for name, stat in events.items()}

    folder = make_run("ratios")
    data = report_json(folder)
    mixed, hidden = stats(data, "mixed"), stats(data, "hidden")
    equal("10 hits in 1,000 requests are 1%, not 50%", mixed["hit_rate"], [1, "ratio_of_sums"])
    equal("a launch with no requests adds nothing", hidden["hit_rate"], [50, "ratio_of_sums"])
    equal("the total is over all kernels", data["total"]["events"]["hit_rate"]["value"], 11 / 1002 * 100)
    equal("a throughput is its busiest part's total", mixed["throughput"], [50, "ratio_of_sums"])
    equal("unless an unnamed part may be busier", hidden["throughput"], [None, "range_only"])
    equal("a ratio with no recipe has no value", mixed["busiest"], [None, "range_only"])
    equal("nor one that cannot be followed", mixed["of_a_later_release"], [None, "range_only"])
    contains("the text has its range", report(folder).stdout, " 1 to 2  busiest (the least and")
    equal("the coverage is stored", data["total"]["coverage"], 1)

    make_run("ratios")
    equal("two processes add up", stats(report_json(folder), "mixed"), mixed)
    make_run("ratios", records=1)
    got = stats(report_json(folder), "mixed")["hit_rate"]
    equal("but not if their recipes differ", got, [None, "range_only"])


def as_first_release(folder):
    """Clears the revision in the process's record."""
    path = next(folder.glob("*.cudahook"))
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 16 + 168, 0)
    path.write_bytes(content)
    return folder


def test_first_release():
    data = report_json(SOURCE / "tests/data/run-v1/h200-counters")
    stat = data["total"]["events"]["achieved_occupancy"]
    got = stat["value"], stat["method"], stat["min"] < stat["max"], data["total"]["counted_by"]
    equal("an old folder's ratio has a range, and no mean", got, (None, "range_only", True, None))
    got = [point["precision"] for row in data["roofline"] for point in row["points"]]
    equal("its kernels have one point each", got, ["fp64"] + 5 * ["fp32"])
    half2 = roofline_rows(as_first_release(make_run("roofline", "old")))["half2"]
    equal("its flop_count_hp is half of the flops", half2["flops"], 8e7)


def roofline_rows(folder):
    data = report_json(folder)
    names = {kernel["id"]: kernel["name"] for kernel in data["kernels"]}
    rows = data["roofline"]
    return {names[row["kernel"]]: {**row, **dict(*row["points"])} for row in rows}


def expect_places(rows, places):
    for name, (what, *want) in places.items():
        got = [rows[name].get(key) for key in ("precision", "flops_per_second", "bound")]
        equal(what, got, want)


def test_roofline():
    folder = make_run("roofline")
    rows = roofline_rows(folder)
    places = {
        "dgemm": ("a DGEMM is under the tensor roof", "tensor_fp64", 2.4e13, "compute"),
        "attention": ("a kernel is in its busiest precision", "tensor_bf16", 2.048e14, None),
        "fp4": ("a type with no known peak has no bound", "tensor", 5e14, None),
        "half2": ("flop_count_hp has both halves", "fp16", 4e13, "compute"),
        "daxpy": ("constants do not make fp64 code fp16", "fp64", 4.096e9, "memory"),
        "sdot": ("far below every roof there is no bound", "fp32", 1.8e11, None),
        "cached": ("the L2 is a roof", "fp32", 1e12, "l2"),
        "copy": ("a kernel with no flops has no point", None, None, "memory"),
    }
    expect_places(rows, places)
    equal("tensor roofs are dense", [rows[k]["roof"] for k in ("dgemm", "attention")], [2.56e13, 4.096e14])
    equal("each roof has its share", rows["cached"]["shares"], {"compute": 0.05, "memory": 0, "l2": 0.75})
    equal("and each level its intensity", pick(rows["dgemm"], "flops_per_byte", "flops_per_l2_byte"), [240, 60])
    text = report(folder).stdout
    for name, pattern in {
        "a tensor point": r"tensor_fp64 +24.0 Tflop/s +240 +100 GB/s +400 GB/s +93.8% +compute",
        "no bound": r"fp32 +180 Gflop/s +180 .* 0.9% +- +#\d sdot",
        "a copy's rate": r"- +- +- +900 GB/s +1.00 TB/s +90.0% +memory +#\d copy",
    }.items():
        check(f"the text has {name}", re.search(pattern, text), text)


def test_raw_roofline():
    folder = make_run("raw_roofline")
    rows = roofline_rows(folder)
    places = {
        "fp64": ("raw counters give an fp64 point", "fp64", 7.5e12, "compute"),
        "fp32": ("an fp32 point", "fp32", 4.5e11, "memory"),
        "fp16": ("and an fp16 point, of both halves", "fp16", 2e13, None),
        "mma": ("but none where only tensor instructions were counted", None, None, None),
    }
    expect_places(rows, places)
    check("which is said", re.search(r"tensor +not measured .* mma", report(folder).stdout))


def test_whole_graphs():
    folder = make_run("traced_graph")
    data = report_json(folder)
    contains("a whole graph is no launch", report(folder).stdout, "2 launches of 2 kernels, 3.00 us")
    equal("nor in a range", data["ranges"][0]["launches"], 2)
    equal("and nothing is said to be missing", data["warnings"], [])

    folder = make_run("counted_graphs")
    data = report_json(folder)
    keys = "launches", "measured", "in_whole_graphs", "unmeasured", "unselected"
    equal("its kernels are measured if it is", pick(data["total"], *keys), [5, 3, 2, 2, 0])
    equal(
        "and otherwise have its cause",
        [pick(row, "message", "count") for row in data["unmeasured"]],
        [["the counters were busy", 2]],
    )
    events = data["ranges"][0]["events"]
    equal(
        "a range has its values once",
        pick(events["flop_count_sp"], "value", "launches", "partial", "whole_graphs"),
        [700, 3, False, 1],
    )
    equal("and its terms", events["achieved_occupancy"]["value"], 40)
    methods = [row["counted_by"] for row in data["ranges"] + data["kernels"]]
    equal("each row says how it was counted", methods, ["mixed", None, "replay", "live"])
    graph = by_name(data["kernels"])["(a whole graph)"]
    got = graph["whole_graph"], graph["events"]["flop_count_sp"]["value"]
    equal("its own row has them too", got, (True, 600))
    text = report(folder).stdout
    for part in "5 launches of 2 kernels", "own: 2 launches", "100 to 600 a launch or whole graph":
        contains(f"the text has '{part}'", text, part)
    check("all its kernels were traced", "not traced" not in text, text)


def test_host_time():
    folder = make_run("interrupted")
    data = report_json(folder)
    equal(
        "a range's host time is given with and without our work",
        [(row["host_time"]["total_ns"], row["net_host_time"]["total_ns"]) for row in data["ranges"]],
        [(10000, 5500), (1000, 1000)],
    )
    equal("all of which is in the total", data["overhead_ns"], 6500)
    text = report(folder).stdout
    pattern = r"host time \+ cudahook\n.* 5.50 us +4.50 us  step\n"
    check("the text has the two apart", re.search(pattern, text), text)


def test_one_file():
    result = report("--json", RECORDED / "run.cudahook")
    equal("one file is reported like its folder", result.stdout, report("--json", RECORDED).stdout)
    result = report(next(KEPT_TRACES.glob("*.cudahook")))
    check("with no false error", "Errors" not in result.stdout, result.stdout)
    contains("traces beside it are pointed out", result.stderr, "name the run's folder")


def test_damaged_traces():
    if not ctypes.util.find_library("zstd"):
        return skip("damaged traces", "no libzstd")
    whole = report_json(KEPT_TRACES)
    equal("kept traces open whole", pick(whole, "complete", "warnings", "errors"), [True, [], []])
    loads = [line for line in whole["instruction_traces"][0]["instructions"] if "sectors" in line]
    equal("with their sectors", sorted(line["sectors"] for line in loads), [64, 64, 512])

    folder = SCRATCH / "damaged-traces"
    shutil.copytree(KEPT_TRACES, folder, copy_function=shutil.copyfile)
    for copied in folder, folder / "instructions":
        copied.chmod(0o700)  # the sources may be read-only
    sound = (folder / "instructions/vm-674-2.sass").read_bytes()
    warning = "The instruction trace cannot be read, and is left out, for 1 launch."
    # Each is a further launch of a kernel that has a sound one, to which it must add nothing.
    for damage, name, content in [
        ("with no end", "vm-674-3.sass", sound[:-2]),
        ("with no start", "vm-674-3.sass", sound[:5]),
        ("that is unfinished", "vm-674-3.sass.part", sound),
    ]:
        path = folder / "instructions" / name
        path.write_bytes(content)
        data = report_json(folder)
        path.unlink()
        key = "instruction_traces"
        equal(f"a trace {damage} is left out", data[key], whole[key])
        equal("which is said", pick(data, "complete", "warnings"), [False, [warning]])
        contains("with its name", data["errors"][0]["message"], name)


def test_imperfect_runs():
    for rank in 1, 0:
        ranks = make_run("known", "ranks", rank=rank)
    data = report_json(ranks)
    equal("ranks are in order", [process["rank"] for process in data["processes"]], [0, 1])
    uneven = by_name(data["kernels"])["uneven"]
    equal("ranks are merged", uneven["events"]["flop_count_sp"]["value"], 8e6)
    equal("a whole run is complete", data["complete"], True)

    make_run("killed", "ranks", rank=2)
    text = report(ranks).stdout
    contains("an incomplete run says so", text, "missing: the file of rank 2")
    contains("dropped records are counted", text, "too low: 1,234 (the disk stalled)")
    equal("the JSON says so too", report_json(ranks)["complete"], False)

    kernel = report_json(make_run("untraced"))["kernels"][0]
    equal("with no trace there is no time", kernel["gpu_time"]["total_ns"], None)
    equal(
        "with no terms a ratio has only a range",
        pick(kernel["events"]["achieved_occupancy"], "value", "method", "min", "max"),
        [None, "range_only", 10, 20],
    )
    step = report_json(make_run("unpopped", records=30000))["ranges"][0]
    equal("ranges that are never popped", pick(step, "launches", "unfinished"), [10000, 10000])
    contains("an empty run is reported", report(make_run("empty")).stdout, "0 launches")


def expect_gap(what, folder, subjects, part):
    data = report_json(folder)
    got = [row["subject"].split("/")[-1] for row in data["errors"] if row["kind"] == "missing"]
    equal(f"{what} makes a run incomplete", (data["complete"], got), (False, subjects))
    contains("which the text says", report(folder).stdout.partition("! The run is incomplete")[2], part)
    equal("and the rest is read", data["total"]["launches"], 9 * len(data["processes"]))
    result = subprocess.run([BUILD / "cudahook", "export", "-t", "errors", folder], capture_output=True, text=True, check=True)
    rows = [row for row in csv.DictReader(result.stdout.splitlines()) if row["kind"] == "missing"]
    equal("an export says so too", (part in rows[0]["message"], part in result.stderr), (True, True))


def test_gaps():
    folder = make_run("known", "gaps")
    sound = next(folder.iterdir()).read_bytes()
    for what, content, part in [
        ("an empty file", b"", "lost.cudahook is empty"),
        ("a file of zeros", bytes(8192), "lost.cudahook is filled with zeros"),
        ("zeros after the header", sound[:16] + bytes(8192), "lost.cudahook ends before"),
        ("a file of something else", b"#!/bin/sh\n" * 9, "lost.cudahook is not a file of"),
    ]:
        (folder / "lost.cudahook").write_bytes(content)
        expect_gap(what, folder, ["lost.cudahook"], part)
    result = report(folder / "lost.cudahook", succeeds=False)
    equal("alone, such a file is an error", result.returncode, 1)

    for rank in 0, 2:
        folder = make_run("known", "holes", rank=rank)
    expect_gap("a gap in the ranks", folder, ["rank 1"], "no records of rank 1,")
    make_run("known", "holes", rank=5, size=8)
    expect_gap("the job's end", folder, ["ranks 1, 3-4, 6-7"], "ranks 1, 3-4, 6-7")
    one = next(folder.glob("*-rank5.cudahook"))
    equal("one rank's file is whole by itself", report_json(one)["complete"], True)


def test_many_range_names():
    folder = make_run("range_names", records=1000000)
    script = f"cp {folder}/*.cudahook $PAPI_CUDAHOOK_TRACE"
    command = [BUILD / "cudahook", "run", "-o", SCRATCH / "summed", "sh", "-c", script]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        summary = process.stderr.read()
        megabytes = os.wait4(process.pid, 0)[2].ru_maxrss // 1024
    contains("run sums up a million ranges", summary, "1,000,000 launches of 1 kernel")
    if is_sanitized():
        skip("in little memory", "a sanitizer holds on to memory")
    else:
        check("in little memory", megabytes < 50, f"{megabytes} MB")
    shutil.rmtree(folder)
    shutil.rmtree(SCRATCH / "summed")


def test_recorded_run():
    data = report_json(RECORDED)
    contains("the recorded run names its card", data["devices"][0]["name"], "NVIDIA")
    command = [BUILD / "cudahook", "export", "--format", "csv", "--all", RECORDED]
    rows = list(csv.DictReader(subprocess.check_output(command, text=True).splitlines()))
    equal(
        "its totals are the export's",
        (data["total"]["launches"], data["total"]["gpu_time"]["total_ns"]),
        (len(rows), sum(int(row["duration_ns"]) for row in rows)),
    )


def test_damaged_files(folder):
    whole = next(folder.glob("*.cudahook")).read_bytes()
    damaged = SCRATCH / "damaged.cudahook"
    statuses = set()
    for at in range(300, len(whole), 173):
        for content in whole[:at], whole[:at] + b"\xff" * 8 + whole[at + 8 :]:
            damaged.write_bytes(content)
            for form in [], ["--html", "-o", "-", "--timeline-limit", "9"]:
                statuses.add(report(*form, damaged, succeeds=False).returncode)
    check("a damaged file gives a report or an error", {0} <= statuses <= {0, 1}, statuses)


def test_names():
    folder = make_run("names")
    text = report("--top", "0", folder).stdout
    equal("no control reaches a terminal", re.findall(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text), [])
    contains("bad bytes are shown", text, r"bad \xff\xfe \xc0\xaf \xed\xa0\x80 utf-8 \xe2\x82")
    contains("good UTF-8 is kept", text, "核<float, 3>(😀*)")
    check("a long name is cut", re.search(r"#1 x{24,100}\.\.\.\n", text), text)
    contains("unless asked for", report("--full-names", folder).stdout, f"#1 {'x' * 49999}\n")
    names = by_name(report_json(folder)["kernels"])
    check("JSON keeps names", "quote\" back\\slash 'single' ${x} `tick` %s%n" in names, names)


def test_arguments(folder):
    kept = SCRATCH / "kept.html"
    kept.write_text("earlier")
    run_file = next(folder.glob("*.cudahook"))
    for arguments, status, message in [
        ([], 2, "name one run folder"),
        (["--top", "-3", folder], 2, "--top takes a whole number"),
        (["--json", "--html", folder], 2, "either"),
        (["--colour", folder], 2, "--colour"),
        ([folder, "--top"], 2, "--top needs a value"),
        (["-o", run_file, folder], 2, "a run's file"),
        (["--html", kept, "absent"], 1, "absent"),
        (["--html", kept, "--chart-js", "absent.js", folder], 1, "absent.js"),
        (["-o", "/dev/full", folder], 1, "No space left"),
    ]:
        result = report(*arguments, succeeds=False)
        is_refused = result.returncode == status and message in result.stderr
        check(f"refuses: {message}", is_refused, result)
    equal("a failure leaves an earlier page", kept.read_text(), "earlier")

    for name, arguments in {
        folder / "report.html": ["--html", folder],
        "before.html": ["--html", "before.html", folder],
        "after.html": [folder, "--html", "after.html"],
        "option.html": ["--html", "-o", "option.html", folder],
    }.items():
        report(*arguments)
        page = SCRATCH / name
        check(f"writes {page.name}", page.read_text(encoding="utf-8").endswith("</html>\n"))


known = make_run("known")
known_data = report_json(known)
test_kernels(known_data)
test_ranges_and_copies(known_data)
test_occupancy_and_roofline(known_data)
test_text(known)
test_summary(known)
test_instructions(known)
test_ratios()
test_first_release()
test_roofline()
test_raw_roofline()
test_whole_graphs()
test_host_time()
test_one_file()
test_damaged_traces()
test_imperfect_runs()
test_gaps()
test_many_range_names()
test_recorded_run()
test_damaged_files(known)
test_names()
test_arguments(known)
done()
