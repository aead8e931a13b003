// The hottest source lines, and the annotated source of the one that is chosen.

const LINES_AROUND = 15;
const sayPc = pc => pc.toString(16).padStart(4, "0");
const byCount = stalls => Object.entries(stalls).sort((a, b) => b[1] - a[1]);
const isSameLine = (a, b) => a.function === b.function && a.file === b.file && a.line === b.line;

class SourceView {
  // `lines` are some of the source's, the hottest first.
  constructor(report, lines) {
    Object.assign(this, {report, source: report.source, lines});
    this.hasSamples = this.source.samples > 0;
    this.listing = element("div", {className: "listing"});
    const hottest = table(this.lineColumns(), lines);
    this.node = element("div", {className: "source"}, hottest, this.listing);
    this.show(lines.find(line => "file" in line) ?? lines[0]);
  }

  functionLabel(row) {
    const {kernel, name} = this.source.functions[row.function];
    return this.report.kernels[kernel - 1] ? kernelLabel(this.report, kernel) : name;
  }

  place(file, line) {
    return `${this.source.files[file].path.split("/").pop()}${line ? `:${line}` : ""}`;
  }

  stallColor(name) {
    const ranked = (this.ranked ??= byCount(this.sumStalls()).map(([reason]) => reason));
    return PALETTE[ranked.indexOf(name)] ?? "gray";
  }

  sumStalls() {
    const stalls = Object.create(null);
    for (const row of this.source.functions)
      for (const [name, count] of Object.entries(row.stalls))
        stalls[name] = (stalls[name] ?? 0) + count;
    return stalls;
  }

  stallBar(row, whole) {
    const parts = byCount(row.stalls).map(([name, count]) => {
      const part = element("span", {title: `${name}: ${sayShare(count / row.samples)}`});
      Object.assign(part.style, {
        background: this.stallColor(name),
        width: `${(100 * count) / whole}%`,
      });
      return part;
    });
    return element("div", {className: "stalls"}, parts);
  }

  sampleColumns(whole) {
    if (!this.hasSamples) return [];
    return [
      numberColumn("Samples", row => row.samples),
      shareColumn("Share", row => ratio(row.samples, whole)),
      {
        ...textColumn("Main stall", row => byCount(row.stalls)[0]?.[0] ?? ""),
        decorate: (cell, row) =>
          cell.textContent && cell.prepend(swatch(this.stallColor(byCount(row.stalls)[0][0]))),
      },
    ];
  }

  lineColumns() {
    const where = row => ("file" in row ? this.place(row.file, row.line) : `PC ${sayPc(row.pc)}`);
    const traced = [
      numberColumn("Executed", row => row.executed),
      numberColumn("Lanes", row => ratio(row.active_lanes, row.executed), sayNumber),
      numberColumn(
        "Excess sectors",
        row => ratio(row.sectors, row.ideal_sectors),
        orDash(value => `${value.toFixed(1)}×`),
      ),
    ];
    return [
      {...textColumn("Line", where), say: (text, row) => link(text, () => this.show(row))},
      ...this.sampleColumns(this.source.samples),
      ...(this.lines.some(row => row.executed) ? traced : []),
      nameColumn("In", row => this.functionLabel(row)),
    ];
  }

  explainStalls(row) {
    const SHOWN = 3;
    return byCount(row.stalls)
      .slice(0, SHOWN)
      .filter(([, count]) => count >= row.samples / 20)
      .map(([name, count], rank) => {
        const known = this.source.stall_reasons.find(reason => reason.name === name);
        const meaning = known?.waits_for ? `: waits for ${known.waits_for}.` : "";
        return element(
          "p",
          {},
          swatch(this.stallColor(name)),
          `${sayShare(count / row.samples)} ${name}${meaning}`,
          !rank && known?.remedy && ` What helps: ${known.remedy}.`,
        );
      });
  }

  details(row) {
    const instructions = this.source.instructions.filter(
      each => isSameLine(each, row) && "file" in row,
    );
    const columns = [
      numberColumn("PC", each => each.pc, sayPc),
      ...this.sampleColumns(row.samples),
      {...nameColumn("Instruction", each => each.text ?? ""), kind: "name code"},
    ];
    const waitsElsewhere =
      "load_file" in row && (row.load_file !== row.file || row.load_line !== row.line);
    return element(
      "div",
      {className: "details"},
      this.explainStalls(row),
      waitsElsewhere &&
        paragraph("", `It waits for the load at ${this.place(row.load_file, row.load_line)}.`),
      instructions.length > 0 && table(columns, instructions),
    );
  }

