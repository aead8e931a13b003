// A table that sorts by any column. A column has a `title` and a `value(row)`, and may have a
// `unit`, a class `kind`, `say(value, row)` and `decorate(cell, row)`.

const FIRST_ROWS = 100;

const textColumn = (title, value, kind = "left") => ({title, value, kind, say: text => text});
const numberColumn = (title, value, say = sayCount) => ({title, value, say});

function nameColumn(title, value, color) {
  const decorate = (cell, row) => {
    cell.title = cut(value(row), 1000);
    cell.onclick = () => cell.classList.toggle("open");
    if (color) cell.prepend(swatch(color(row)));
  };
  return {...textColumn(title, value, "name"), decorate};
}

function shareColumn(title, value) {
  const decorate = (cell, row) => cell.style.setProperty("--share", `${100 * (value(row) ?? 0)}%`);
  return {title, value, say: sayShare, kind: "bar", decorate};
}

function swatch(color) {
  const node = element("span", {className: "swatch"});
  node.style.background = color;
  return node;
}

function tableRow(columns, row) {
  return element(
    "tr",
    {},
    columns.map(column => {
      const cell = element(
        "td",
        {className: column.kind ?? ""},
        column.say(column.value(row), row),
      );
      column.decorate?.(cell, row);
      return cell;
    }),
  );
}

// Rows with no value go last, whichever way the rest run.
function sortRows(rows, column, sign) {
  return rows
    .map(row => [column.value(row) ?? null, row])
    .sort(([a], [b]) =>
      a === null || b === null ? (a === null) - (b === null) : sign * ((a > b) - (a < b)),
    )
    .map(([, row]) => row);
}

class Table {
  // `total` is the number of rows in the run, of which the page may hold fewer.
  constructor(columns, rows, total = rows.length) {
    Object.assign(this, {columns, rows, total, held: rows.length, limit: FIRST_ROWS});
    this.accepts = () => true;
    this.body = element("tbody");
    this.footer = paragraph("note", "");
    this.headers = columns.map(column => this.header(column));
    const head = element("thead", {}, element("tr", {}, this.headers));
    const scroller = element("div", {className: "scroller"}, element("table", {}, head, this.body));
    this.node = element("div", {}, scroller, this.footer);
    this.render();
  }

  header(column) {
    const pieces = column.title.split(/(?<=[_.:])(?!_)/).flatMap(piece => [piece, element("wbr")]);
    const label = [element("span", {}, pieces), column.unit && element("small", {}, column.unit)];
    const header = element("th", {className: column.kind ?? ""});
    header.append(button(label, () => this.sortBy(column, header)));
    return header;
  }

  sortBy(column, header) {
    const current = header.getAttribute("aria-sort");
    const isText = typeof column.value(this.rows[0]) === "string";
    const ascends = current ? current === "descending" : isText;
    for (const other of this.headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascends ? "ascending" : "descending");
    this.rows = sortRows(this.rows, column, ascends ? 1 : -1);
    this.render();
  }

  filter(accepts) {
    this.accepts = accepts;
    this.render();
  }

  showMore() {
    this.limit *= 10;
    this.render();
  }

  render() {
    const rows = this.rows.filter(this.accepts);
    this.body.replaceChildren(...rows.slice(0, this.limit).map(row => tableRow(this.columns, row)));
    this.footer.replaceChildren();
    if (rows.length > this.limit) {
      this.footer.append(
        `${sayCount(this.limit)} of ${sayCount(rows.length)} rows `,
        button("Show more", () => this.showMore()),
        " ",
      );
    }
    if (this.total > this.held) {
      this.footer.append(
        `The page holds the first ${sayCount(this.held)} of ` +
          `${sayCount(this.total)} rows: --top 0 writes all.`,
      );
    }
    this.footer.hidden = !this.footer.hasChildNodes();
  }
}

const table = (columns, rows, total) => new Table(columns, rows, total).node;
