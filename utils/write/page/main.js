function header(report, title) {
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
  return element(
    "header",
    {},
    element(
      "div",
      {},
      element("h1", {title}, title),
      paragraph("faint", `Recorded by cudahook${devices && ` on ${devices}`}, ${date} UTC`),
    ),
    element(
      "div",
      {className: "figures"},
      figures.map(([value, label]) => element("div", {}, element("b", {}, value), label)),
    ),
  );
}

function makeTimeline(report) {
  if (!report.timeline.shown) return null;
  const colors = new Map(report.kernels.map(kernel => [kernel.name, kernelColor(kernel.id)]));
  const data = loadTimeline(report.timeline, name => colors.get(name) ?? colorOfText(name));
  return new TimelineView(data, report.processes);
}

// Returns the timeline's view, if there is one.
function showReport(main) {
  const report = JSON.parse(document.getElementById("report").textContent);
  const title = report.title ?? report.processes[0]?.command ?? "";
  const view = makeTimeline(report);
  document.title = `${cut(title, 80)} – cudahook report`;
  main.replaceChildren(
    ...[
      header(report, title),
      report.warnings.length &&
        element(
          "div",
          {className: "warning"},
          report.warnings.map(text => paragraph("", text)),
        ),
      timelineSection(report, view),
      pair(rooflineSection(report), occupancySection(report)),
      kernelSection(report),
      rangeSection(report),
      copySection(report),
      instructionSection(report),
      problemSection(report),
      pair(
        activitySection(report, "calls", "CUDA calls", "Call"),
        activitySection(report, "overhead", "cudahook's own work", "Work"),
      ),
      processSection(report),
    ].filter(node => node),
  );
  view?.paint();
  drawPlots();
  return view;
}

function start() {
  const main = document.querySelector("main");
  try {
    return showReport(main);
  } catch (error) {
    main.prepend(paragraph("warning", `This page could not be drawn: ${error.message}`));
    throw error;
  }
}

// A global, so that the timeline can be driven from a console or a test.
window.timelineView = start();