  // The function's lines in this file, by number, with null for each of those around them.
  linesBeside(chosen) {
    const rows = new Map();
    const text = this.source.files[chosen.file].text;
    for (const row of this.lines) {
      if (row.function !== chosen.function || row.file !== chosen.file) continue;
      for (let near = row.line - LINES_AROUND; near <= row.line + LINES_AROUND; near++)
        if (near in text && !rows.has(near)) rows.set(near, null);
      rows.set(row.line, row);
    }
    return [...rows].sort(([a], [b]) => a - b);
  }

  sourceRow(number, row, chosen, most) {
    const owner = this.source.functions[chosen.function];
    const share = this.hasSamples ? row?.samples / owner.samples : row?.executed / owner.executed;
    const bar = this.hasSamples ? row : {samples: row?.executed, stalls: {executed: row?.executed}};
    const isLoad = chosen.load_file === chosen.file && chosen.load_line === number;
    return element(
      "tr",
      {
        className: row === chosen ? "chosen" : isLoad ? "load" : row ? "sampled" : "",
        onclick: () => row && this.show(row, false),
      },
      element("td", {className: "faint"}, `${number}`),
      element("td", {}, row && sayShare(share)),
      element("td", {}, row && this.stallBar(bar, most)),
      element("td", {className: "code text"}, this.source.files[chosen.file].text[number]),
    );
  }

  annotate(chosen) {
    const lines = this.linesBeside(chosen);
    const measure = this.hasSamples ? "samples" : "executed";
    const most = Math.max(...lines.map(([, row]) => row?.[measure] ?? 0));
    const gap = () => element("tr", {}, element("td", {className: "faint"}, "⋯"));
    const rows = lines.flatMap(([number, row], index) => [
      index > 0 && lines[index - 1][0] + 1 < number && gap(),
      this.sourceRow(number, row, chosen, most),
    ]);
    const body = element("tbody", {}, rows);
    return element("div", {className: "scroller"}, element("table", {}, body));
  }

  warningFor(row) {
    const file = this.source.files[row.file];
    if (!file) return "This code has no line information.";
    if (!row.line) return "The compiler's own routine, such as a division: it has no source.";
    if (file.changed_after_run) return "This file changed after the run.";
    return Object.keys(file.text).length ? "" : "This file is not at hand: give --source DIR.";
  }

  show(chosen, scrolls = true) {
    const file = this.source.files[chosen.file];
    const scrolled = this.listing.querySelector(":scope > .scroller")?.scrollTop;
    const annotated = chosen.line > 0 && this.annotate(chosen);
    const warning = this.warningFor(chosen);
    const title = `${file?.path ?? `PC ${sayPc(chosen.pc)}`} in ${this.functionLabel(chosen)}`;
    this.listing.replaceChildren(
      ...[
        element("h3", {title}, title),
        warning && paragraph("warning", warning),
        annotated,
        this.details(chosen),
      ].filter(node => node),
    );
    if (!annotated) return;
    const scroll = () => {
      const middle = annotated.querySelector(".chosen").offsetTop - annotated.clientHeight / 2;
      annotated.scrollTop = scrolls ? middle : scrolled;
    };
    if (annotated.isConnected) scroll();
    else requestAnimationFrame(scroll);
  }
}

function kernelSource(report, kernel) {
  const source = report.source;
  const lines = source?.lines.filter(row => source.functions[row.function].kernel === kernel.id);
  return lines?.length > 0 && titled("Source lines", new SourceView(report, lines).node);
}

function sourceSection(report) {
  const source = report.source;
  if (!source) return null;
  const held = source.lines.length;
  const notes = [
    source.samples &&
      `${sayCount(source.samples)} PC samples. A warp is found at the instruction that it cannot ` +
        "issue yet, so a slow load shows where its value is first used.",
    held && "Beside the source, a share is of that kernel alone.",
    held < source.row_counts.lines &&
      `The page holds the first ${sayCount(held)} lines: --top 0 writes all.`,
  ];
  return section(
    "source",
    "Source lines",
    [],
    source.notes.length > 0 && warningBox(source.notes),
    held > 0 && new SourceView(report, source.lines).node,
    paragraph("note", notes.filter(note => note).join(" ")),
  );
}
