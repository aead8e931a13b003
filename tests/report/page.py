"""The page of `cudahook report --html`, in headless Chromium."""

import json
import sys
from pathlib import Path

from browser import PROGRAM, Browser
from support import (
    RECORDED,
    SCRATCH,
    SOURCE,
    WITH_INSTRUCTIONS,
    check,
    command,
    contains,
    done,
    equal,
    make_run,
    report_json,
    skip,
    write_page,
)
from written_run import Run

CHART_JS = Path("/usr/share/javascript/chart.js/chart.min.js")
CTRL, SHIFT = 2, 8


def cells_of(browser, section, title):
    """The selector of a column's cells, without their tag."""
    titles = f"[...document.querySelectorAll('#{section} th span')].map(node => node.textContent)"
    return f":nth-child({browser.run(titles).index(title) + 1})"


def column(browser, section, title):
    cells = f"document.querySelectorAll('#{section} td{cells_of(browser, section, title)}')"
    return browser.run(f"[...{cells}].map(cell => cell.textContent)")


def click(browser, section, text):
    """Clicks with the mouse, so that a button which is covered or out of reach fails."""
    x, y = browser.run(
        f"""(node => {{
          node.scrollIntoView({{block: "center"}});
          const box = node.getBoundingClientRect();
          return [box.left + 4, box.top + box.height / 2];
        }})([...document.querySelectorAll("#{section} button")]
          .find(node => node.textContent.includes({json.dumps(text)})))"""
    )
    drag(browser, x, y, 0)


def text_of(browser, selector):
    return browser.run(f"document.querySelector('{selector}').textContent")


def view(browser, expression):
    return browser.run(f"(view => {expression})(timelineView)")


def type_into(browser, section, text):
    browser.run(f"document.querySelector('#{section} input').select()")
    browser.call("Input.insertText", text=text)
    browser.settle()


def place_of(browser, name):
    """The middle of a kernel's first span: on the canvas, and in the window."""
    return view(
        browser,
        f"""{{
          const id = view.spans.label.findIndex(label => view.labels[label].name === "{name}");
          const row = view.rows.find(row => row.track?.lanes[0].ids.includes(id));
          const x = view.xOf((view.spans.start[id] + view.spans.end[id]) / 2);
          const y = AXIS + row.top + 1, box = view.canvas.getBoundingClientRect();
          return [[x, y], [box.left + x, box.top + y + 6]];
        }}""",
    )


def color_at(browser, x, y):
    pixel = view(browser, f"[...view.canvas.getContext('2d').getImageData({x}, {y}, 1, 1).data]")
    return "#" + bytes(pixel[:3]).hex()


def drag(browser, x, y, distance, modifiers=0):
    options = {"button": "left", "clickCount": 1, "modifiers": modifiers}
    browser.mouse("Pressed", x, y, **options)
    browser.mouse("Moved", x + distance, y, **options)
    browser.mouse("Released", x + distance, y, **options)


def test_table(browser):
    def sorted_by(title):
        heading = f"#kernels th{cells_of(browser, 'kernels', title)} button"
        browser.run(f"document.querySelector('{heading}').click()")
        return column(browser, "kernels", "Kernel")

    got = column(browser, "kernels", "achieved_occupancy")
    equal("figures have marks", got, ["49*", "18", "–", "12"])
    equal("names sort", sorted_by("Kernel"), ["holed", "refused", "sampled", "uneven"])
    equal("numbers sort", sorted_by("flop_count_sp"), ["sampled", "uneven", "holed", "refused"])
    got = sorted_by("flop_count_sp")
    equal("and back, with gaps last", got, ["holed", "uneven", "sampled", "refused"])
    type_into(browser, "kernels", "UNEV")
    equal("rows are filtered", column(browser, "kernels", "Kernel"), ["uneven"])
    contains("the verdict is there", text_of(browser, "#occupancy"), "the grid is too small")
    contains("so is the warning", text_of(browser, ".warning"), "--per-class 1")


def test_plots(browser):
    if not CHART_JS.exists():
        return skip("the plots", "no Chart.js")

    def data(section):
        chart = f"Chart.getChart(document.querySelector('#{section} canvas'))"
        return browser.run(f"{chart}.data.datasets.map(dataset => dataset.data)")

    points, roof = data("roofline")
    equal("a kernel is on the roofline", (points[1]["x"], points[1]["y"]), (2, 4e11))
    equal("the roof turns at the device's ridge", roof[1], {"x": 10, "y": 1e13})
    check("achieved occupancy is plotted", 18 in data("occupancy")[1], data("occupancy"))
    equal("bandwidth is plotted by size", [size["y"] for size in data("copies")[0]], [1e10, 3e10])


