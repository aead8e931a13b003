// The timeline's view: what is in sight, and how the mouse and the keys move it.

const MOST_HEIGHT = 520,
  LEAST_VIEW_NS = 100,
  MOST_LINKS = 500;

function processTitle(process) {
  const rank = process.rank === null ? "" : `Rank ${process.rank} · `;
  return `${rank}pid ${process.pid} on ${process.host}${process.complete ? "" : " (incomplete)"}`;
}

function layOutRows(tracks, processes) {
  const rows = [];
  let top = 0;
  const add = (title, height, track) => {
    rows.push({title, height, track, top});
    top += height;
  };
  tracks.forEach((track, i) => {
    if (processes.length > 1 && track.process !== tracks[i - 1]?.process) {
      add(processTitle(processes[track.process]), LANE + TRACK_GAP);
    }
    add(trackTitle(track), track.lanes.length * LANE + TRACK_GAP, track);
  });
  return {rows, fullHeight: top + AXIS};
}

class TimelineView {
  constructor(data, processes) {
    Object.assign(this, data, layOutRows(data.tracks, processes), {selection: [], query: ""});
    this.height = Math.min(this.fullHeight, MOST_HEIGHT);
    this.canvas = element("canvas", {tabIndex: 0, role: "img", ariaLabel: "Timeline"});
    this.canvas.style.height = `${this.height}px`;
    const sheet = element("div", {}, this.canvas);
    sheet.style.height = `${this.fullHeight}px`;
    this.node = element("div", {className: "timeline", onscroll: () => this.invalidate()}, sheet);
    this.node.style.height = `${this.height}px`;
    this.tip = element("div", {className: "tip", hidden: true});
    this.whole = this.extentOf(this.tracks);
    this.gpuWork =
      this.extentOf(this.tracks.filter(track => track.kind === "stream")) ?? this.whole;
    this.listen();
    this.fit(this.gpuWork);
  }

  get width() {
    return this.canvasWidth;
  }
  get scrollTop() {
    return this.node.scrollTop;
  }
  get nsPerPixel() {
    return (this.to - this.from) / (this.width - GUTTER);
  }
  xOf(ns) {
    return GUTTER + (ns - this.from) / this.nsPerPixel;
  }
  timeOf(x) {
    return this.from + (x - GUTTER) * this.nsPerPixel;
  }

  extentOf(tracks) {
    const lanes = tracks.flatMap(track => track.lanes);
    if (!lanes.length) return null;
    return [
      lanes.reduce((least, lane) => Math.min(least, this.spans.start[lane.ids[0]]), Infinity),
      lanes.reduce((most, lane) => Math.max(most, lane.reach.at(-1)), 0),
    ];
  }

  show(from, to) {
    const end = Math.max(this.whole[1] * 1.02, LEAST_VIEW_NS);
    const length = clamp(to - from, LEAST_VIEW_NS, end);
    this.from = clamp((from + to - length) / 2, 0, end - length);
    this.to = this.from + length;
    this.invalidate();
  }

  fit([from, to]) {
    this.show(from - (to - from) * 0.02, to + (to - from) * 0.02);
  }
  pan(ns) {
    this.show(this.from + ns, this.to + ns);
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    factor = Math.max(factor, LEAST_VIEW_NS / (this.to - this.from));
    this.show(around + (this.from - around) * factor, around + (this.to - around) * factor);
  }

  // `query` tells one highlight from another, and is "" for none.
  highlight(query, test) {
    this.query = query;
    for (const label of this.labels) label.matches = test(label);
    this.invalidate();
  }

  search(text) {
    const query = text.toLowerCase();
    this.highlight(query, ({name, short}) =>
      [name, short].some(candidate => candidate.toLowerCase().includes(query)),
    );
  }

  // Calls `visit` with each highlighted span, as find() gives them.
  eachMatch(visit) {
    for (const {track, top} of this.rows) {
      if (!track || track.levels || track.areas) continue;
      track.lanes.forEach((lane, i) => {
        for (const id of lane.ids) {
          if (this.labels[this.spans.label[id]].matches) visit(id, top + i * LANE, track.process);
        }
      });
    }
  }

  showKernel(name) {
    this.highlight(`\0${name}`, label => label.kind === "kernel" && label.name === name);
    const {start, end} = this.spans;
    let from = Infinity,
      to = 0,
      firstTop = Infinity;
    this.eachMatch((id, top) => {
      from = Math.min(from, start[id]);
      to = Math.max(to, end[id]);
      firstTop = Math.min(firstTop, top);
    });
    if (from > to) return;
    this.select(null);
    this.node.scrollTop = firstTop - this.height / 2;
    this.fit([from, to]);
  }

  // Zooms to the highlighted span after the selected one; or with -1, before it.
  step(direction) {
    const {start, end} = this.spans;
    const last = this.chosen;
    const order = (a, b) => direction * (start[a] - start[b] || a - b);
    let next = null;
    this.eachMatch((id, top, process) => {
      if ((last === undefined || order(id, last) > 0) && (!next || order(id, next.id) < 0))
        next = {id, top, process};
    });
    if (!next) return;
    const length = end[next.id] - start[next.id];
    this.select(next);
    this.node.scrollTop = next.top - this.height / 2;
    this.fit([start[next.id] - length, end[next.id] + length]);
  }

