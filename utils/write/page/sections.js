// The page's sections. Each takes the report, as `cudahook report --json` writes it.

function section(id, title, controls, ...content) {
  const heading = element("div", {className: "heading"}, element("h2", {}, title), controls);
  return element("section", {id}, heading, ...content);
}

const folded = (title, ...content) =>
  element("details", {}, element("summary", {}, title), ...content);
const pair = (...nodes) => nodes.some(node => node) && element("div", {className: "pair"}, nodes);
const kernelColor = id => PALETTE[(id - 1) % PALETTE.length];
const kernelName = (report, id) => report.kernels[id - 1]?.short_name ?? "";
const kernelLabel = (report, id) => `#${id} ${kernelName(report, id)}`;

function searchBox(placeholder, search) {
  return element("input", {
    type: "search",
    placeholder,
    ariaLabel: placeholder,
    oninput: event => search(event.target.value),
  });
}

function timelineSection(report, view) {
  const {records, shown, cut_ns: cutNs} = report.timeline;
  const warning =
    shown < records &&
    paragraph(
      "warning",
      `The timeline stops at ${sayTime(cutNs)}, with ${sayCount(shown)} of ${sayCount(records)} ` +
        "records; the tables cover them all. --timeline-limit 0 writes every record.",
    );
  if (!view)
    return section(
      "timeline",
      "Timeline",
      [],
      warning || paragraph("empty", "Nothing was traced."),
    );
  const controls = [
    searchBox("Highlight a name", query => view.search(query)),
    button("◀", () => view.step(-1), "The previous highlighted span"),
    button("▶", () => view.step(1), "The next highlighted span"),
    button("−", () => view.zoom(2), "Zoom out"),
    button("+", () => view.zoom(0.5), "Zoom in"),
    button("GPU work", () => view.fit(view.gpuWork)),
    button("Whole run", () => view.fit(view.whole)),
  ];
  return section(
    "timeline",
    "Timeline",
    controls,
    warning,
    view.node,
    view.tip,
    paragraph(
      "note",
      "Drag to pan. To zoom: Ctrl+wheel, Shift+drag, W and S, or double-click a " +
        "span. Click a kernel or copy to see its call.",
    ),
  );
}

const ownValue = (object, key) => (Object.hasOwn(object, key) ? object[key] : null);
const bestStat = (row, name) => ownValue(row.estimates, name) ?? ownValue(row.events, name);

function explainEvent(row, name) {
  const estimate = ownValue(row.estimates, name),
    counted = ownValue(row.events, name);
  return estimate ? explainEstimate(estimate, counted) : explainStat(counted, row.launches);
}

function eventColumns(report) {
  return report.events.map(({name, unit, unknown}) => ({
    title: name,
    unit: unknown ? "unknown event" : unit,
    value: row => bestStat(row, name)?.value ?? bestStat(row, name)?.max,
    say: (_, row) => sayStat(bestStat(row, name), sayNumber),
    decorate: (cell, row) => {
      cell.title = explainEvent(row, name);
    },
  }));
}

// A long list of events gets a table of its own, which is made when it is first unfolded.
const SHORT_LIST = 8;
const fewEventColumns = report => (report.events.length > SHORT_LIST ? [] : eventColumns(report));

function manyEvents(report, firstColumn, rows) {
  if (report.events.length <= SHORT_LIST) return null;
  const details = folded(`The values of ${report.events.length} events`);
  const fill = () => details.append(table([firstColumn, ...eventColumns(report)], rows));
  details.addEventListener("toggle", fill, {once: true});
  return details;
}

const RATES = [
  ["DRAM", "dram_bytes_per_second", sayBandwidth],
  ["Of DRAM peak", "dram_percent", sayPercent],
  ["Of L2 peak", "l2_percent", sayPercent],
  ["Compute", "flops_per_second", sayFlops],
  ["Of compute peak", "compute_percent", sayPercent],
  ["Achieved occupancy", "achieved_occupancy", sayPercent],
];

function rateColumns(kernels) {
  return RATES.filter(([, key]) => kernels.some(row => row.rates[key] !== null)).map(
    ([title, key, say]) =>
      numberColumn(
        title,
        row => row.rates[key],
        (value, row) => asEstimate(say(value), row.rates.estimate),
      ),
  );
}

