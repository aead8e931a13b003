"""Samples by source line, in each form, on a run that was recorded on a GPU."""

import csv
import io
import os
import shutil
import struct
from collections import Counter

from browser import PROGRAM, Browser
from support import (
    KEPT_TRACES,
    RECORDED,
    SCRATCH,
    SOURCE,
    check,
    command,
    contains,
    done,
    equal,
    report,
    report_json,
    skip,
    write_page,
)

RUN = SOURCE / "tests/data/lines"
LINES = (SOURCE / "tests/gpu/lines_app.cu").read_text().splitlines()
MARKUP = '</script><img src=x onerror="window.ran=1"><!-- &amp;'
PC_RECORD = 34


def planted(remark):
    return 1 + next(i for i, line in enumerate(LINES) if f"planted: {remark}" in line)


def export(folder, *options):
    text = command("export", "--table", "lines", *options, folder).stdout
    return list(csv.DictReader(io.StringIO(text)))


def top_line(rows, kernel):
    return next(row for row in rows if row["kernel"] == kernel)


def files_of(rows):
    return {os.path.basename(row["file"]) for row in rows}


def totals(rows, column="samples"):
    sums = Counter()
    for row in rows:
        sums[row["kernel"]] += int(row[column])
    return sums


def samples_in_file():
    """Read as docs/formats.md says."""
    content, at, total = (RUN / "run.cudahook").read_bytes(), 16, 0
    while at < len(content):
        kind, fixed_size, size = struct.unpack_from("<HHI", content, at)
        if kind == PC_RECORD:
            tail = content[at + fixed_size : at + size]
            total += sum(samples for _, _, samples in struct.iter_unpack("<IIQ", tail))
        at += size + -size % 8
    return total


def copy_run(name):
    return shutil.copytree(RUN, SCRATCH / name)


def source_tree(name, lines=LINES, is_old=True):
    path = SCRATCH / name / "lines_app.cu"
    path.parent.mkdir()
    path.write_bytes("\r\n".join(lines).encode(errors="surrogateescape"))
    time = 1 if is_old else 2**33
    os.utime(path, (time, time))
    return path.parent


def test_table():
    rows = export(RUN)
    top, stalls = rows[0], [name for name in rows[0] if name.startswith("stall_")]
    got = top["kernel"], os.path.basename(top["file"]), int(top["line"])
    equal("the slow load is the first row", got, ("gather", "lines_app.cu", planted("slow load")))
    check(
        "it waits for memory", int(top["stall_long_scoreboard"]) > 0.95 * int(top["samples"]), top
    )
    late = top_line(rows, "late_use")
    got = int(late["line"]), int(late["load_line"])
    equal("a use names its load", got, (planted("late use"), planted("early load")))
    equal("an intrinsic has its caller's line", files_of(rows), {"lines_app.cu"})
    equal("every sample is in a row", sum(totals(rows).values()), samples_in_file())
    sums = [sum(int(row[name]) for name in stalls) for row in rows]
    equal("the stalls add up to the samples", sums, [int(row["samples"]) for row in rows])
    for level in "function", "instruction":
        equal(f"the sums by {level} are the same", totals(export(RUN, "--by", level)), totals(rows))
    launches = {
        (row["launches"], row["sampled_launches"]) for row in export(RUN, "--by", "function")
    }
    equal("a kernel has its launches", launches, {("4", "4")})


def test_other_folders():
    rows = export(RUN)
    twice = copy_run("twice")
    shutil.copy(twice / "run.cudahook", twice / "second.cudahook")
    doubled = [2 * int(row["samples"]) for row in rows]
    equal("processes add up", [int(row["samples"]) for row in export(twice)], doubled)

    bare = copy_run("bare")
    shutil.rmtree(bare / "sampled-code")
    equal(
        "with no disassembly, the slow load keeps its line",
        export(bare)[0]["line"],
        rows[0]["line"],
    )
    contains("and an intrinsic has its header's", files_of(export(bare)), "sm_30_intrinsics.hpp")

    damaged = copy_run("damaged")
    listing = damaged / "sampled-code/instructions.tsv"
    lines = listing.read_text().splitlines(keepends=True)
    listing.write_text("".join(line for line in lines if not line.startswith("20\t")) + "fun")
    texts = {
        (row["kernel"], row["pc"]): row["instruction"] for row in export(RUN, "--by", "instruction")
    }
    after = export(damaged, "--by", "instruction")
    wrong = [
        row for row in after if row["instruction"] not in ("", texts[row["kernel"], row["pc"]])
    ]
    equal(
        "a damaged disassembly gives no instruction another's text",
        (wrong, totals(after)),
        ([], totals(rows)),
    )

    result = command("export", "--table", "lines", RECORDED)
    equal("a run with no samples has no rows", len(result.stdout.splitlines()), 1)
    contains("and the export says how to get them", result.stderr, "run --lines")
    contains("as does the report", report("--by", "line", RECORDED).stdout, "run --lines")
    for options in ["--by", "line"], ["--table", "lines", "--by", "range"]:
        equal(
            f"export refuses {options}",
            command("export", *options, RUN, succeeds=False).returncode,
            2,
        )


