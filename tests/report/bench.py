"""Times the report and its page on a made-up run of 1,000,000 records. Needs no GPU."""

import statistics
import time

from browser import PROGRAM, Browser
from support import make_run, report, write_page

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


def timed(what, function, *arguments):
    start = time.monotonic()
    result = function(*arguments)
    print(f"{what}: {time.monotonic() - start:.2f} s")
    return result


folder = make_run("large", records=1_000_000)
timed("text report", report, folder)
page = timed("writing the page", write_page, folder)
print(f"size of the page: {page.stat().st_size / 1e6:.1f} MB")
if PROGRAM:
    with Browser() as browser:
        timed("opening it, to the first frame", browser.open, page)
        print(f"records on the timeline: {browser.run('timelineView.spans.start.length'):,}")
        frames = browser.run(FRAMES)
        print(f"a frame: median {statistics.median(frames):.1f} ms, slowest {max(frames):.1f} ms")
else:
    print("opening the page: SKIP, no Chromium")