function tallyColumns(report) {
  const sayGpuTime = (ns, row) =>
    sayTime(ns) + (ns !== null && row.gpu_time.count < row.launches ? "*" : "");
  const measuredAlone = report.total.measured - report.total.in_whole_graphs;
  return [
    numberColumn("GPU time", row => row.gpu_time.total_ns, sayGpuTime),
    shareColumn("Share", row => ratio(row.gpu_time.total_ns, report.total.gpu_time.total_ns)),
    numberColumn("Launches", row => row.launches),
    ...(report.events.length && measuredAlone < report.total.launches
      ? [numberColumn("Measured", row => row.measured)]
      : []),
  ];
}

function legend(report) {
  return (
    report.events.length > 0 &&
    paragraph(
      "note",
      "Counts are sums over the launches, and ratios are those of the summed counters. " +
        "Where those are not known, a ratio has its least and greatest value. " +
        "* covers only some launches, and ~ is an estimate. Point at a figure for its range.",
    )
  );
}

function searchableSection(id, title, list, ...notes) {
  const search = query =>
    list.filter(row =>
      [row.name, row.short_name].some(name => name?.toLowerCase().includes(query.toLowerCase())),
    );
  return section(id, title, [searchBox("Filter by name", search)], list.node, ...notes);
}

function kernelSection(report) {
  if (!report.kernels.length)
    return section("kernels", "Kernels", [], paragraph("empty", "No kernel was recorded."));
  const list = new Table(
    [
      numberColumn("#", row => row.id),
      linkedKernelColumn(report, row => row.id, kernelName),
      ...tallyColumns(report),
      numberColumn("Mean", row => ratio(row.gpu_time.total_ns, row.gpu_time.count), sayTime),
      ...rateColumns(report.kernels),
      numberColumn("Least", row => row.gpu_time.min_ns, sayTime),
      numberColumn("Most", row => row.gpu_time.max_ns, sayTime),
      ...(report.total.counted_by ? [textColumn("Method", row => row.counted_by ?? NO_VALUE)] : []),
      ...(report.total.in_ranges === report.total.launches ? [] : fewEventColumns(report)),
    ],
    report.kernels,
    report.row_counts.kernels,
  );
  const values = manyEvents(report, linkedKernelColumn(report, row => row.id), report.kernels);
  return searchableSection("kernels", "Kernels", list, values, legend(report));
}

function totalSection(report) {
  return (
    (report.total.in_ranges > 0 ||
      report.events.some(({name}) => bestStat(report.total, name)?.estimate)) &&
    section("total", "Counters of all launches", [], counterTable(report, report.total))
  );
}

// Where no function has several kernels, it would only repeat their table.
function functionSection(report) {
  if (!report.functions.some(row => row.kernels > 1)) return null;
  const list = new Table(
    [
      nameColumn("Function", row => row.name),
      ...tallyColumns(report),
      numberColumn("Kernels", row => row.kernels),
      {...linkedKernelColumn(report, row => row.kernel), title: "Longest", kind: "left"},
    ],
    report.functions,
    report.row_counts.functions,
  );
  return searchableSection("functions", "Functions, with their lambdas and instances", list);
}

function callSiteSection(report) {
  if (!report.lines.length) return null;
  const list = new Table(
    [
      nameColumn("Line", row => row.name),
      ...tallyColumns(report),
      numberColumn("Copies", row => row.copies.count),
      numberColumn("Copy time", row => row.copies.ns || null, sayTime),
      numberColumn("Allocations and frees", row => row.allocations),
      {...linkedKernelColumn(report, row => row.kernel), title: "Longest kernel", kind: "left"},
    ],
    report.lines,
    report.row_counts.lines,
  );
  const title = "Lines of the host's code that launch, copy or allocate";
  return searchableSection("call-sites", title, list);
}

function pagingSection(report) {
  return (
    report.managed_memory.length > 0 &&
    section(
      "managed",
      "Managed memory",
      [],
      table(
        [
          textColumn("Kind", row => row.kind),
          numberColumn("Count", row => row.count),
          numberColumn("Bytes", row => row.bytes || null, sayBytes),
          numberColumn("Time", row => row.ns || null, sayTime),
        ],
        report.managed_memory,
      ),
    )
  );
}