def test_traces():
    want = Counter()
    for trace in report_json(KEPT_TRACES)["instruction_traces"]:
        for instruction in trace["instructions"]:
            want[trace["name"], instruction["line"]] += instruction["executed"]
    rows = export(KEPT_TRACES)
    got = {(row["kernel"], int(row["line"])): int(row["executed"]) for row in rows}
    equal("instruction traces are summed by line", got, dict(want))
    equal("and have no samples, which is not 0", {row["samples"] for row in rows}, {""})
    contains("the report has them", report("--by", "line", KEPT_TRACES).stdout, "5,785")


def test_text():
    tree = source_tree("tree")
    text = report("--by", "line", "--source", tree, RUN).stdout
    contains(
        "the report has the line's text",
        text,
        "| " + LINES[planted("slow load") - 1].strip() + "\n",
    )
    contains(
        "and the load that a line waits for",
        text,
        f"load at lines_app.cu:{planted('early load')} | unsigned",
    )
    contains("and explains the stall", text, "long_scoreboard: a warp waits for a load")
    check("and has no warning", "\n!" not in text, text)
    newer = source_tree("newer", is_old=False)
    contains(
        "a newer file gets one", report("--source", newer, RUN).stdout, "changed after the run"
    )
    only = report_json("--kernel", "^shuffle$", RUN)["source"]
    equal("--kernel applies", [row["name"] for row in only["functions"]], ["shuffle"])
    contains("--nvtx cannot", report("--by", "line", "--nvtx", "a", RUN).stdout, "no NVTX range")
    result = report("--source", SCRATCH / "absent", RUN, succeeds=False)
    contains("a missing --source is named", result.stderr, "absent: No such file")


def test_only_source_is_read():
    run, secret = copy_run("elsewhere"), SCRATCH / "notes.txt"
    secret.write_text("private\n" * 200)
    listing = run / "sampled-code/instructions.tsv"
    lines = listing.read_text().splitlines()
    listing.write_text(
        "".join(f"file\t{secret}\n" if line.startswith("file") else f"{line}\n" for line in lines)
    )
    files = report_json(run)["source"]["files"]
    equal(
        "a file that is not source code is not read",
        [(file["path"], file["text"]) for file in files],
        [(str(secret), {})],
    )


def test_page():
    marked = list(LINES)
    marked[planted("slow load") - 1] = MARKUP + "\x1b[2J\udcff"
    tree, escaped = source_tree("marked", marked), MARKUP + "\\x1b[2J\\xff"
    contains("source text cannot drive a terminal", report("--source", tree, RUN).stdout, escaped)
    if not PROGRAM:
        skip("the page", "no Chromium")
        return
    with Browser() as browser:

        def cells(selector):
            return browser.run(
                f"[...document.querySelectorAll('{selector}')].map(cell => cell.textContent)"
            )

        browser.open(write_page(RUN, "--source", tree))
        equal("the page opens at the top line, as text", cells("#source .chosen .text"), [escaped])
        equal(
            "which makes no element", browser.run("[document.images.length, window.ran]"), [0, None]
        )
        place = "document.querySelector('#source .chosen').getBoundingClientRect()"
        frame = "document.querySelector('#source .listing > .scroller').getBoundingClientRect()"
        check(
            "and is scrolled to",
            browser.run(f"{place}.bottom < {frame}.bottom && {place}.top > {frame}.top"),
        )
        browser.run("document.querySelectorAll('#source .link')[1].click()")
        second = export(RUN)[1]
        equal(
            "another line can be chosen",
            cells("#source .chosen .text"),
            [LINES[int(second["line"]) - 1]],
        )
        kernel = next(row["id"] for row in report_json(RUN)["kernels"] if row["name"] == "late_use")
        browser.run(
            f"showKernel(JSON.parse(document.getElementById('report').textContent), {kernel})"
        )
        want = [LINES[planted("early load") - 1], LINES[planted("late use") - 1]]
        equal("a kernel leads to its lines", cells("#kernel :is(.load, .chosen) .text"), want)
        equal("the page has no errors", browser.errors(), [])
        browser.open(write_page(KEPT_TRACES))
        equal("traced lines need no file", cells("#source .chosen td")[:2], ["47", "49.8%"])
        equal("nor has that page", browser.errors(), [])


for test in (
    test_table,
    test_other_folders,
    test_traces,
    test_text,
    test_only_source_is_read,
    test_page,
):
    test()
done()
