// The page of a comparison. It takes what `cudahook diff --json` writes.

const sayChange = orDash(percent =>
  Math.abs(percent) < 0.05 ? "0.0%" : `${percent < 0 ? "" : "+"}${percent.toFixed(1)}%`);

function verdictColumn(title, value) {
  const words = {same: "within spread", untimed: "not timed"};
  return {
    ...textColumn(title, value),
    say: key => words[key] ?? key,
    decorate: (cell, row) => cell.classList.add("verdict", value(row)),
  };
}

function changeColumns(heading) {
  const sides = (title, key, say) =>
    ["a", "b"].map(side => numberColumn(`${title} ${side.toUpperCase()}`, row => row[side][key], say));
  return [
    nameColumn(heading, row => `${row.domain && `${row.domain}@`}${row.name}`),
    verdictColumn("Verdict", row => row.verdict),
    ...sides("Time", "gpu_ns", sayTime),
    numberColumn("Change", row => row.percent, sayChange),
    numberColumn("Spread", row => row.b.gpu_ns && ratio(row.spread_ns, row.a.gpu_ns), sayShare),
    ...sides("Count", "count", sayCount),
  ];
}

function rateChangeColumns(rows) {
  const rate = (run, key) => run.rates?.[key] ?? null;
  const known = ([, key]) => rows.some(row => rate(row.a, key) !== null && rate(row.b, key) !== null);
  return RATES.filter(known).map(([title, key, say]) =>
    numberColumn(
      title,
      row => rate(row.b, key),
      (_, {a, b}) =>
        [a, b].map(run => asEstimate(say(rate(run, key)), run.rates?.estimate)).join(" → "),
    ),
  );
}

function changeSection(diff, key, title, heading) {
  const columns = [...changeColumns(heading), ...rateChangeColumns(diff[key])];
  const list = new Table(columns, diff[key], diff.row_counts[key]);
  return diff[key].length > 0 && searchableSection(key, title, list);
}

function counterChangeSection(diff) {
  const rows = [...diff.kernels, ...diff.ranges].flatMap(change =>
    change.counters.map(counter => ({...counter, event: counter.name, name: change.name})),
  );
  const columns = [
    nameColumn("Kernel or range", row => row.name),
    textColumn("Event", row => row.event),
    textColumn("Unit", row => row.unit),
    numberColumn("A", row => row.a, sayNumber),
    numberColumn("B", row => row.b, sayNumber),
  ];
  return (
    rows.length > 0 &&
    searchableSection("counters", "Counters that changed, for each launch", new Table(columns, rows))
  );
}

function findingChangeSection(diff) {
  const rows = [...diff.findings].sort((a, b) => (a.state === "stays") - (b.state === "stays"));
  const columns = [
    verdictColumn("State", row => row.state),
    textColumn("Finding", row => row.title),
    textColumn("Evidence", row => row.evidence, "prose"),
    nameColumn("Kernel", row => row.kernel ?? NO_VALUE),
    numberColumn("At stake in A", row => row.stake_ns.a, sayTime),
    numberColumn("At stake in B", row => row.stake_ns.b, sayTime),
  ];
  return (
    rows.length > 0 &&
    section("findings", "Findings", [], table(columns, rows, diff.row_counts.findings))
  );
}

function runSection(diff, side) {
  const {command, wall} = diff[side];
  return section(
    `run-${side}`,
    `${side.toUpperCase()}: ${sayTime(wall.total_ns || null)} of wall time`,
    [],
    paragraph("full-name", command),
    ...wallFigure(wall),
  );
}

function diffSections(diff) {
  const title = diff.title ?? "From A to B";
  const [kernels] = diff.totals;
  document.title = `${cut(title, 80)} – cudahook diff`;
  return [
    header(title, "Compared by cudahook", [
      [sayTime(kernels.a.gpu_ns), "in kernels in A"],
      [sayTime(kernels.b.gpu_ns), "in B"],
      [sayChange(kernels.percent), kernels.verdict === "same" ? "within spread" : "change"],
    ]),
    warningBox(diff.warnings),
    pair(runSection(diff, "a"), runSection(diff, "b")),
    section("totals", "GPU time", [], table(changeColumns("Of"), diff.totals)),
    changeSection(diff, "kernels", "Kernels", "Kernel"),
    findingChangeSection(diff),
    changeSection(diff, "ranges", "NVTX ranges", "Range"),
    counterChangeSection(diff),
  ];
}
