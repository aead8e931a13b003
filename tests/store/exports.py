#!/usr/bin/env python3
"""`cudahook export`, read back with other people's parsers."""

import csv
import ctypes.util
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(os.environ["TOP_BUILDDIR"])
SOURCE = Path(os.environ["TOP_SRCDIR"])
KEPT_TRACES = SOURCE / "tests/data/run-v1/h200-sass"
NAMES = [
    'say "hi", twice',
    "two\nlines\r\n",
    "=cmd|' /C calc'!A0",
    " @SUM(1)",
    r"bad \xff\xc3( \xed\xa0\x80 \xc0\xaf \xf4\x90\x80\x80",
    "tab\tescape\\x1b[2J back\\slash",
    "\u03bb \U0001f680 </script>",
]
results = []


def equal(name, got, want):
    results.append(got == want)
    print("ok" if got == want else "not ok", len(results), "-", name)
    if got != want:
        print(f"# got {got!a}\n# want {want!a}")


def skip(name, reason):
    results.append(True)
    print(f"ok {len(results)} - {name} # SKIP {reason}")


def export(*arguments):
    command = [BUILD / "cudahook", "export", *arguments]
    return subprocess.run(command, capture_output=True, check=False)


def table(run, name, *options):
    text = export("--format", "csv", "--table", name, *options, run).stdout.decode()
    header, *rows = csv.reader(io.StringIO(text, newline=""), strict=True)
    equal(f"{name}: every row has the header's width", {len(row) for row in rows}, {len(header)})
    return [dict(zip(header, row)) for row in rows]


def cells(rows, columns):
    return ["|".join(row[column] for column in columns.split()) for row in rows]


def test_kernels(run):
    rows = table(run, "kernels")
    guarded = [("'" if i in (2, 3) else "") + name for i, name in enumerate(NAMES)]
    equal("names stay text", cells(rows, "kernel"), [*guarded, "measured", "pending"])
    events = ["Achieved_Occupancy", "'=no,such", "inst_executed", "ipc"]
    equal("a column for each event, as it was asked for", list(rows[0])[-4:], events)
    equal(
        "a launch's whole row",
        ",".join(list(rows[3].values())[4:]),
        "0,1,7,4,,,70,cudaLaunchKernel,step/net@layer,4000,4200,4701,501,4096,1,1,256,1,1,,,,"
        "32,128,64,0,8192,prefer_l1,100,8,64,8,8,,32,block_size+registers,,' @SUM(1),,"
        "replay,1,prefer_equal,5000000000,23,yes,0,,,"
        "99.666666666666671,,9007199254740989,",
    )
    equal("only a parent is marked", cells(rows[:3], "launches_kernels"), ["", "", ""])
    report = subprocess.check_output([BUILD / "cudahook", "report", run], text=True)
    equal("and the report tells of it", "are not shown, and 1 launch can" in report, True)
    old = table(KEPT_TRACES, "kernels")
    columns = "requested_cache_config total_local_bytes grid_id method coverage"
    equal("what an old run lacks is empty, not 0", cells(old, columns), ["||||"] * 2)
    equal("whether the grid is too small", cells(rows[:4], "grid_too_small"), ["yes", "no", "", ""])
    equal("no value, and the cause", cells(rows[2:3], "inst_executed unmeasured"), ["|no room"])
    equal(
        "another host's rows share the clock and the columns",
        cells(rows[7:], "host rank launch_ns duration_ns inst_executed ipc unmeasured"),
        ["beta|1|2500||7|0.1|", "beta|1|2600||||the recording ended before it was measured"],
    )
    equal(
        "--all adds what the filter passed over",
        cells(table(run, "kernels", "--all")[7:9], "kernel blocks_per_sm unmeasured"),
        ["graph left|8|not selected", "graph right|8|not selected"],
    )


