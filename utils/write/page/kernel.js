// The panel of one kernel, to which its findings and its rows lead.

function kernelLink(report, id, text = kernelLabel(report, id)) {
  return report.kernels[id - 1] ? link(text, () => showKernel(report, id)) : text;
}

function counterTable(report, row) {
  const say = part => event => sayStat(ownValue(row[part], event.name), sayNumber);
  const hasEstimates = Object.keys(row.estimates).length > 0;
  return table(
    [
      textColumn("Event", event => event.name),
      textColumn(hasEstimates ? "Counted" : "Value", say("events"), ""),
      ...(hasEstimates ? [textColumn("Estimate", say("estimates"), "")] : []),
      textColumn("Unit", event => event.unit),
      textColumn("Coverage and spread", event => explainEvent(row, event.name), "prose"),
    ],
    report.events,
  );
}

const titled = (title, ...content) => element("div", {}, element("h3", {}, title), ...content);

function kernelFigures(report, kernel) {
  const columns = [...tallyColumns(report), ...rateColumns([kernel])];
  return figureList(columns.map(column => [column.say(column.value(kernel), kernel), column.title]));
}

function kernelCallSites(report, kernel) {
  const rows = report.call_sites.filter(site => site.kernel === kernel.id);
  const columns = [
    nameColumn("Line", row => row.line),
    numberColumn("Launches", row => row.gpu_time.count),
    numberColumn("GPU time", row => row.gpu_time.total_ns, sayTime),
  ];
  return rows.length > 0 && titled("Launched from", table(columns, rows));
}

function kernelShapes(report, kernel) {
  const rows = report.occupancy.filter(row => row.kernel === kernel.id);
  const columns = [
    textColumn("Grid", row => sayExtent(row.grid), ""),
    textColumn("Block", row => sayExtent(row.block), ""),
    numberColumn("Registers", row => row.registers),
    numberColumn("Shared", row => row.shared_bytes, sayBytes),
    numberColumn("Launches", row => row.launches),
    numberColumn("GPU time", row => row.gpu_ns, sayTime),
    numberColumn("Theoretical occupancy", row => row.theoretical, sayPercent),
    textColumn("Limited by", row => sayLimiters(row) || NO_VALUE),
  ];
  const counters = row =>
    row.measured > 0 &&
    folded(
      `Counters of grid ${sayExtent(row.grid)}, block ${sayExtent(row.block)}`,
      counterTable(report, row),
    );
  const MOST_WITH_COUNTERS = 20;
  return (
    rows.length > 0 &&
    titled(
      "Classes of launch",
      table(columns, rows),
      rows.length > 1 && rows.slice(0, MOST_WITH_COUNTERS).map(counters),
    )
  );
}

function showLaunches(kernel) {
  document.querySelector("#timeline input").value = "";
  window.timelineView.showKernel(kernel.name);
  document.getElementById("timeline").scrollIntoView();
}

function showKernel(report, id) {
  const kernel = report.kernels[id - 1];
  const findings = report.findings
    .flatMap(({title, kernels}) => kernels.map(finding => ({title, ...finding})))
    .filter(finding => finding.kernel === id)
    .sort((a, b) => b.stake_ns - a.stake_ns);
  const controls = [
    window.timelineView &&
      kernel.gpu_time.count > 0 &&
      button("Its launches on the timeline", () => showLaunches(kernel)),
    button("Close", () => panel.replaceWith(noKernelPanel())),
  ];
  const panel = section(
    "kernel",
    kernelLabel(report, id),
    controls,
    paragraph("full-name", kernel.name),
    kernelFigures(report, kernel),
    findingList(findings.map(finding => findingNode(report, finding, false))),
    kernelSource(report, kernel),
    kernelCallSites(report, kernel),
    kernelShapes(report, kernel),
    kernel.measured > 0 && folded("Counters", counterTable(report, kernel)),
  );
  document.getElementById("kernel").replaceWith(panel);
  panel.scrollIntoView({block: "nearest"});
}

const noKernelPanel = () => element("section", {id: "kernel", hidden: true});
