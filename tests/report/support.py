"""What the tests of `cudahook report` share: TAP, made-up runs, and the command."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(os.environ["TOP_BUILDDIR"])
SOURCE = Path(__file__).resolve().parents[2]
RECORDED = SOURCE / "examples/recorded"
KEPT_TRACES = SOURCE / "tests/data/run-v1/h200-sass"
SCRATCH = Path(tempfile.mkdtemp(prefix="cudahook-report-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)

WITH_INSTRUCTIONS = "tests/report/with_instructions"

results = []


def check(name, passed, detail=""):
    results.append(bool(passed))
    print(f"{'ok' if passed else 'not ok'} {len(results)} - {name}", flush=True)
    if not passed:
        for line in str(detail)[:3000].splitlines():
            print(f"# {line!a}")


def equal(name, got, want):
    check(name, got == want, f"got  {got!r}\nwant {want!r}")


def contains(name, text, part):
    check(name, part in text, f"no {part!r} in\n{text}")


def skip(name, reason):
    check(f"{name} # SKIP {reason}", True)


def done():
    print(f"1..{len(results)}")
    sys.exit(not (results and all(results)))


def by_name(rows):
    return {row["name"]: row for row in rows}


def pick(row, *keys):
    return [row[key] for key in keys]


def is_sanitized():
    return b"san_init" in (BUILD / "cudahook").read_bytes()


def make_run(scenario, folder=None, records=0, rank=None, size=0):
    folder = SCRATCH / (folder or scenario)
    ranks = {} if rank is None else {"RANK": str(rank), "LOCAL_RANK": str(rank)}
    ranks["WORLD_SIZE"] = str(size)
    subprocess.run(
        [BUILD / "tests/report/make_run", scenario, folder, str(records)],
        env={**os.environ, **ranks},
        check=True,
    )
    return folder


def command(*arguments, succeeds=True, program="cudahook"):
    """Decodes strictly, so that output which is not UTF-8 fails whatever test meets it."""
    result = subprocess.run(
        [BUILD / program, *arguments], capture_output=True, cwd=SCRATCH, check=False
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    if succeeds and result.returncode:
        raise RuntimeError(f"status {result.returncode}: {result.stderr}")
    return result


def report(*arguments, **options):
    return command("report", *arguments, **options)


def report_json(*arguments):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(report("--json", *arguments).stdout, parse_constant=refuse)


def write_page(folder, *arguments, **options):
    page = SCRATCH / "page.html"
    report("--html", page, folder, *arguments, **options)
    return page
