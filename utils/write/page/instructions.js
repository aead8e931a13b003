// The section of instruction traces.

function instructionTable(title, rows, rank, columns) {
  const source = row => (row.file ? `${cut(row.file.split("/").pop(), 24)}:${row.line}` : "");
  return (
    rows.length > 0 &&
    element(
      "div",
      {},
      element("h3", {}, title),
      table(
        [
          numberColumn(
            "PC",
            row => row.pc,
            pc => pc.toString(16).padStart(4, "0"),
          ),
          {...nameColumn("Instruction", row => row.text), kind: "name code"},
          {
            ...textColumn("Source", source),
            decorate: (cell, row) => {
              cell.title = row.file;
            },
          },
          ...columns,
        ],
        [...rows].sort((a, b) => rank(b) - rank(a)),
      ),
    )
  );
}

function traceTables(trace) {
  const lines = trace.instructions,
    executed = numberColumn("Executed", row => row.executed);
  const share = shareColumn("Share", row => ratio(row.executed, trace.reported));
  const excess = row => ratio(row.sectors, row.ideal_sectors);
  const opcodes = Object.entries(trace.opcodes).map(([name, count]) => ({name, executed: count}));
  return [
    instructionTable(
      "Global memory, in 32-byte sectors a request",
      lines.filter(row => row.requests),
      row => row.sectors - row.ideal_sectors,
      [
        numberColumn("Requests", row => row.requests),
        numberColumn("Sectors", row => row.sectors / row.requests, sayNumber),
        numberColumn("Ideal", row => row.ideal_sectors / row.requests, sayNumber),
        {
          ...numberColumn(
            "Excess",
            excess,
            orDash(value => `${value.toFixed(1)}×`),
          ),
          decorate: (cell, row) => cell.classList.toggle("flagged", excess(row) >= 1.5),
        },
      ],
    ),
    instructionTable(
      "Most divergent instructions, in lanes an execution",
      lines.filter(row => row.idle_lanes),
      row => row.idle_lanes,
      [
        executed,
        numberColumn("Active", row => row.active_lanes / row.executed, sayNumber),
        numberColumn("Idle", row => row.idle_lanes / row.executed, sayNumber),
      ],
    ),
    element(
      "div",
      {className: "wide-and-narrow"},
      instructionTable("Hottest instructions", lines, row => row.executed, [executed, share]),
      opcodes.length > 0 &&
        element(
          "div",
          {},
          element("h3", {}, "Opcode mix"),
          table([textColumn("Opcode", row => row.name, "left code"), executed, share], opcodes),
        ),
    ),
  ];
}

// A kernel's tables are made when it is first unfolded.
function traceDetails(trace, index) {
  const state = trace.refusal ? "Not traced" : `${sayCount(trace.executed)} warp instructions`;
  const details = folded(
    `${state}${trace.cut ? " (cut)" : ""} in ${sayCount(trace.launches)} × ${trace.name}`,
    trace.refusal && paragraph("warning", trace.refusal),
    trace.cut &&
      paragraph("warning", `The tables cover ${sayCount(trace.reported)} of them: ${trace.cut}`),
  );
  const fill = () => details.append(element("div", {}, traceTables(trace)));
  if (index) details.addEventListener("toggle", fill, {once: true});
  else fill();
  return Object.assign(details, {open: !index});
}

function instructionSection(report) {
  const traces = report.instruction_traces;
  return (
    traces.length > 0 && section("instructions", "Instruction traces", [], traces.map(traceDetails))
  );
}