def test_other_tables(run):
    columns = "kind bytes call ranges duration_ns from_memory to_memory async value"
    want = [
        "htod|4096|cudaMemcpyAsync|step|200|pinned|device|yes|",
        "fill|512|cudaMemset||100||device|no|255",
    ]
    equal("copies", cells(table(run, "copies"), columns), want)
    ranges = table(run, "ranges")
    columns = "name domain thread_name duration_ns category_name color payload"
    equal("a range", cells(ranges, columns)[0], 'layer|net|main "one"|7100|dense|0xff00ff00|-5')
    equal(
        "marks",
        cells(ranges, "name kind start_ns")[2::4],
        ["'-mark|mark|700", "PAPI_start|control|50"],
    )
    equal("overhead", cells(table(run, "overhead"), "what start_ns end_ns"), ["replay|8100|9100"])
    want = ["0|unknown event|'=no,such|", "0|dropped||9", "1|incomplete||"]
    equal("errors", cells(table(run, "errors"), "rank kind subject count"), want)
    equal("calls", cells(table(run, "calls"), "call kind")[-1], "cudaDeviceSynchronize|sync")
    equal("memory", cells(table(run, "memory"), "action address bytes")[0], "free|0x7f00|100")
    want = ["./app -n|5000000000|yes|9", "./app|5000002000|no|0"]
    equal(
        "processes", cells(table(run, "processes"), "command start_unix_ns complete dropped"), want
    )


def interval(event):
    start = round(event["ts"] * 1000)
    return start, start + round(event.get("dur", 0) * 1000)


def crossings(slices):
    return [
        (a["name"], b["name"])
        for a in slices
        for b in slices
        if a["tid"] == b["tid"]
        and interval(a)[0] < interval(b)[0] < interval(a)[1] < interval(b)[1]
    ]


def arrows(events):
    def under(end):
        time = interval(end)[0]
        slices = [e for e in events if e["ph"] == "X" and e["tid"] == end["tid"]]
        return next(e["name"] for e in slices if interval(e)[0] < time < interval(e)[1])

    starts = {e["id"]: under(e) for e in events if e["ph"] == "s"}
    return [(starts[e["id"]], under(e)) for e in events if e["ph"] == "f"]


def test_chrome(run):
    events = json.loads(export("--format", "chrome", run).stdout.decode())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    slices = [e for e in events if e["ph"] in "Xi"]
    track_of = {e["name"]: tracks[e["tid"]] for e in slices}
    kernels = [e for e in slices if e["cat"] == "kernel"]
    equal("chrome: names stay text", [e["name"] for e in kernels[:7]], NAMES)
    equal("chrome: times", [interval(kernels[i]) for i in (0, -1)], [(1200, 1701), (2600, 2600)])
    equal("chrome: values", kernels[3]["args"]["Achieved_Occupancy"], 100 - 1 / 3)
    equal(
        "chrome: a track for each stream, thread and domain",
        [
            track_of[n]
            for n in ("graph left", "graph right", "cudaMemset", "layer", "inner", "step", "replay")
        ],
        [
            r"GPU 0 stream 7 (work\xff)",
            r"GPU 0 stream 7 (work\xff) [2]",
            'thread 70 (main "one")',
            'NVTX net, thread 70 (main "one")',
            'NVTX default, thread 70 (main "one")',
            'NVTX default, thread 70 (main "one")',
            "cudahook overhead",
        ],
    )
    equal("chrome: no two slices of a track cross", crossings(slices), [])
    want = [("cudaLaunchKernel", name) for name in NAMES]
    want += [("cudaGraphLaunch", "graph left"), ("cudaGraphLaunch", "graph right")]
    want += [("cudaMemcpyAsync", "copy htod"), ("cudaMemset", "fill")]
    equal("chrome: arrows from calls to their work", arrows(events), want)
    equal(
        "chrome: memory in use",
        [e["args"]["bytes"] for e in events if e["ph"] == "C"],
        [100, 150, 50],
    )
    want = ["rank 0: ./app -n (pid 70 on alpha)", "rank 1: ./app (pid 70 on beta), incomplete"]
    equal(
        "chrome: processes",
        [e["args"]["name"] for e in events if e["name"] == "process_name"],
        want,
    )
    return len(slices)