  // How many of a lane's spans match the query, before each of them.
  matchesIn(lane) {
    if (lane.query !== this.query) {
      lane.query = this.query;
      lane.matches ??= new Uint32Array(lane.ids.length + 1);
      lane.ids.forEach((id, i) => {
        lane.matches[i + 1] = lane.matches[i] + this.labels[this.spans.label[id]].matches;
      });
    }
    return lane.matches;
  }

  invalidate() {
    this.frameRequest ||= requestAnimationFrame(() => {
      this.frameRequest = 0;
      this.paint();
    });
  }

  paint() {
    this.canvasWidth = Math.max(this.canvas.clientWidth, GUTTER + 1);
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    new Painter(this, context).frame();
  }

  // The span under the pointer, or the nearest within two pixels.
  find({offsetX: x, offsetY}) {
    const y = offsetY - AXIS + this.scrollTop,
      ns = this.timeOf(x);
    const row = this.rows.find(({top, height}) => y >= top && y < top + height);
    const index = row && Math.floor((y - row.top) / LANE),
      lane = row?.track?.lanes[index];
    if (!lane || x < GUTTER || offsetY < AXIS) return null;
    const at = firstWhere(0, lane.ids.length, i => lane.reach[i] >= ns);
    if (row.track.levels) return {level: row.track.levels[at - 1] ?? 0};
    const distance = id => Math.max(this.spans.start[id] - ns, ns - this.spans.end[id], 0);
    const [id] = [lane.ids[at], lane.ids[at - 1]]
      .filter(near => distance(near) <= 2 * this.nsPerPixel)
      .sort((a, b) => distance(a) - distance(b));
    return id === undefined ? null : {id, top: row.top + index * LANE, process: row.track.process};
  }

  select(found) {
    this.chosen = found?.id;
    const correlation = this.spans.correlation[found?.id];
    this.selection = found?.id === undefined || correlation ? [] : [found];
    for (const {track, top} of correlation ? this.rows : []) {
      if (track?.process !== found.process) continue;
      track.lanes.forEach((lane, i) =>
        lane.ids.forEach(id => {
          if (this.spans.correlation[id] === correlation && this.selection.length < MOST_LINKS) {
            this.selection.push({id, top: top + i * LANE});
          }
        }),
      );
    }
    this.invalidate();
  }

  describe({id, level}) {
    if (id === undefined) return [`${sayBytes(level)} allocated`];
    const {start, end, bytes} = this.spans,
      label = this.labels[this.spans.label[id]];
    const ns = end[id] - start[id];
    if (label.kind === "gauge") return describeGauge(this.spans, id, label);
    return [
      element("b", {}, cut(label.short, 600)),
      paragraph(
        "",
        `${label.kind === "mark" ? "" : `${sayTime(ns)}, `}at ${sayInstant(start[id], 1)}`,
      ),
      paragraph(
        "",
        bytes[id] ? `${sayBytes(bytes[id])} at ${sayBandwidth((1e9 * bytes[id]) / ns)}` : "",
      ),
      paragraph("faint", label.detail),
    ];
  }

  hover(event) {
    const found = this.find(event);
    this.tip.hidden = !found;
    if (!found) return;
    this.tip.replaceChildren(...this.describe(found));
    Object.assign(this.tip.style, {left: 0, top: `${event.clientY + 16}px`});
    this.tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - this.tip.offsetWidth - 20)}px`;
  }

  press(event) {
    const isBand = event.shiftKey || event.offsetY < AXIS;
    this.drag = {x: event.offsetX, ns: this.timeOf(event.offsetX), isBand, hasMoved: false};
    this.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    const drag = this.drag;
    if (!drag) return this.hover(event);
    drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > 3;
    this.tip.hidden = true;
    if (drag.hasMoved && drag.isBand) this.band = [drag.x, event.offsetX].sort((a, b) => a - b);
    else if (drag.hasMoved) this.pan(drag.ns - this.timeOf(event.offsetX));
    this.invalidate();
  }

  release(event) {
    if (this.band) this.show(...this.band.map(x => this.timeOf(x)));
    else if (this.drag && !this.drag.hasMoved) this.select(this.find(event));
    this.drag = this.band = null;
  }

  wheel(event) {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey) {
      this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), this.timeOf(event.offsetX));
    } else if (isSideways) {
      this.pan(event.deltaX * this.nsPerPixel);
    } else {
      return;
    }
    event.preventDefault();
  }

  key(event) {
    const stride = (this.to - this.from) / 5;
    const key =
      {"+": "w", "=": "w", "-": "s", ArrowLeft: "a", ArrowRight: "d"}[event.key] ?? event.key;
    const action = {
      w: () => this.zoom(2 / 3),
      s: () => this.zoom(3 / 2),
      a: () => this.pan(-stride),
      d: () => this.pan(stride),
    }[key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    action();
    event.preventDefault();
  }

  listen() {
    Object.assign(this.canvas, {
      onpointerdown: event => this.press(event),
      onpointermove: event => this.move(event),
      onpointerup: event => this.release(event),
      onpointercancel: () => {
        this.drag = this.band = null;
      },
      onpointerleave: () => {
        this.tip.hidden = true;
      },
      onwheel: event => this.wheel(event),
      onkeydown: event => this.key(event),
      ondblclick: event => {
        const id = this.find(event)?.id;
        if (id !== undefined) this.fit([this.spans.start[id], this.spans.end[id]]);
      },
    });
    new ResizeObserver(() => this.invalidate()).observe(this.canvas);
  }
}
