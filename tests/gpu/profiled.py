"""Runs programs under `cudahook run` and reads their rows back, for tests and benchmarks."""

import csv
import io
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

BUILD = Path(os.environ["TOP_BUILDDIR"])
COMMAND = shutil.which("cudahook", path=f"{BUILD}:{os.environ['PATH']}")
TORCH_WORK = [sys.executable, str(Path(__file__).with_name("torch_work.py"))]
SCRATCH = tempfile.TemporaryDirectory()

INSTRUCTIONS = "smsp__inst_executed.sum"
FADDS = "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"


def set_nine():
    program = BUILD / "tests/gpu/three_kernels"
    return subprocess.check_output([program, "names"], text=True).split()


def execute(command, variables=None, seconds=90, **options):
    environment = os.environ | (variables or {})
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=seconds, **options
    )


def fields(output):
    """The program's "name value" lines."""
    return dict(line.partition(" ")[::2] for line in output.splitlines())


def show(what, ours, peer="", ratio="", target=""):
    """A line of a benchmark's table."""
    print(f"{what:<46} {ours:>9} {peer:>9} {ratio:>8}  {target}".rstrip(), flush=True)


class Run:
    def __init__(self, options, program, variables=None, launcher=()):
        self.home = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        command = [*launcher, COMMAND, "run", *options, "--", *program]
        result = execute(command, variables, cwd=self.home)
        self.status, self.output, self.messages = result.returncode, result.stdout, result.stderr
        self.fields = fields(self.output)
        self.folders = list(self.home.iterdir())
        self.rows = self.table("kernels")

    def table(self, name, *options):
        command = [COMMAND, "export", "--format", "csv", "--table", name, *options, *self.folders]
        text = execute(command).stdout
        return list(csv.DictReader(io.StringIO(text)))

    def column(self, name):
        return [float(row[name]) if row[name] else None for row in self.rows]

    def details(self):
        causes = {row["unmeasured"] for row in self.rows} - {""}
        return "\n".join([f"status {self.status}", *causes, self.messages[-1500:]])


class Tap:
    def __init__(self):
        self.count = self.failures = 0

    def equal(self, name, got, want, run=None):
        self.count += 1
        passed = got == want and (run is None or run.status == 0)
        print("ok" if passed else "not ok", self.count, "-", name, flush=True)
        if not passed:
            self.failures += 1
            for line in f"got {got}\nwant {want}\n{run.details() if run else ''}".splitlines():
                print("#", line)

    def skip(self, name, reason):
        self.count += 1
        print("ok", self.count, "-", name, "# SKIP", reason)

    def run_all(self, tests):
        """With arguments, only the tests of those names."""
        for test in tests:
            if len(sys.argv) > 1 and test.__name__ not in sys.argv:
                continue
            try:
                test()
            except Exception:
                self.equal(f"{test.__name__} runs to its end", traceback.format_exc(), "")
        print(f"1..{self.count}")
        sys.exit(self.failures > 0)
