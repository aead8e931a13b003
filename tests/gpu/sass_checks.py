"""The checks of sass.sh. Each kernel is traced in a process of its own, so a fault hides no other.

Given a folder, it leaves its runs there, and uses those that it finds there.
"""

import collections
import concurrent.futures
import csv
import importlib.util
import itertools
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

PROGRAM = os.environ["TOP_BUILDDIR"] + "/tests/gpu/sass_kernels"
TRITON = [sys.executable, os.path.dirname(__file__) + "/sass_triton.py"]
WORDS = 1 << 18
results = []


def check(name, got, want=True):
    results.append(got == want)
    print("ok" if got == want else "not ok", len(results), "-", name)
    if got != want:
        print(f"# got {got!s:.600}\n# want {want!s:.600}")


def skip(name, reason):
    results.append(True)
    print("ok", len(results), "-", name, "# SKIP", reason)


def run(name, command, **settings):
    log = work / f"{name}.log"
    if not log.exists():
        with log.open("w") as out:
            subprocess.run(
                ["timeout", "-k", "2", "60", *command],
                stdout=out,
                stderr=subprocess.STDOUT,
                env={**os.environ, **settings},
                check=False,
            )
    return log.read_text()


def trace(name, command, *options, **settings):
    return run(
        name,
        ["cudahook", "run", "-q", "--sass", "-o", work / name, *options, "--", *command],
        **settings,
    )


def outputs(log):
    return sorted(line for line in log.splitlines() if line.startswith(("output", "printed")))


def launches(name):
    export = ["cudahook", "export", "--format", "csv", "--table", "instructions", work / name]
    table = subprocess.run(export, capture_output=True, text=True, check=False).stdout
    found = collections.defaultdict(list)
    for row in csv.DictReader(table.splitlines()):
        found[row["launch"]].append(row)
    return list(found.values())


def rows_of(name):
    return [row for launch in launches(name) for row in launch]


def lanes(mask):
    return [lane for lane in range(32) if int(mask, 16) >> lane & 1]


def accesses(row):
    return zip(lanes(row["address_mask"]), (int(word, 16) for word in row["addresses"].split()))


def ncu_launches(name, command, *options):
    """For each launch, a row for each instruction."""
    ncu = ["ncu", "--clock-control", "none", "--section", "SourceCounters", *options]
    log = run(name, [*ncu, "--page", "source", "--print-source", "sass", "--csv", *command])
    found, header = [], None
    for cells in csv.reader(line for line in log.splitlines() if line.startswith('"')):
        if cells[0] == "Address":
            header = cells
            found.append([])
        elif cells[0].startswith("0x"):
            found[-1].append(dict(zip(header, cells)))
    return [rows for rows, _ in itertools.groupby(found)]  # ncu may print a launch twice


