// Paints the timeline. A frame costs a few binary searches for each pixel of each visible lane,
// however many records there are: spans narrower than a pixel are shaded by how much they cover.

const GUTTER = 190,
  AXIS = 22,
  LANE = 19,
  TRACK_GAP = 5;

function trackTitle(track) {
  if (track.areas) return gaugeTitle(track);
  const thread = track.name || `thread ${track.id}`;
  const titles = {
    ranges: [track.domain || "NVTX", track.id && thread].filter(text => text).join(" · "),
    calls: `CUDA · ${thread}`,
    control: "Start, read and stop",
    stream: `GPU ${track.device} · ${track.name || `stream ${track.id}`}`,
    paging: `${track.device < 0 ? "CPU" : `GPU ${track.device}`} · ${track.id ? "migrations" : "page faults"}`,
    memory: `${track.device < 0 ? "Pinned" : `GPU ${track.device} memory`} ≤ ${sayBytes(track.peak)}`,
    overhead: "cudahook's own work",
  };
  return (track.isCrowded ? "(overlapping) " : "") + titles[track.kind];
}

function inkOn(color) {
  const [red, green, blue] = [1, 3, 5].map(at => parseInt(color.slice(at, at + 2), 16));
  return 0.3 * red + 0.59 * green + 0.11 * blue > 150 ? "#161a22" : "#fff";
}

function niceStep(least) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].map(factor => factor * decade).find(step => step >= least);
}

// With as many digits as tell it from an instant `step` away.
function sayInstant(ns, step) {
  const [unit, size] = [
    ["s", 1e9],
    ["ms", 1e6],
    ["µs", 1e3],
  ].find(([, least]) => ns >= least) ?? ["ns", 1];
  return `${(ns / size).toFixed(clamp(Math.ceil(Math.log10(size / step) - 1e-9), 0, 9))} ${unit}`;
}

class Painter {
  constructor(view, context) {
    Object.assign(this, {view, context, spans: view.spans, labels: view.labels});
    for (const name of ["ink", "faint", "line", "card", "stripe", "bar", "accent"]) {
      this[name] = themeColor(name);
    }
    context.font = `11px ${getComputedStyle(document.body).fontFamily}`;
    context.textBaseline = "middle";
  }

