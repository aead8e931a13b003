"""The tracks of what a whole GPU did: in Chrome JSON, in OTF2 and on the page."""

import json
import re
import shutil
import subprocess
from math import inf, nan

from browser import PROGRAM, Browser
from support import command, done, equal, skip, write_page
from written_run import Run


def make():
    """Two points in a row, a time with no samples, and a third. No NVLink is ever used."""
    run = Run("tracks")
    run.gauges(1000, 10, 50, nan, 2e9, 0, 0, nan)
    run.gauges(3000, 30, 100, nan, 0, 0, 0, nan)
    run.launch("work", 2000)
    run.gauges(1000, 80, -1, inf, 1e9, 0, 0, nan)
    return run.save()


def test_chrome(folder):
    tracks = {}
    for event in json.loads(command("export", "-f", "chrome", folder).stdout)["traceEvents"]:
        if event["ph"] == "C":
            [(unit, value)] = event["args"].items()
            tracks.setdefault((event["name"], unit), []).append((event["ts"], value))
    want = {
        ("GPU 0 DRAM", "percent"): [(0, 10), (1, 30), (4, 0), (6, 80), (7, 0)],
        ("GPU 0 SM", "percent"): [(0, 50), (1, 100), (4, 0)],
        ("GPU 0 PCIe in", "byte/second"): [(0, 2e9), (1, 0), (6, 1e9), (7, 0)],
    }
    equal("chrome: each level, and a 0 where it ends", tracks, want)


def test_otf2(folder):
    export = command("export", "-f", "otf2", folder, succeeds=False)
    if "without libotf2" in export.stderr or not shutil.which("otf2-print"):
        return skip("otf2", "needs libotf2 and otf2-print")
    printer = ["otf2-print", "--warnings-as-errors", export.stdout.strip()]
    text = subprocess.check_output(printer, text=True)
    found = re.findall(r'^METRIC +\d+ +(\d+) .*"DRAM" <\d+>; DOUBLE; (\d+)', text, re.MULTILINE)
    want = [(0, 10), (1000, 30), (4000, 0), (6000, 80), (7000, 0)]
    equal("otf2: the same levels", [(int(ns), int(value)) for ns, value in found], want)


def test_page(folder):
    if not PROGRAM:
        return skip("the page", "no Chromium")
    with Browser() as browser:
        browser.open(write_page(folder))
        titles = "timelineView.rows.filter(row => row.track.areas).map(row => row.title)"
        want = ["GPU 0 · DRAM ≤ 100%", "GPU 0 · SM ≤ 100%", "GPU 0 · PCIe in ≤ 2 GB/s"]
        equal("page: a row for each track that is used", browser.run(titles), want)
        tip = """(view => view.describe(view.find({
          offsetX: view.xOf(2500), offsetY: view.rows.find(row => row.track.areas).top + AXIS + 5,
        }))[0].textContent)(timelineView)"""
        browser.run("timelineView.fit([0, 7000]), timelineView.paint()")
        equal("page: the value under the pointer", browser.run(tip), "DRAM: 30%")
        equal("page: no error", browser.errors(), [])


for test in test_chrome, test_otf2, test_page:
    test(make())
done()
