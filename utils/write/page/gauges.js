// The timeline's tracks of what a whole GPU did. A span's bytes are its value in hundredths.

function addUpGauge(spans, labels, track, ids) {
  const lane = makeLane(spans, ids);
  track.label = labels[spans.label[ids[0]]];
  track.areas = new Float64Array(ids.length + 1); // under the curve, before each span
  track.peak = track.label.detail === "percent" ? 100 : 0;
  ids.forEach((id, i) => {
    const value = spans.bytes[id] / 100;
    track.areas[i + 1] = track.areas[i] + value * (lane.busy[i + 1] - lane.busy[i]);
    if (track.label.detail !== "percent") track.peak = Math.max(track.peak, value);
  });
  track.lanes = [lane];
}

function sayGauge(label, value) {
  return label.detail === "percent" ? `${+value.toFixed(1)}%` : sayBandwidth(value);
}

function gaugeTitle({device, label, peak}) {
  return `GPU ${device} · ${label.name} ≤ ${sayGauge(label, peak)}`;
}

function describeGauge(spans, id, label) {
  return [
    element("b", {}, `${label.name}: ${sayGauge(label, spans.bytes[id] / 100)}`),
    paragraph("faint", `the whole GPU, over ${sayTime(spans.end[id] - spans.start[id])}`),
  ];
}

// A pixel shows the mean of the spans that touch it. Time that was not sampled stays blank.
function paintGauge(painter, track, y) {
  const {view, spans} = painter,
    {ids, reach, busy} = track.lanes[0],
    height = LANE - 2;
  for (let x = GUTTER; x < view.width; x++) {
    const first = firstWhere(0, ids.length, i => reach[i] > view.timeOf(x));
    const end = firstWhere(first, ids.length, i => spans.start[ids[i]] >= view.timeOf(x + 1));
    if (busy[end] === busy[first]) continue;
    const mean = (track.areas[end] - track.areas[first]) / (busy[end] - busy[first]);
    const size = height * Math.min(mean / track.peak, 1);
    painter.box(painter.bar, x, y, 1, height, 0.12);
    painter.box(painter.bar, x, y + height - size, 1, size);
  }
}
