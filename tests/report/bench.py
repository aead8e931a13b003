"""Times the report, diff and the page on a made-up run of 1,000,000 records. Needs no GPU."""

import os
import statistics
import subprocess
import time

from browser import PROGRAM, Browser
from support import BUILD, SCRATCH, make_run

# Zooms from the whole run to a few microseconds, and back. Reading a pixel makes Chromium finish
# the frame before the clock is read.
FRAMES = """(view => {
  const times = [];
  for (let i = 0; i < 120; i++) {
    const start = performance.now();
    view.zoom(i < 60 ? 0.8 : 1.25);
    view.paint();
    view.canvas.getContext("2d").getImageData(0, 0, 1, 1);
    times.push(performance.now() - start);
  }
  return times;
})(timelineView)"""


def measure(what, *arguments):
    """The command's own CPU time, which other work on the machine changes little."""
    usages = []
    for _ in range(3):
        process = subprocess.Popen([BUILD / "cudahook", *arguments], stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise RuntimeError(f"{what} failed")
        usages.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000))
    seconds, megabytes = min(usages)
    print(f"{what}: {seconds:.2f} s of CPU, {megabytes:.0f} MB")


longer = make_run("large", "longer", records=4_000_000)
measure("text report of four times as many", "report", longer)
folder, page = make_run("large", records=1_000_000), SCRATCH / "page.html"
measure("text report", "report", folder)
measure("diff of two such runs", "diff", folder, folder)
measure("writing the page", "report", "--html", page, folder)
print(f"size of the page: {page.stat().st_size / 1e6:.1f} MB")
if PROGRAM:
    with Browser() as browser:
        start = time.monotonic()
        browser.open(page)
        print(f"opening it, to the first frame: {time.monotonic() - start:.2f} s")
        print(f"records on the timeline: {browser.run('timelineView.spans.start.length'):,}")
        frames = browser.run(FRAMES)
        print(f"a frame: median {statistics.median(frames):.1f} ms, slowest {max(frames):.1f} ms")
else:
    print("opening the page: SKIP, no Chromium")
