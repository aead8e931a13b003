// The timeline's records (the encoding is in timeline.h), in typed arrays, dealt into lanes. The
// spans of a lane are in order and do not overlap, so any instant is found by a binary search.

const MOST_LANES = 48;
const TRACK_ORDER = "ranges calls control stream gauge paging memory overhead".split(" ");

function decodeSpans(chunks, count) {
  const spans = {track: new Uint32Array(count), label: new Uint32Array(count)};
  for (const field of ["start", "end", "correlation", "bytes"])
    spans[field] = new Float64Array(count);
  let text,
    at,
    i = 0,
    start = 0,
    correlation = 0;
  const number = () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = text.charCodeAt(at++);
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  const signed = value => (value % 2 ? -(value + 1) / 2 : value / 2);
  for (const chunk of chunks) {
    for (text = atob(chunk.textContent), at = 0; at < text.length; i++) {
      spans.track[i] = number();
      spans.label[i] = number();
      spans.start[i] = start += signed(number());
      spans.correlation[i] = correlation += signed(number());
      spans.end[i] = start + number();
      spans.bytes[i] = number();
    }
    chunk.remove();
  }
  if (i !== count) throw new Error(`the page has ${i} of its ${count} records`);
  return spans;
}

// Splits `ids` by a small number that each has, keeping their order.
function partition(ids, groupOf, groupCount) {
  const sizes = new Uint32Array(groupCount);
  for (let i = 0; i < ids.length; i++) sizes[groupOf[i]]++;
  const groups = Array.from(sizes, size => new Uint32Array(size));
  sizes.fill(0);
  for (let i = 0; i < ids.length; i++) groups[groupOf[i]][sizes[groupOf[i]]++] = ids[i];
  return groups;
}

// A range sorts before those inside it, and so gets the lane above them.
function sortByStart({start, end}, ids) {
  const order = (a, b) => start[a] - start[b] || end[b] - end[a];
  for (let i = 1; i < ids.length; i++) {
    if (order(ids[i - 1], ids[i]) > 0) return ids.set(Array.from(ids).sort(order));
  }
}

// `reach[i]` is the latest end up to span i, and `busy[i]` the time covered before it. Only the
// last lane of a crowded track has spans that overlap.
function makeLane({start, end}, ids) {
  const reach = new Float64Array(ids.length),
    busy = new Float64Array(ids.length + 1);
  for (let i = 0, latest = 0; i < ids.length; i++) {
    busy[i + 1] = busy[i] + Math.max(0, end[ids[i]] - Math.max(latest, start[ids[i]]));
    reach[i] = latest = Math.max(latest, end[ids[i]]);
  }
  return {ids, reach, busy};
}

function dealLanes(spans, track, ids) {
  const ends = [],
    laneOf = new Uint8Array(ids.length);
  for (let i = 0; i < ids.length; i++) {
    let lane = 0;
    while (lane < ends.length && ends[lane] > spans.start[ids[i]]) lane++;
    if (lane === MOST_LANES) track.isCrowded = lane--;
    ends[lane] = Math.max(ends[lane] ?? 0, spans.end[ids[i]]);
    laneOf[i] = lane;
  }
  track.lanes = partition(ids, laneOf, ends.length).map(lane => makeLane(spans, lane));
}

// The bytes in use after each record. What was allocated before recording began is not known.
function addUpMemory(spans, labels, track, ids) {
  let level = 0;
  track.levels = Float64Array.from(ids, id => {
    level = Math.max(
      0,
      level + (labels[spans.label[id]].kind === "free" ? -1 : 1) * spans.bytes[id],
    );
    track.peak = Math.max(track.peak ?? 0, level);
    return level;
  });
  track.lanes = [makeLane(spans, ids)];
}

// The first index in [low, high) for which `test` holds, given that it holds from there on.
function firstWhere(low, high, test) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

// `kernels` has those of the report, by their full names.
function loadTimeline(timeline, kernels) {
  const colors = {
    copy: "#5f7d95",
    call: "#8d99ae",
    sync: "#b9a58c",
    overhead: "#c98f8f",
    mark: "#df5b6a",
    fault: "#df5b6a",
  };
  const labels = timeline.labels.map(([kind, nameIndex, detail, rgb]) => {
    const name = timeline.names[nameIndex];
    const kernel = kind === "kernel" ? kernels.get(name) : undefined;
    const color =
      rgb !== undefined
        ? `#${rgb.toString(16).padStart(6, "0")}`
        : (colors[kind] ?? (kernel ? kernelColor(kernel.id) : colorOfText(name)));
    return {kind, name, short: kernel?.short_name ?? name, detail, color, matches: true};
  });
  const spans = decodeSpans(document.querySelectorAll("script.spans"), timeline.shown);
  const all = new Uint32Array(timeline.shown).map((_, i) => i);
  partition(all, spans.track, timeline.tracks.length).forEach((ids, i) => {
    const track = timeline.tracks[i];
    sortByStart(spans, ids);
    if (track.kind === "memory") addUpMemory(spans, labels, track, ids);
    else if (track.kind === "gauge") addUpGauge(spans, labels, track, ids);
    else dealLanes(spans, track, ids);
  });
  const tracks = [...timeline.tracks].sort(
    (a, b) =>
      a.process - b.process ||
      TRACK_ORDER.indexOf(a.kind) - TRACK_ORDER.indexOf(b.kind) ||
      a.domain.localeCompare(b.domain) ||
      a.device - b.device ||
      a.id - b.id,
  );
  return {spans, labels, tracks};
}
