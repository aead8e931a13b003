function figureList(figures) {
  return element(
    "div",
    {className: "figures"},
    figures.map(([value, label]) => element("div", {}, element("b", {}, value), label)),
  );
}

function header(title, origin, figures) {
  const heading = element("div", {}, element("h1", {title}, title), paragraph("faint", origin));
  return element("header", {}, heading, figureList(figures));
}

function warningBox(warnings) {
  const lines = warnings.map(text => paragraph("", text));
  return lines.length > 0 && element("div", {className: "warning"}, lines);
}

function reportHeader(report, title) {
  const devices = report.devices
    .map(device => device.name)
    .filter(name => name)
    .join(", ");
  const date = new Date(report.start_unix_ns / 1e6).toISOString().slice(0, 16).replace("T", " ");
  const figures = [
    [sayTime(report.total.gpu_time.total_ns), "in kernels"],
    [sayCount(report.total.launches), "launches"],
    report.events.length && [sayCount(report.total.measured), "measured"],
    report.processes.length > 1 && [sayCount(report.processes.length), "processes"],
    [sayTime(report.duration_ns), "recorded"],
    report.overhead.length && [sayTime(report.overhead_ns), "cudahook's own work"],
  ].filter(figure => figure);
  const origin = `Recorded by cudahook${devices && ` on ${devices}`}, ${date} UTC`;
  return header(title, origin, figures);
}

function makeTimeline(report) {
  if (!report.timeline.shown) return null;
  const kernels = new Map(report.kernels.map(kernel => [kernel.name, kernel]));
  return new TimelineView(loadTimeline(report.timeline, kernels), report.processes);
}

function reportSections(report, view) {
  const title = report.title ?? report.command;
  document.title = `${cut(title, 80)} – cudahook report`;
  const hasRangeValues = report.total.in_ranges > 0;
  return [
    reportHeader(report, title),
    warningBox(report.warnings),
    wallSection(report),
    findingSection(report),
    noKernelPanel(),
    timelineSection(report, view),
    hasRangeValues && rangeSection(report),
    kernelSection(report),
    sourceSection(report),
    pair(rooflineSection(report), occupancySection(report)),
    functionSection(report),
    callSiteSection(report),
    !hasRangeValues && rangeSection(report),
    totalSection(report),
    copySection(report),
    pagingSection(report),
    instructionSection(report),
    problemSection(report),
    pair(
      activitySection(report, "calls", "CUDA calls", "Call"),
      activitySection(report, "overhead", "cudahook's own work", "Work"),
    ),
    processSection(report),
  ];
}

// Shows a report, or a comparison, which has no timeline. Returns the timeline's view, if any.
function show(main) {
  const data = JSON.parse(document.getElementById("report").textContent);
  const view = data.timeline && makeTimeline(data);
  const sections = data.timeline ? reportSections(data, view) : diffSections(data);
  main.replaceChildren(...sections.filter(node => node));
  view?.paint();
  drawPlots();
  return view;
}

function start() {
  const main = document.querySelector("main");
  try {
    return show(main);
  } catch (error) {
    main.prepend(paragraph("warning", `This page could not be drawn: ${error.message}`));
    throw error;
  }
}

// A global, so that the timeline can be driven from a console or a test.
window.timelineView = start();