function rangeSection(report) {
  if (!report.ranges.length) return null;
  const name = row =>
    `${row.domain && `${row.domain}@`}${row.name}${row.unfinished ? " (left open)" : ""}`;
  const ownTime = row =>
    row.host_time.count ? row.host_time.total_ns - row.net_host_time.total_ns : null;
  const list = new Table(
    [
      nameColumn("Range", name),
      ...tallyColumns(report),
      numberColumn("Copied", row => (row.copies ? row.copied_bytes : null), sayBytes),
      numberColumn("Opened", row => row.host_time.count),
      numberColumn("Host time", row => row.net_host_time.total_ns, sayTime),
      ...(report.overhead_ns ? [numberColumn("+ cudahook", ownTime, sayTime)] : []),
      ...fewEventColumns(report),
    ],
    report.ranges,
    report.row_counts.ranges,
  );
  return searchableSection(
    "ranges",
    "NVTX ranges",
    list,
    manyEvents(report, nameColumn("Range", name), report.ranges),
    paragraph(
      "note",
      "A launch counts in every range that was open when it was made." +
        (report.overhead_ns ? " Host time leaves out cudahook's own work, shown beside it." : ""),
    ),
  );
}

// Its cells lead to the kernel's own panel.
function linkedKernelColumn(report, idOf, label = kernelLabel) {
  const text = row => (idOf(row) ? label(report, idOf(row)) : NO_VALUE);
  const decorate = (cell, row) => {
    const kernel = report.kernels[idOf(row) - 1];
    if (!kernel) return;
    cell.title = cut(kernel.name, 1000);
    cell.replaceChildren(swatch(kernelColor(kernel.id)), kernelLink(report, kernel.id, text(row)));
  };
  return {...textColumn("Kernel", text, "name"), decorate};
}

const kernelColumn = report => linkedKernelColumn(report, row => row.kernel);

function deviceColumns(report) {
  return report.devices.length > 1 ? [textColumn("Device", row => row.device)] : [];
}

// With no plot to look at, its table is shown at once.
function plotTable(title, node) {
  return Object.assign(folded(title, node), {open: !hasChartJs()});
}

function rooflineColumns(report) {
  const marked = say => (value, row) => asEstimate(say(value), row.estimate);
  const hasL2 = report.roofline.some(row => row.l2_bytes !== null);
  const shares = row => Object.values(row.shares).filter(share => share !== null);
  return [
    kernelColumn(report),
    ...deviceColumns(report),
    textColumn("Type", row => row.precision ?? (row.lacks_tensor_flops ? "tensor" : NO_VALUE)),
    numberColumn("Rate", row => row.flops_per_second ?? null, marked(sayFlops)),
    numberColumn(
      "Flop/byte",
      row => row.flops_per_byte ?? (row.precision && row.dram_bytes === 0 ? Infinity : null),
      value => (value === Infinity ? "no DRAM" : sayNumber(value)),
    ),
    numberColumn("DRAM", row => row.dram_bytes_per_second, marked(sayBandwidth)),
    ...(hasL2 ? [numberColumn("L2", row => row.l2_bytes_per_second, marked(sayBandwidth))] : []),
    numberColumn("Of roof", row => (shares(row).length ? Math.max(...shares(row)) : null), sayShare),
    textColumn("Bound", row => row.bound ?? NO_VALUE),
    numberColumn("Measured", row => row.launches),
  ];
}

function rooflineSection(report) {
  const rows = report.roofline.map(row => ({
    ...row,
    ...row.points[0],
    label: kernelLabel(report, row.kernel),
    color: kernelColor(row.kernel),
  }));
  if (!rows.length) {
    const advice = "Not measured: record with cudahook run --group roofline.";
    return section("roofline", "Roofline", [], paragraph("empty", advice));
  }
  const placed = rows.filter(row => row.flops_per_byte || row.flops_per_l2_byte);
  const unplaced = rows.length - placed.length;
  const notes = [
    "Each kernel's measured launches, in its main precision.",
    placed.some(row => row.flops_per_l2_byte) && "A hollow mark is against L2 traffic.",
    rows.some(row => row.estimate) && "Those with ~ in the table are estimates.",
    !report.has_tensor_flops && "Tensor cores were not measured.",
    unplaced && `Only in the table, for want of flops or traffic: ${unplaced}.`,
  ];
  const figures = plotTable(
    "Figures",
    table(rooflineColumns(report), rows, report.row_counts.roofline),
  );
  figures.open ||= !placed.length;
  return section(
    "roofline",
    "Roofline",
    [],
    placed.length > 0 && rooflinePlot(report, placed),
    paragraph("note", notes.filter(note => note).join(" ")),
    figures,
  );
}