def test_roofline(browser):
    browser.open(write_page(make_run("roofline")))
    got = dict(zip(column(browser, "roofline", "Kernel"), column(browser, "roofline", "Bound")))
    equal("the table has the bounds", [got[k] for k in ("#7 cached", "#6 sdot")], ["l2", "–"])
    contains("and a copy's rate", text_of(browser, "#roofline"), "900 GB/s")
    if not CHART_JS.exists():
        return skip("the roofs", "no Chart.js")
    chart = "Chart.getChart(document.querySelector('#roofline canvas'))"
    labels = browser.run(f"{chart}.data.datasets.slice(2).map(dataset => dataset.label)")
    want = ["tensor_fp64: 25.6 Tflop/s", "tensor_bf16: 410 Tflop/s", "L2: 4 TB/s"]
    equal("the tensor cores and the L2 have roofs", labels[-3:], want)
    equal("with no error", browser.errors(), [])


def test_timeline(browser):
    def length():
        return view(browser, "view.to - view.from")

    browser.run("document.querySelector('#timeline').scrollIntoView()")
    on_canvas, (x, y) = place_of(browser, "sampled")
    equal("a kernel is painted", color_at(browser, *on_canvas), browser.run("kernelColor(1)"))
    browser.mouse("Moved", x, y)
    contains("pointing describes it", text_of(browser, ".tip"), "sampled5 µs")
    drag(browser, x, y, 0)
    equal(
        "a click finds its call",
        view(browser, "view.selection.map(({id}) => view.labels[view.spans.label[id]].name)"),
        ["cudaLaunchKernel", "sampled"],
    )
    before = length()
    browser.mouse("Wheel", x, y, deltaX=0, deltaY=-100, modifiers=CTRL)
    check("the wheel zooms in", length() < 0.8 * before)
    check("around the pointer", abs(place_of(browser, "sampled")[1][0] - x) < 2)
    drag(browser, x, y, 30)
    check("dragging pans", abs(place_of(browser, "sampled")[1][0] - (x + 30)) < 2)
    before = length()
    drag(browser, x - 40, y, 100, SHIFT)
    check("a band zooms in", length() < before / 5)
    type_into(browser, "timeline", "uneven")
    faded = color_at(browser, *place_of(browser, "sampled")[0])
    check("a search fades other names", faded != browser.run("kernelColor(1)"))


def test_names(browser):
    folder = make_run("names")
    page = write_page(folder, "--title", "</title><script>window.injected=1</script>")
    browser.open(page)
    equal(
        "awkward names stay text",
        column(browser, "kernels", "Kernel"),
        [kernel["short_name"] for kernel in report_json(folder)["kernels"]],
    )
    for name in "<img", "xxxx", "</script><script>":
        click(browser, "kernels tbody", name)
        contains(f"the panel has '{name}' as text", text_of(browser, "#kernel"), name)
    browser.run("document.querySelectorAll('details').forEach(node => { node.open = true; })")
    view(browser, "view.spans.label.forEach((_, id) => view.tip.append(...view.describe({id})))")
    browser.settle()
    equal("none runs", browser.run("[window.injected ?? 0, document.images.length]"), [0, 0])
    equal("none widens the page", browser.run("document.documentElement.scrollWidth"), 1400)
    equal("none causes an error", browser.errors(), [])
    equal("the page loads nothing", browser.requests(), [page.as_uri()])

    command("diff", "--html", page, SCRATCH / "known", folder)
    browser.open(page)
    contains("a comparison has them as text", text_of(browser, "#kernels"), "<img src=x onerror")
    found = browser.run("[window.injected ?? 0, document.images.length]"), browser.errors()
    equal("and runs none", found, ([0, 0], []))


def repeated(name, ns):
    run = Run(name, ("flop_count_sp", "dram__bytes.sum"), "--per-class 1")
    stack = [("app", "main", "<b>.cu", 12)]
    for i in range(3):
        run.launch("ns::other(int)", 30000)
        run.launch("ns::copy(int)", ns, None if i else [5, 9e6], stack=stack)
    return run.save()