def test_otf2_tracks(run):
    streams = 900  # otf2-print opens a file for each
    subprocess.run([BUILD / "tests/report/make_run", "many_streams", run, str(streams)], check=True)
    command = [BUILD / "cudahook", "export", "-f", "otf2", run]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        archive = process.stdout.read().strip()
        megabytes = os.wait4(process.pid, 0)[2].ru_maxrss // 1024
    if b"san_init" in (BUILD / "cudahook").read_bytes():
        skip("otf2: memory", "a sanitizer holds on to memory")
    else:
        equal("otf2: memory does not grow by 256 KB a track", max(megabytes, 60), 60)
    text = subprocess.check_output(["otf2-print", "--warnings-as-errors", "-A", archive], text=True)
    names = dict(re.findall(r'^LOCATION +(\d+) +Name: "GPU . stream (\d+)"', text, re.MULTILINE))
    found = re.findall(r'^ENTER +(\d+) .*"kernel".*\n.*"registers" <\d+>; \w+; (\d+)', text, re.M)
    got = [(int(names[location]), int(registers)) for location, registers in found]
    want = [(stream, stream) for stream in range(1, streams + 1)] * 2
    equal("otf2: many tracks each keep their own events, in order", got, want)
    equal("otf2: which all end", text.count("\nLEAVE "), 4 * streams)


def test_otf2(run, slices):
    done = export("--format", "otf2", run)
    if b"without libotf2" in done.stderr or not shutil.which("otf2-print"):
        skip("otf2", "needs libotf2 and otf2-print")
        return
    command = ["otf2-print", "--warnings-as-errors", "-A", done.stdout.decode().strip()]
    printed = subprocess.run(command, capture_output=True, check=False)
    text = printed.stdout.decode()
    equal("otf2: otf2-print has no complaint", (printed.returncode, printed.stderr), (0, b""))
    counts = [
        len(re.findall(f"^{kind} ", text, re.MULTILINE)) for kind in ("ENTER", "LEAVE", "METRIC")
    ]
    equal("otf2: every slice and level", counts, [slices, slices, 3])
    found = re.findall(r'^(ENTER|LEAVE) +\d+ +(\d+) +Region: "(inner|step)"', text, re.MULTILINE)
    want = ["ENTER 500 step", "ENTER 500 inner", "LEAVE 600 inner", "LEAVE 12000 step"]
    equal("otf2: ranges nest", [" ".join(event) for event in found], want)
    lines = [re.sub("[\t\r\n]", lambda m: f"\\x{ord(m[0]):02x}", name) for name in NAMES]
    equal("otf2: names stay text", [n for n in lines if f'Region: "{n}"' not in text], [])
    equal("otf2: values", "UINT64; 4096" in text and "DOUBLE; 12.5" in text, True)
    groups = re.findall(r'^LOCATION .*Type: (\w+),.*Group: "(GPU|rank) ', text, re.MULTILINE)
    if "ACCELERATOR" in text:
        want = {("ACCELERATOR_STREAM", "GPU"), ("CPU_THREAD", "rank"), ("METRIC", "rank")}
        equal("otf2: streams, and only they, are in a device's group", set(groups), want)
        found = re.findall(r'on (\w+)" <\d+>, Type: ACCELERATOR,.*Creator: "rank (.)', text)
        equal("otf2: which its process made", found, [("alpha", "0"), ("beta", "1")])
    else:
        skip("otf2: groups of devices", "needs OTF2 3")
    equal("otf2: a process with only streams gets a thread", text.count('Name: "idle"'), 1)
    test_otf2_tracks(run / "streams")
    fails("an archive is not overwritten", 1, "already holds", "--format", "otf2", run)
    small = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh", BUILD / "cudahook"]
    command = [*small, "export", "-f", "otf2", "-o", run / "small", run]
    done = subprocess.run(command, capture_output=True, check=False)
    equal("otf2: no room", (done.returncode, b"too large" in done.stderr), (1, True))


def fails(name, status, message, *arguments):
    done = export(*arguments)
    equal(
        name, (done.returncode, message in done.stderr.decode(), done.stdout), (status, True, b"")
    )


def test_failures(run):
    fails("no folder", 2, "takes one run folder")
    fails("a bad option", 2, "no option --tabel", "--tabel", "x", run)
    fails("no value", 2, "--format needs a value", run, "--format")
    fails("a bad format", 2, "use csv, chrome", "--format", "xml", run)
    fails("a bad table", 2, "use kernels, copies", "--table", "kernel", run)
    fails("a table of a timeline", 2, "only for --format csv", "-f", "chrome", "-t", "copies", run)
    fails("a run's file is not overwritten", 2, "may end in", "-o", run / "first.cudahook", run)
    fails("one file's traces", 1, "the run's folder", "-t", "instructions", run / "first.cudahook")
    fails("a missing folder", 1, "No such file", run / "missing")
    fails("a full disk", 1, "No space left", "-o", "/dev/full", run)
    fails("a full disk, for chrome", 1, "No space left", "-f", "chrome", "-o", "/dev/full", run)
    fails("an incomplete file is named", 0, "another.cudahook is incomplete", "-o", run / "k", run)
    equal("-o writes the same", (run / "k").read_bytes(), export(run).stdout)