  box(color, x, y, width, height, alpha = 1) {
    this.context.globalAlpha = alpha;
    this.context.fillStyle = color;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  text(color, text, x, y, room) {
    const context = this.context;
    text = cut(text, Math.max(2, Math.floor(room / 4)));
    for (let width; text.length > 2 && (width = context.measureText(text).width) > room; ) {
      text = cut(
        text,
        Math.max(2, Math.min(text.length - 1, Math.floor((text.length * room) / width))),
      );
    }
    context.fillStyle = color;
    context.fillText(text, x, y);
  }

  span(id, left, right, y) {
    const label = this.labels[this.spans.label[id]],
      width = right - left;
    this.box(
      label.color,
      left,
      y,
      width > 4 ? width - 1 : width,
      LANE - 2,
      label.matches ? 1 : 0.15,
    );
    if (width < 26) return;
    this.text(
      label.matches ? inkOn(label.color) : this.faint,
      label.short,
      left + 4,
      y + LANE / 2 - 0.5,
      width - 8,
    );
  }

  // Spans `first` to `last` all lie in the pixel at x.
  crowd(lane, first, last, x, y) {
    const {view, spans, labels} = this;
    const covered = (lane.busy[last + 1] - lane.busy[first]) / view.nsPerPixel;
    let label = labels[spans.label[lane.ids[first]]];
    if (view.query) {
      const matches = view.matchesIn(lane);
      const at = firstWhere(first, last, i => matches[i + 1] > matches[first]);
      label = labels[spans.label[lane.ids[at]]];
    } else if (last > first) {
      const half = (lane.busy[first] + lane.busy[last + 1]) / 2;
      label = labels[spans.label[lane.ids[firstWhere(first, last, i => lane.busy[i + 1] >= half)]]];
    }
    const alpha = view.query || label.kind === "mark" ? 1 : 0.5 + 0.5 * Math.min(covered, 1);
    this.box(label.color, x, y, 1, LANE - 2, label.matches ? alpha : 0.15);
  }

  lane(lane, y) {
    const {
        view,
        spans: {start, end},
      } = this,
      {ids, reach} = lane;
    let i = firstWhere(0, ids.length, at => reach[at] >= view.from);
    while (i < ids.length && start[ids[i]] <= view.to) {
      const left = Math.max(view.xOf(start[ids[i]]), GUTTER);
      const right = Math.min(view.xOf(end[ids[i]]), view.width);
      if (right - left >= 1) {
        this.span(ids[i], left, right, y);
        if (right === view.width) return;
        // Passes over any that this one hides.
        i = firstWhere(
          i + 1,
          ids.length,
          at => start[ids[at]] >= reach[i] || reach[at] > reach[i] + view.nsPerPixel,
        );
        continue;
      }
      const pixelEnd = view.timeOf(Math.floor(left) + 1);
      const next = firstWhere(i + 1, ids.length, at => reach[at] >= pixelEnd);
      this.crowd(lane, i, next - 1, Math.floor(left), y);
      i = next;
    }
  }

  memory(track, y) {
    const {view} = this,
      {ids, reach} = track.lanes[0],
      height = LANE - 2;
    let next = firstWhere(0, ids.length, at => reach[at] > view.from);
    for (let x = GUTTER; x < view.width; x++) {
      let level = track.levels[next - 1] ?? 0;
      for (const until = view.timeOf(x + 1); next < ids.length && reach[next] <= until; next++) {
        level = Math.max(level, track.levels[next]);
      }
      const size = level ? Math.max(1, (height * level) / track.peak) : 0;
      if (size) this.box(this.bar, x, y + height - size, 1, size);
    }
  }

  row(row, y) {
    if (!row.track) return this.text(this.ink, row.title, 2, y + LANE / 2 + 1, this.view.width);
    this.box(this.line, 0, y + row.height - TRACK_GAP / 2 - 1.5, this.view.width, 1);
    const color = row.track.kind === "stream" ? this.ink : this.faint;
    this.text(
      color,
      row.title,
      2,
      clamp(AXIS, y, y + row.height - TRACK_GAP - LANE) + LANE / 2,
      GUTTER - 10,
    );
    if (row.track.levels) return this.memory(row.track, y);
    if (row.track.areas) return paintGauge(this, row.track, y);
    row.track.lanes.forEach((lane, i) => {
      if (y + (i + 1) * LANE > AXIS && y + i * LANE < this.view.height)
        this.lane(lane, y + i * LANE);
    });
  }

  // Outlines the chosen span, and joins a call to the work that it queued.
  selection() {
    const {view, context, spans} = this;
    const boxes = view.selection.map(({id, top}) => {
      const [left, right] = [spans.start[id], spans.end[id]].map(ns =>
        clamp(view.xOf(ns), -1e5, 1e5),
      );
      return {left, width: Math.max(right - left, 1), y: top + AXIS - view.scrollTop};
    });
    context.save();
    context.beginPath();
    context.rect(GUTTER, AXIS, view.width, view.height);
    context.clip();
    context.beginPath();
    for (const box of boxes) {
      context.rect(box.left, box.y, box.width, LANE - 2);
      if (box === boxes[0]) continue;
      context.moveTo(boxes[0].left, boxes[0].y + LANE - 2);
      context.lineTo(box.left, box.y);
    }
    Object.assign(context, {strokeStyle: this.ink, lineWidth: 1.5});
    context.stroke();
    context.restore();
  }

  frame() {
    const {view} = this,
      step = niceStep(view.nsPerPixel * 110),
      ticks = [];
    for (let i = Math.ceil(view.from / step); i * step <= view.to && ticks.length < 100; i++)
      ticks.push(i * step);
    this.box(this.card, 0, 0, view.width, view.height);
    for (const ns of ticks)
      this.box(this.line, Math.round(view.xOf(ns)), AXIS, 1, view.height, 0.6);
    for (const row of view.rows) {
      const y = row.top + AXIS - view.scrollTop;
      if (y + row.height > AXIS && y < view.height) this.row(row, y);
    }
    this.selection();
    this.box(this.stripe, 0, 0, view.width, AXIS - 3);
    this.text(this.faint, `${sayTime(view.to - view.from)} in view`, 4, 10, GUTTER);
    for (const ns of ticks) {
      this.box(this.faint, Math.round(view.xOf(ns)), 4, 1, AXIS - 7, 0.5);
      this.text(this.faint, sayInstant(ns, step), view.xOf(ns) + 4, 10, 110);
    }
    if (view.band)
      this.box(this.accent, view.band[0], 0, view.band[1] - view.band[0], view.height, 0.2);
  }
}