def test_links(browser):
    browser.open(write_page(repeated("links", 10000)))
    contains("the page begins with the wall time", text_of(browser, "#wall"), "kernels ran")
    contains("and the findings", text_of(browser, "#findings li"), "~3 µsDone: bound by DRAM")
    equal("an estimate is marked", column(browser, "kernels", "flop_count_sp"), ["–", "~15"])
    click(browser, "findings", "copy")
    for part in "ns::copy(int)", "~900 GB/s", "<b>.cu:12 in main", "33.3% were counted":
        contains(f"a finding leads to its kernel, with {part}", text_of(browser, "#kernel"), part)
    click(browser, "kernel", "timeline")
    got = view(browser, "view.labels.filter(label => label.matches).map(label => label.short)")
    equal("and that to its launches", got, ["copy"])
    starts = []
    for arrow in "▶▶◀":
        click(browser, "timeline", arrow)
        starts.append(view(browser, "view.spans.start[view.chosen]"))
    equal("which can be stepped through", starts, [30000, 70000, 30000])
    equal("with no error", browser.errors(), [])


def test_recorded_links(browser):
    kept = SOURCE / "tests/data/findings"
    browser.open(write_page(kept / "tutorial/lines", "--source", SOURCE / "examples"))
    click(browser, "kernels tbody", "transpose")
    contains("a kernel leads to its hottest line", text_of(browser, "#kernel .chosen"), "out[(left")
    browser.open(write_page(kept / "planted/page_faults"))
    titles = view(browser, "view.rows.map(row => row.title)")
    check(
        "faults and migrations have tracks",
        {"GPU 0 · page faults", "GPU 0 · migrations"} <= {*titles},
        titles,
    )
    for run, section, part in (
        ("rotated", "total", "~5,3"),
        ("per_range", "ranges", "77,913,063,504"),
    ):
        browser.open(write_page(kept / run))
        contains(f"a run {run} has its totals", text_of(browser, f"#{section}"), part)
        equal("with no error", browser.errors(), [])


def test_diff(browser):
    page = SCRATCH / "diff.html"
    command("diff", "--html", page, repeated("before", 10000), repeated("after", 40000))
    browser.open(page)
    equal(
        "a comparison has verdicts",
        column(browser, "kernels", "Verdict"),
        ["slower", "within spread"],
    )
    equal("changes", column(browser, "kernels", "Change"), ["+300.0%", "0.0%"])
    equal("and findings that went", column(browser, "findings", "State"), ["gone"])


def test_large(browser):
    folder = make_run("large", records=100_000)
    browser.open(write_page(folder))
    equal(
        "every record is in a lane, and nested ranges in two",
        view(browser, "view.tracks.map(track => track.lanes.map(lane => lane.ids.length))"),
        [[1000, 1000], [49000], [49000]],
    )
    equal(
        "the kernels' lane holds the table's time",
        view(browser, "view.tracks[2].lanes[0].busy.at(-1)"),
        report_json(folder)["total"]["gpu_time"]["total_ns"],
    )
    boxes = view(
        browser,
        """{
          const painter = new Painter(view, view.canvas.getContext("2d"));
          let count = 0;
          painter.box = () => count++;
          painter.frame();
          return count;
        }""",
    )
    check("a frame paints pixels, not records", 2000 < boxes < 4 * 2 * 1400, boxes)

    browser.open(write_page(folder, "--timeline-limit", "5000"))
    shown = view(browser, "view.spans.start.length")
    check("the timeline keeps to its limit", 4990 <= shown <= 5000, shown)
    contains("and says so", text_of(browser, "#timeline .warning"), f"{shown:,} of 100,000")


def test_deep_ranges(browser):
    browser.open(write_page(make_run("unpopped", records=3000)))
    lanes = view(browser, "view.tracks[0].lanes.map(lane => lane.ids.length)")
    equal("ranges too deep for the lanes share the last", lanes, [1] * 47 + [953])
    contains("which says so", view(browser, "view.rows[0].title"), "overlapping")


def test_one_clock(browser):
    for rank in 1, 0:
        folder = make_run("known", "ranks", rank=rank)
    make_run("killed", "ranks", rank=2)
    browser.open(write_page(folder))
    tracks = "view.tracks.filter(track => track.kind === 'stream')"
    starts = view(browser, f"{tracks}.map(track => view.extentOf([track])[0])")
    check("ranks lie on one clock", starts[1] < starts[0] < starts[2], starts)
    contains("an incomplete run says so", text_of(browser, ".warning"), "incomplete")