def test_kept_runs():
    """Later releases may add columns, so only those that were kept are compared."""

    def value(cell):
        return float(cell) if re.fullmatch(r"\d+\.\d+", cell) else cell

    def parse(data):
        rows = csv.DictReader(io.StringIO(data.decode(), newline=""))
        return [{column: value(cell) for column, cell in row.items()} for row in rows]

    tables = sorted(SOURCE.glob("tests/data/run-v1/*/*.csv"))
    equal("there are runs of version 1", len(tables) >= 8, True)
    for path in tables:
        want = parse(path.read_bytes())
        rows = parse(export("--table", path.stem, "--all", path.parent).stdout)
        got = [{column: row.get(column) for column in (want or rows)[0]} for row in rows]
        equal(f"version 1, {path.parent.name}: {path.stem}", got, want)


def collatz_steps(thread):
    """The turns of the loop of `divergence`, from the input that its program makes."""
    value, steps = (((thread + 1) * 2654435761 % 2**32) >> 7) % 97 + 1, 0
    while value != 1:
        value, steps = 3 * value + 1 if value % 2 else value // 2, steps + 1
    return steps


def addresses(rows, start):
    chosen = [row for row in rows if row["instruction"].startswith(start)]
    return [int(address, 16) for row in chosen for address in row["addresses"].split()]


def test_kept_traces():
    done = export("--table", "instructions", KEPT_TRACES)
    equal("version 1 traces: read with no complaint", (done.returncode, done.stderr), (0, b""))
    rows = table(KEPT_TRACES, "instructions")
    strided, divergence = ([row for row in rows if row["launch"] == n] for n in "12")
    equal("version 1 traces: every record", (len(strided), len(divergence)), (16 * 17, 11605))
    equal(
        "version 1 traces: a launch is its process's row in the kernels table",
        cells([strided[0], divergence[0]], "host pid kernel"),
        cells(table(KEPT_TRACES, "kernels"), "host pid kernel"),
    )
    equal("version 1 traces: no correlation is made up", cells(strided[:1], "correlation"), [""])
    with tempfile.TemporaryDirectory() as out:
        done = export("--format", "accelsim", "-o", out, KEPT_TRACES)
        got = Path(out, "kernelslist.g").read_text(), b"no MemcpyHtoD line" in done.stderr
        want = "kernel-1.traceg\nkernel-2.traceg\n", True
        equal("version 1 traces: Accel-Sim gets both, and a word on the copies", got, want)
    source, result = (int(row["address"], 16) for row in table(KEPT_TRACES, "memory")[:2])
    stayers = [i for i in range(384) if i % 7 != 6]
    for name, got, base, words in [
        ("a coalesced load", addresses(strided, "LDG.E R2"), source, range(512)),
        ("a strided load", addresses(strided, "LDG.E R5"), source, range(3, 8 * 512, 8)),
        ("a store", addresses(strided, "STG"), result, range(512)),
        ("a store after an early return", addresses(divergence, "STG"), result, stayers),
    ]:
        equal(f"version 1 traces: {name}", got, [base + 4 * word for word in words])
    turns = [row for row in divergence if row["instruction"] == "VIADD R5, R5, 0x1"]
    equal(
        "version 1 traces: each lane's turns of a loop",
        sum(bin(int(row["guard_mask"], 16)).count("1") for row in turns),
        sum(map(collatz_steps, stayers)),
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        subprocess.run([BUILD / "tests/store/write_sample", run], check=True)
        test_kernels(run)
        test_other_tables(run)
        test_otf2(run, test_chrome(run))
        test_failures(run)
    test_kept_runs()
    if ctypes.util.find_library("zstd"):
        test_kept_traces()
    else:
        skip("instruction traces", "needs libzstd")
    print(f"1..{len(results)}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