def compare_with_ncu(name, rows, theirs):
    # How often a warp polls a barrier depends on time.
    polls = {int(row["pc"], 16) for row in rows if "TRYWAIT" in row["opcode"]}
    polls |= {pc + 16 for pc in polls}
    last_pc = max((int(row["pc"], 16) for row in rows), default=0)
    measures = {
        "Instructions Executed": lambda row: 1,
        "Thread Instructions Executed": lambda row: len(lanes(row["active_mask"])),
        "L2 Theoretical Sectors Global": lambda row: len({at // 32 for _, at in accesses(row)}),
    }
    if name == "recursion":  # lanes that return from different depths need not join up
        del measures["Instructions Executed"], measures["L2 Theoretical Sectors Global"]
    for column, measure in measures.items():
        ours, compared = collections.Counter(), set(range(0, 16 * len(theirs), 16))
        if name == "printing":  # the rows go on into the driver's vprintf
            compared = set(range(0, last_pc + 16, 16))
        if "Sectors" in column:
            compared = {int(row["pc"], 16) for row in rows if row["opcode"][:4] in ("LDG.", "STG.")}
        for row in rows:
            ours[int(row["pc"], 16)] += measure(row)
        unequal = [
            (hex(pc), theirs[pc // 16]["Source"].strip(), ours[pc], theirs[pc // 16].get(column))
            for pc in sorted(compared - polls)
            if str(ours[pc]) != theirs[pc // 16].get(column, "").replace(",", "")
        ]
        check(f"{name}: {column} at each PC equals ncu's", unequal if rows else "no trace", [])


def word(index):
    return ((index + 1) * 2654435761 % 2**32) >> 7


def chain(at, steps):
    for _ in range(steps):
        yield at
        at = word(at) % WORDS


def plain(i):
    return [i], [i]


# For each kernel: its threads a block, and which words of `in` and of `out` thread i uses.
KNOWN = {
    "strided": (128, lambda i: ([i, 8 * i + 3], [i])),
    "geometry": (128, lambda i: ([i // 128], [i])),
    "uneven": (256, lambda i: (list(chain(i, 4000 if i // 32 % 16 == 3 else 2)), [i])),
    "barriers": (256, plain),
    "calls": (64, plain),
    "recursion": (64, plain),
    "pointers": (64, plain),
    "collective": (64, plain),
    "jump_table": (64, plain),
    "atomics": (
        256,
        lambda i: ([i], [64 + word(i) % 32, 4096 + i, 1024 + i] + [i % 256] * (i % 256 < 64)),
    ),
    "spills": (64, lambda i: ([1, *range(i, i + 40)], [i])),
    "widths": (64, lambda i: ([4 * i, 2 * i + 10, (i + 1) / 4, (i + 4094) / 2], [4 * i])),
    "tensor_cores": (
        256,
        lambda i: (
            [i],
            [i // 32 * 256 + i % 32 // 4 * 16 + i % 4 * 2 + part for part in (0, 8, 128, 136)],
        ),
    ),
    "async_copies": (256, lambda i: ([8 * i, 8 * i + 4, word(8 * i + 1) % WORDS], [i])),
    "bulk_copy": (256, lambda i: ([word(i) % WORDS], [i])),
    "clusters": (256, plain),
    "cub_reduction": (256, lambda i: (range(4 * i, 4 * i + 4), [i // 256] * (i % 256 == 0))),
    "big_shared": (256, plain),
}


def buffers(log):
    line = next((line for line in log.splitlines() if line.startswith("buffers 0x")), "buffers 0 0")
    return [int(address, 16) for address in line.split()[1:]]


def check_addresses(name, rows, log):
    threads, words_of = KNOWN[name]
    seen = collections.defaultdict(set)
    for row in rows:
        block = (int(row["block_z"]) * 2 + int(row["block_y"])) * 3 + int(row["block_x"])
        for lane in lanes(row["active_mask"]):
            seen[block * threads + int(row["warp"]) * 32 + lane] |= set()
        for lane, address in accesses(row) if row["space"] == "global" else []:
            seen[block * threads + int(row["warp"]) * 32 + lane].add(address)
    wrong = [
        (thread, sorted(addresses))
        for thread, addresses in seen.items()
        if addresses
        != {base + int(4 * i) for base, used in zip(buffers(log), words_of(thread)) for i in used}
    ]
    check(f"{name}: each thread's global addresses", wrong[:2] if rows else "no trace", [])


def first_addresses(rows, opcode, warp="1"):
    row = next((r for r in rows if r["opcode"].startswith(opcode) and r["warp"] == warp), None)
    return [address for _, address in accesses(row)] if row else []


def check_other_spaces(rows, logs):
    start = 1024  # the driver keeps the first kilobyte of shared memory
    check(
        "shared stores",
        first_addresses(rows["barriers"], "STS"),
        [start + 4 * t for t in range(32, 64)],
    )
    check(
        "shared atomics, whose base is in a uniform register",
        first_addresses(rows["atomics"], "ATOMS"),
        [start + 4 * (word(t) % 64) for t in range(32, 64)],
    )
    local = collections.defaultdict(set)
    for row in rows["spills"]:
        for _, at in accesses(row) if row["space"] == "local" else []:
            local[row["opcode"][:3]] |= set(range(at, at + int(row["width"]), 4))
    check("spills are read from where they were written", local["LDL"], local["STL"] or None)
    generic = first_addresses(rows["generic"], "ST.", warp="0")
    out = buffers(logs["generic"])[1]
    check("generic stores to global memory", generic[::3], [out + 4 * t for t in range(0, 32, 3)])
    check(
        "generic stores to shared memory",
        [address % 2**24 for address in generic[1::3]],
        [start + 4 * t for t in range(1, 32, 3)],
    )
    check("generic stores to local memory", len(set(generic[2::3])), 1)


def places(rows):
    """What stays the same from run to run."""
    columns = "block_x", "block_y", "block_z", "warp", "pc", "active_mask", "guard_mask"
    return [tuple(row[column] for column in columns) for row in rows]


def check_variants(rows, logs):
    whole = places(rows["uneven"])
    check(
        "a trace that takes many passes", places(rows_of("small_buffer")) == whole and whole != []
    )
    check("--sass-limit", places(rows_of("limit")), whole[:5000])
    check("--sass-limit says so", "--sass-limit was reached" in logs["limit"])
    in_range = [row for row in rows["divergence"] if 5 * 16 <= int(row["pc"], 16) < 20 * 16]
    check("--sass-range", places(rows_of("range")), places(in_range) or None)
    check("--sass-range says so", "--sass-range leaves" in logs["range"])
    check("a warp that outgrows the buffer says so", "did not fit" in logs["tiny_buffer"])
    warps = {(row["block_x"], row["warp"]) for row in rows_of("windows")}
    check("a grid with more warps than the table", len(warps), 4000)
    check(
        "PTX that the driver compiles", len(rows_of("jit")) > 0 and "cudahook:" not in logs["jit"]
    )
    check("eager loading", places(rows_of("eager")), places(rows["variables"]) or None)
    check(
        "the stream, a graph and a grid barrier",
        [len(launch) > 0 for launch in launches("ways")],
        [True] * 3,
    )


def check_triton(plain_log, log):
    check("Triton: the output is the same", outputs(log), outputs(plain_log) or None)
    check("cuBLAS is left alone", "NVIDIA's libraries" in log)
    ours = [
        rows
        for rows in launches("triton")
        if "softmax" in rows[0]["kernel"] or "triton" in rows[0]["kernel"]
    ]
    check("three of Triton's kernels and one of PyTorch's are traced", len(ours), 4)
    if shutil.which("ncu"):
        theirs = ncu_launches("ncu_triton", TRITON, "-k", "regex:triton|softmax")
        check("ncu saw them too", len(theirs), 4)
        for rows, their_rows in zip(ours, theirs):
            compare_with_ncu(rows[0]["kernel"][:40], rows, their_rows)


def start_runs(pool, names):
    small = {"PAPI_CUDAHOOK_SASS_BUFFER_MB": "3"}
    tiny = {"PAPI_CUDAHOOK_SASS_BUFFER_MB": "1"}
    runs = {
        "small_buffer": pool.submit(trace, "small_buffer", [PROGRAM, "uneven"], **small),
        "tiny_buffer": pool.submit(trace, "tiny_buffer", [PROGRAM, "uneven"], **tiny),
        "windows": pool.submit(trace, "windows", [PROGRAM, "many_warps"], **tiny),
        "limit": pool.submit(trace, "limit", [PROGRAM, "uneven"], "--sass-limit", "5000"),
        "range": pool.submit(trace, "range", [PROGRAM, "divergence"], "--sass-range", "5:20"),
        "jit": pool.submit(trace, "jit", [PROGRAM, "variables"], CUDA_FORCE_PTX_JIT="1"),
        "eager": pool.submit(trace, "eager", [PROGRAM, "variables"], CUDA_MODULE_LOADING="EAGER"),
        "ways": pool.submit(trace, "ways", [PROGRAM, "ways"]),
        "plain": pool.submit(run, "plain", [PROGRAM, *names]),
    }
    runs.update({name: pool.submit(trace, name, [PROGRAM, name]) for name in names})
    return runs


def check_keys(name, found):
    def table(which):
        command = ["cudahook", "export", "--table", which, work / name]
        return list(csv.DictReader(subprocess.check_output(command, text=True).splitlines()))

    def keys(rows):
        return {(row["correlation"], row["index_in_graph"], row["kernel"]) for row in rows}

    check("a trace has the key of its row in the kernels table", keys(found), keys(table("kernels")))
    out = work / "accelsim"
    subprocess.run(["cudahook", "export", "-f", "accelsim", "-o", out, work / name], check=True)
    first = (out / "kernelslist.g").read_text().split()[0].split(",")
    made = {int(row["address"], 16) for row in table("memory")}
    check("Accel-Sim's list begins with the copy of the input", first[0], "MemcpyHtoD")
    check("to where it was allocated", int(first[1], 16) in made if first[1:] else first)


def main():
    names = run("list", [PROGRAM, "list"]).split()
    has_triton = (work / "triton.log").exists() or all(
        map(importlib.util.find_spec, ["torch", "triton"])
    )
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        if has_triton:
            triton_logs = (
                pool.submit(run, "plain_triton", TRITON),
                pool.submit(trace, "triton", TRITON),
            )
        runs = start_runs(pool, names)
    logs = {name: job.result() for name, job in runs.items()}
    rows = {name: rows_of(name) for name in names if name != "many_warps"}
    for name in names:
        want = [
            line
            for line in outputs(logs["plain"])
            if line.split()[1] == name or name[:5] == line[:5]
        ]
        check(f"{name}: the output is the same", outputs(logs[name]), want or None)
    check("a kernel with no free registers says so", "no free registers" in logs["crowded"])
    del rows["crowded"]
    rows["printing"] = rows.pop("printing")  # last, as ncu may list the driver's code after it
    for name, found in rows.items():
        complaints = [line for line in logs[name].splitlines() if line.startswith("cudahook:")]
        check(f"{name}: the trace is whole", complaints if found else logs[name], [])
        if name in KNOWN:
            check_addresses(name, found, logs[name])
    check(
        "SMs and warp slots",
        all(int(r["sm"]) < 144 and int(r["warp_slot"]) < 64 for r in rows["uneven"]),
    )
    check(
        "warps have places of their own",
        len({(r["sm"], r["warp_slot"]) for r in rows["uneven"]}),
        64,
    )
    check_other_spaces(rows, logs)
    check_variants(rows, logs)
    check_keys("strided", rows["strided"])
    if shutil.which("ncu"):
        theirs = ncu_launches("ncu", [PROGRAM, *rows])
        check("ncu saw every kernel", min(len(theirs), len(rows)), len(rows))
        for (name, found), their_rows in zip(rows.items(), theirs):
            compare_with_ncu(name, found, their_rows)
    else:
        skip("counts beside ncu's", "no Nsight Compute")
    if has_triton:
        check_triton(*(job.result() for job in triton_logs))
    else:
        skip("Triton", "no PyTorch or no Triton")
    print(f"1..{len(results)}")
    return not all(results)


with tempfile.TemporaryDirectory() as temporary:
    work = pathlib.Path(sys.argv[1] if sys.argv[1:] else temporary)
    work.mkdir(exist_ok=True)
    sys.exit(main())
