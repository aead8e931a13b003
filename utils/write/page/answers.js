// What the page begins with: where the wall time went, and what to fix.

const WALL_PARTS = {
  kernels: ["kernels ran", "#3fae7c"],
  copies: ["memory was copied, filled or migrated", "#5f7d95"],
  idle_launching: ["idle: the host was launching kernels", "#f08c3a"],
  idle_copying: ["idle: the host was in calls that copy", "#d4a72c"],
  idle_allocating: ["idle: the host was allocating and freeing", "#d96fb4"],
  idle_waiting: ["idle: the host was in calls that wait", "#a9795a"],
  idle_host: ["idle: the host was in its own code", "#df5b6a"],
};

function wallParts(wall) {
  const parts = Object.entries(WALL_PARTS).map(([key, [words, color]]) => ({
    words,
    color,
    ns: wall.parts[key],
  }));
  const doubt = wall.lacks_work ? "or not traced" : "in part because of cudahook";
  const idle = {words: `idle, ${doubt}`, color: "#c98f8f", ns: wall.idle_ns};
  return (wall.disturbed ? [...parts.slice(0, 2), idle] : parts).filter(
    part => part.ns > wall.total_ns / 1000,
  );
}

function wallFigure(wall) {
  const parts = wallParts(wall);
  const slice = part => {
    const node = element("div", {title: part.words});
    Object.assign(node.style, {background: part.color, flexGrow: part.ns / wall.total_ns});
    return node;
  };
  const entry = part =>
    element(
      "div",
      {},
      swatch(part.color),
      element("b", {}, sayShare(part.ns / wall.total_ns)),
      ` ${part.words} (${sayTime(part.ns)})`,
    );
  return [
    element("div", {className: "wall"}, parts.map(slice)),
    element("div", {className: "wall-legend"}, parts.map(entry)),
  ];
}

function wallSection(report) {
  const wall = report.wall;
  if (!wall.total_ns) return null;
  const title =
    `Wall time: ${sayTime(wall.total_ns)} from the GPU's first work to its last` +
    (report.processes.length > 1 ? ", summed over the processes" : "") +
    (wall.cudahook_ns ? `, without ${sayTime(wall.cudahook_ns)} of cudahook's` : "");
  return section("wall", title, [], ...wallFigure(wall));
}

function otherKernels(report, finding) {
  const others = finding.kernels.slice(1).map(({kernel}) => kernel);
  return (
    others.length > 0 &&
    folded(
      `With ${sayCount(others.length)} more like it, of the function ${finding.function}`,
      others.map(id => element("div", {}, kernelLink(report, id))),
    )
  );
}

function findingNode(report, finding, namesKernel = true) {
  const stake = asEstimate(sayTime(finding.stake_ns), finding.estimate);
  return element(
    "li",
    {},
    element(
      "div",
      {className: "stake", title: "The most that a fix can save"},
      element("b", {}, sayShare(finding.stake_share)),
      `at most ${stake}`,
    ),
    element(
      "div",
      {},
      element(
        "h3",
        {},
        finding.title,
        namesKernel && finding.kernel && kernelLink(report, finding.kernel),
      ),
      paragraph("", finding.evidence),
      paragraph("faint", finding.advice),
      finding.line &&
        paragraph("faint", `${finding.kernel ? "Launched" : "Mostly"} from ${finding.line}`),
      namesKernel && otherKernels(report, finding),
    ),
  );
}

const findingList = nodes => element("ol", {className: "findings"}, nodes);

function findingSection(report) {
  const FIRST_FINDINGS = 5;
  const nodes = report.findings.map(finding => findingNode(report, finding));
  const rest = nodes.splice(FIRST_FINDINGS);
  const steps = report.next_steps.map(step =>
    element("p", {className: "next"}, `${step.why} `, element("code", {}, step.command)),
  );
  return (
    nodes.length + steps.length > 0 &&
    section(
      "findings",
      "Findings, by the time at stake and its share of " +
        (report.wall.disturbed ? "the time in kernels and copies" : "the wall time"),
      [],
      findingList(nodes),
      rest.length > 0 && folded(`${sayCount(rest.length)} more`, findingList(rest)),
      ...steps,
    )
  );
}