function occupancyColumns(report) {
  const limitColumn = ([key, word]) => ({
    ...numberColumn(`By ${word}`, row => row.limits[key]),
    unit: "blocks an SM",
    decorate: (cell, row) => cell.classList.toggle("flagged", row.limiters.includes(key)),
  });
  return [
    kernelColumn(report),
    ...deviceColumns(report),
    numberColumn("Theoretical", row => row.theoretical, sayPercent),
    {
      ...numberColumn(
        "Achieved",
        row => row.achieved?.value ?? row.achieved?.max,
        (_, row) => sayStat(row.achieved, sayPercent),
      ),
      decorate: (cell, row) => {
        cell.title = explainStat(row.achieved, row.launches);
      },
    },
    textColumn("Limited by", row => sayLimiters(row) || NO_VALUE),
    textColumn("Shortfall", row => row.verdict || NO_VALUE),
    ...["Grid", "Block"].map(title =>
      numberColumn(
        title,
        row => row[title.toLowerCase()].reduce((a, b) => a * b),
        (_, row) => sayExtent(row[title.toLowerCase()]),
      ),
    ),
    numberColumn("Registers", row => row.registers),
    numberColumn("Shared", row => row.shared_bytes, sayBytes),
    numberColumn("Launches", row => row.launches),
    ...Object.entries({...LIMITER_WORDS, blocks: "hardware"}).map(limitColumn),
  ];
}

function occupancySection(report) {
  const rows = report.occupancy;
  if (!rows.length) {
    return section(
      "occupancy",
      "Occupancy",
      [],
      paragraph("empty", "Not recorded: use cudahook run --group occupancy."),
    );
  }
  const notes = [
    rows.length > OCCUPANCY_BARS
      ? `The ${OCCUPANCY_BARS} longest of ` +
        `${sayCount(report.row_counts.occupancy)} launch shapes.`
      : "One bar for each launch shape, with what sets it apart if a kernel has several.",
    rows.some(row => row.achieved) ? "" : "--group occupancy adds what was achieved.",
  ];
  return section(
    "occupancy",
    "Occupancy",
    [],
    occupancyPlot(rows, row => kernelLabel(report, row.kernel)),
    paragraph("note", notes.join(" ").trim()),
    plotTable(
      "Figures and limiters",
      table(occupancyColumns(report), rows, report.row_counts.occupancy),
    ),
  );
}

function copySection(report) {
  if (!report.copies.length) return null;
  const words = {
    htod: "Host to device",
    dtoh: "Device to host",
    dtod: "Device to device",
    htoh: "Host to host",
    peer: "Peer to peer",
    fill: "Fill",
  };
  const label = row =>
    (words[row.direction] ?? row.direction) + (row.host_memory && `, ${row.host_memory}`);
  return section(
    "copies",
    "Copies and fills",
    [],
    pair(
      bandwidthPlot(report.copies, label),
      table(
        [
          textColumn("Kind", label),
          numberColumn("Count", row => row.count),
          numberColumn("Bytes", row => row.bytes, sayBytes),
          numberColumn("GPU time", row => row.ns, sayTime),
          numberColumn("Bandwidth", row => row.bytes_per_second, sayBandwidth),
        ],
        report.copies,
        report.row_counts.copies,
      ),
    ),
  );
}

function activitySection(report, key, title, heading) {
  return (
    report[key].length > 0 &&
    section(
      key,
      title,
      [],
      table(
        [
          nameColumn(heading, row => row.name),
          numberColumn("Time", row => row.time.total_ns, sayTime),
          numberColumn("Count", row => row.time.count),
          numberColumn("Mean", row => row.time.total_ns / row.time.count, sayTime),
        ],
        report[key],
        report.row_counts[key],
      ),
    )
  );
}

function problemSection(report) {
  const keys = ["unmeasured", "dropped", "errors"],
    rows = keys.flatMap(key => report[key]);
  return (
    rows.length > 0 &&
    section(
      "problems",
      "What is missing, and why",
      [],
      table(
        [
          textColumn("What", row => row.kind),
          numberColumn("Count", row => row.count || null),
          textColumn("Why", row => row.message, "prose"),
          nameColumn("Of", row => row.subject),
        ],
        rows,
        sum(keys, key => report.row_counts[key]),
      ),
    )
  );
}

function processSection(report) {
  return section(
    "processes",
    "Processes",
    [],
    table(
      [
        numberColumn("Rank", row => row.rank),
        textColumn("Host", row => row.host),
        numberColumn("Pid", row => row.pid, String),
        textColumn("File", row => (row.complete ? "complete" : "incomplete")),
        numberColumn("Dropped records", row => row.dropped),
        nameColumn("Command", row => row.command),
      ],
      report.processes,
    ),
  );
}