def test_instructions(browser):
    browser.open(write_page(SCRATCH / "known", program=WITH_INSTRUCTIONS))
    equal(
        "a strided access comes first, with its source line",
        browser.run("document.querySelector('#instructions tbody tr').innerText").split("\t"),
        ["0030", "STG.E [R4.64], R0", r"<b>\x1b.cu:9", "50", "32", "4", "8.0×"],
    )
    text = text_of(browser, "#instructions")
    contains("a cut trace says so", text, "cover 1,000 of them: the limit was reached")
    contains("a refusal has its reason", text, "it has no free registers")


def test_long_instructions(browser):
    browser.open(write_page(SCRATCH / "known", program=WITH_INSTRUCTIONS))
    browser.run(
        "document.querySelectorAll('#instructions td:nth-child(2).code')"
        ".forEach(cell => cell.append(', R0'.repeat(40)))"
    )
    scrollers = "[...document.querySelectorAll('#instructions .scroller')]"
    for width in 1000, 1400:
        browser.resize(width, 900)
        hidden = browser.run(f"{scrollers}.map(node => node.scrollWidth - node.clientWidth)")
        equal(f"long instructions hide no figure at {width} px", hidden, [0] * 4)


def test_occupancy_labels(browser):
    if not CHART_JS.exists():
        return skip("the labels of occupancy", "no Chart.js")
    browser.open(write_page(make_run("alike_shapes")))
    chart = "Chart.getChart(document.querySelector('#occupancy canvas'))"
    want = [["#1 softmax", "64 registers"], ["#1 softmax", "72 registers"]]
    equal("a bar's label has what sets it apart", browser.run(f"{chart}.data.labels"), want)
    lines, room = browser.run(
        f"""(({{ctx, width, scales: {{findings}}}}) => {{
          const lines = findings.ticks[0].label;
          ctx.font = `11px ${{Chart.defaults.font.family}}`;
          const widest = Math.max(...lines.map(line => ctx.measureText(line).width));
          return [lines, width - findings.left - widest];
        }})({chart})"""
    )
    want = "limited by block size, registers, shared memory, blocks an SM"
    equal("every limiter is named, and fits", (" ".join(lines), room >= 11), (want, True))


def test_host_time(browser):
    browser.open(write_page(make_run("interrupted")))
    got = [column(browser, "ranges", title)[0] for title in ("Host time", "+ cudahook")]
    equal("a range's host time has our work apart", got, ["5.5 µs", "4.5 µs"])


def test_recorded_run(browser):
    browser.open(write_page(RECORDED))
    contains("a run is labelled", text_of(browser, "header"), "Recorded by cudahook on NVIDIA")
    equal("a real run causes no error", browser.errors(), [])


def test_missing_parts(browser):
    other = SCRATCH / "other.js"
    other.write_text("var notChartJs = '</script>';")
    browser.open(write_page(SCRATCH / "known", "--chart-js", other))
    contains("with no Chart.js a plot says why", text_of(browser, "#roofline"), "libjs-chart.js")
    check("and its table shows", browser.run("document.querySelector('#roofline details').open"))
    equal("with no error", browser.errors(), [])
    for scenario in "empty", "untraced":
        browser.open(write_page(make_run(scenario)))
        found = browser.errors(), column(browser, "processes", "File")
        equal(f"an {scenario} run has a page", found, ([], ["complete"]))


if not PROGRAM:
    print("1..0 # SKIP no Chromium")
    sys.exit()
with Browser() as chromium:
    chromium.open(write_page(make_run("known")))
    test_plots(chromium)
    test_table(chromium)
    test_timeline(chromium)
    equal("none of that causes an error", chromium.errors(), [])
    test_roofline(chromium)
    test_names(chromium)
    test_links(chromium)
    test_recorded_links(chromium)
    test_diff(chromium)
    test_large(chromium)
    test_deep_ranges(chromium)
    test_one_clock(chromium)
    test_instructions(chromium)
    test_long_instructions(chromium)
    test_occupancy_labels(chromium)
    test_host_time(chromium)
    test_recorded_run(chromium)
    test_missing_parts(chromium)
done()
