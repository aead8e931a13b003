"""Remakes docs/report.png from the recorded run. Needs Chromium, Chart.js and pngquant."""

import subprocess

from browser import Browser
from support import RECORDED, SCRATCH, SOURCE, write_page

WIDTH = 1280

# Replays leave long gaps, so this shows the busiest stretch of GPU work that has none.
ZOOM = """(view => {
  const {start, end} = view.spans, stretches = [];
  const ids = view.tracks.filter(track => track.kind === "stream")
    .flatMap(track => track.lanes.flatMap(lane => [...lane.ids]));
  for (const id of ids.sort((a, b) => start[a] - start[b])) {
    if (!(start[id] - stretches.at(-1)?.to < 5e5)) stretches.push({from: start[id], count: 0});
    stretches.at(-1).to = end[id];
    stretches.at(-1).count++;
  }
  const [{from, to}] = stretches.sort((a, b) => b.count - a.count);
  view.fit([from - (to - from) / 20, to]);
})(timelineView)"""

with Browser(width=WIDTH) as browser:
    browser.open(write_page(RECORDED))
    browser.run(ZOOM)
    bottom = browser.run("document.querySelector('#roofline').getBoundingClientRect().bottom")
    browser.resize(WIDTH, round(bottom) + 11)
    browser.settle()
    browser.screenshot(SCRATCH / "page.png")
subprocess.run(
    ["pngquant", "--force", "--output", SOURCE / "docs/report.png", "128", SCRATCH / "page.png"],
    check=True,
)
