// The plots, drawn by Chart.js. Each has its figures in a table too.

const hasChartJs = () => typeof Chart === "function" && parseInt(Chart.version, 10) >= 3;
const pointStyle = precision =>
  ({fp16: "triangle", fp32: "circle", fp64: "rectRot"})[precision] ?? "rect";
const OCCUPANCY_BARS = 8;

// A chart can be made only once its canvas is laid out.
const pendingPlots = [];

function plot(label, configuration, leastHeight = 0) {
  if (!hasChartJs()) {
    return paragraph(
      "warning missing-plot",
      "No plot: this page was written without Chart.js 3 " +
        "or later. Install it (Debian's libjs-chart.js) or give --chart-js FILE, and write it again.",
    );
  }
  const canvas = element("canvas", {role: "img", ariaLabel: label});
  pendingPlots.push(() => new Chart(canvas, configuration));
  return element("div", {className: "plot", style: `min-height: ${leastHeight}px`}, canvas);
}

function drawPlots() {
  if (!hasChartJs()) return;
  Object.assign(Chart.defaults, {
    animation: false,
    maintainAspectRatio: false,
    color: themeColor("faint"),
    borderColor: themeColor("line"),
  });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Object.assign(Chart.defaults.plugins.legend.labels, {
    usePointStyle: true,
    boxWidth: 8,
    boxHeight: 8,
  });
  for (const draw of pendingPlots.splice(0)) draw();
}

const decadeBelow = values => 10 ** Math.floor(Math.log10(Math.min(...values)));

function logAxis(text, values, say) {
  const min = decadeBelow(values),
    max = Math.max(2 * Math.max(...values), 10 * min);
  const count = Math.floor(Math.log10(max / min) + 1e-9) + 1;
  const factors = count > 3 ? [1] : [1, 2, 5];
  const ticks = Array.from({length: count}, (_, i) => factors.map(factor => factor * min * 10 ** i))
    .flat()
    .filter(value => value <= max);
  return {
    type: "logarithmic",
    min,
    max,
    title: {display: true, text},
    afterBuildTicks: axis => {
      axis.ticks = ticks.map(value => ({value}));
    },
    ticks: {callback: value => say(value), maxRotation: 0},
  };
}

// The roofs of each device that ran arithmetic, in the precisions that it ran.
function roofsOf(report, points) {
  return report.devices.flatMap(device =>
    Object.entries(device.peak_flops_per_second)
      .filter(([precision]) =>
        points.some(
          point => point.roof && point.device === device.name && point.precision === precision,
        ),
      )
      .map(([precision, peak]) => ({
        precision,
        peak,
        ridge: peak / (device.peak_dram_bytes_per_second ?? device.peak_l2_bytes_per_second),
        l2: device.peak_l2_bytes_per_second,
        owner: report.devices.length > 1 ? `${device.name} ` : "",
      })),
  );
}

function roofDataset(roof, axis) {
  return {
    label: `${roof.owner}${roof.precision}: ${sayFlops(roof.peak)}`,
    data: [
      {x: axis.min, y: (axis.min * roof.peak) / roof.ridge},
      {x: roof.ridge, y: roof.peak},
      {x: axis.max, y: roof.peak},
    ],
    showLine: true,
    pointRadius: 0,
    pointHitRadius: 0,
    pointStyle: pointStyle(roof.precision),
    borderWidth: 1.5,
    borderColor: themeColor("faint"),
    backgroundColor: themeColor("faint"),
    borderDash: {fp16: [2, 3], fp32: [], fp64: [7, 4]}[roof.precision] ?? [10, 3, 2, 3],
    order: 1,
  };
}

// One for each device, up to its highest roof.
function l2Datasets(roofs, axis) {
  const highest = new Map([...roofs].sort((a, b) => a.peak - b.peak).map(roof => [roof.owner, roof]));
  return [...highest.values()]
    .filter(roof => roof.l2)
    .map(roof => ({
      ...roofDataset(roof, axis),
      label: `${roof.owner}L2: ${sayBandwidth(roof.l2)}`,
      data: [
        {x: axis.min, y: axis.min * roof.l2},
        {x: roof.peak / roof.l2, y: roof.peak},
        {x: roof.ridge, y: roof.peak},
      ],
      pointStyle: "line",
      borderWidth: 1,
      borderDash: [1, 3],
    }));
}

// Names the points of the longest kernels, where there is room.
const pointLabels = {
  id: "pointLabels",
  afterDatasetsDraw(chart) {
    const {ctx, chartArea} = chart,
      taken = [];
    ctx.save();
    Object.assign(ctx, {
      font: `11px ${Chart.defaults.font.family}`,
      textBaseline: "middle",
      textAlign: "left",
      fillStyle: themeColor("ink"),
    });
    const marks = chart.getDatasetMeta(0).data;
    const dots = marks.slice(0, 200).map(({x, y}) => ({x: x - 3, y, width: 6}));
    marks.slice(0, 10).forEach(({x, y, options}, i) => {
      const text = cut(chart.data.datasets[0].data[i].point.label, 26);
      const width = ctx.measureText(text).width,
        gap = options.radius + 4;
      const box = [
        {x: x + gap, y, width},
        {x: x - gap - width, y, width},
      ].find(
        place =>
          place.x > chartArea.left &&
          place.x + width < chartArea.right &&
          ![...taken, ...dots].some(
            other =>
              Math.abs(other.y - y) < 11 &&
              other.x < place.x + width &&
              place.x < other.x + other.width,
          ),
      );
      if (!box) return;
      taken.push(box);
      ctx.fillText(text, box.x, y);
    });
    ctx.restore();
  },
};

function describePoint({point, level}) {
  const intensity = level === "L2" ? point.flops_per_l2_byte : point.flops_per_byte;
  const lines = [
    `${cut(point.label, 60)}, ${point.precision}`,
    `${sayFlops(point.flops_per_second)} at ${sayNumber(intensity)} flop/byte of ${level}`,
  ];
  if (point.roof) {
    const share = sayShare(point.flops_per_second / point.roof);
    lines.push(`${share} of the ${point.bound ?? "nearest"} roof`);
  }
  return lines;
}

function kernelDataset(allPoints, key, level) {
  const points = allPoints.filter(point => point[key]);
  const longest = Math.max(...allPoints.map(point => point.ns));
  const colors = points.map(point => point.color);
  return {
    data: points.map(point => ({x: point[key], y: point.flops_per_second, point, level})),
    pointStyle: points.map(point => pointStyle(point.precision)),
    pointRadius: points.map(point => 4 + 4 * Math.sqrt(point.ns / longest)),
    pointHoverRadius: 9,
    backgroundColor: level === "L2" ? "transparent" : colors,
    borderColor: level === "L2" ? colors : themeColor("card"),
    clip: false,
  };
}

function rooflinePlot(report, points) {
  const roofs = roofsOf(report, points);
  const levels = [
    kernelDataset(points, "flops_per_byte", "DRAM"),
    kernelDataset(points, "flops_per_l2_byte", "L2"),
  ].filter(dataset => dataset.data.length);
  const x = logAxis(
    "flop/byte",
    [
      ...levels.flatMap(dataset => dataset.data.map(mark => mark.x)),
      ...roofs.flatMap(roof => [roof.ridge / 5, roof.ridge * 2]),
    ],
    scaled(""),
  );
  const y = logAxis(
    "flop/s",
    [...points.map(point => point.flops_per_second), ...roofs.map(roof => roof.peak)],
    scaled(""),
  );
  const lines = [...roofs.map(roof => roofDataset(roof, x)), ...l2Datasets(roofs, x)];
  return plot("Roofline", {
    type: "scatter",
    data: {datasets: [...levels, ...lines]},
    plugins: [pointLabels],
    options: {
      scales: {x, y},
      plugins: {
        legend: {labels: {filter: item => item.datasetIndex >= levels.length}},
        tooltip: {
          filter: item => item.raw.point,
          callbacks: {label: item => describePoint(item.raw)},
        },
      },
    },
  });
}

const LIMITER_WORDS = {
  block_size: "block size",
  registers: "registers",
  shared_memory: "shared memory",
  blocks: "blocks an SM",
};
const sayLimiters = row => row.limiters.map(word => LIMITER_WORDS[word] ?? word).join(", ");

const AXIS_FONT = {size: 11, lineHeight: 1.1};
const AXIS_CHARACTERS = 24;

// Joins phrases with commas, in as few lines as an axis has room for.
function axisLines(phrases) {
  const lines = [];
  for (const phrase of phrases) {
    const joined = `${lines.at(-1)}, ${phrase}`;
    if (lines.length && joined.length <= AXIS_CHARACTERS) lines[lines.length - 1] = joined;
    else lines.push(phrase);
  }
  return lines.map((line, i) => (i + 1 < lines.length ? `${line},` : line));
}

// Chart.js gives an axis only a share of the width, and clips the labels that need more.
function fitLabels(axis, labels) {
  axis.ctx.save();
  axis.ctx.font = `${AXIS_FONT.size}px ${Chart.defaults.font.family}`;
  axis.width = 16 + Math.max(0, ...labels.flat().map(line => axis.ctx.measureText(line).width));
  axis.ctx.restore();
}

function occupancyFindings(row, othersAreMeasured) {
  const limiters = row.limiters.map(word => LIMITER_WORDS[word] ?? word);
  return [
    ...axisLines(limiters.map((words, i) => (i ? words : `limited by ${words}`))),
    row.grid_too_small && "grid too small",
    othersAreMeasured && !row.achieved && "not measured",
  ].filter(text => text);
}

// All that can set two rows of one kernel apart.
const SHAPE_TRAITS = [
  row => `grid ${sayExtent(row.grid)}`,
  row => `block ${sayExtent(row.block)}`,
  row => (row.cluster[0] ? `cluster ${sayExtent(row.cluster)}` : "no cluster"),
  row => `${row.registers} registers`,
  row => `${sayCount(row.shared_bytes)} B shared`,
  row => row.device,
  row => `${row.blocks_per_sm} blocks an SM`,
];

// Takes a trait only if it tells apart some rows that those before it do not.
function tellingTraits(rows) {
  const kinds = traits => new Set(rows.map(row => traits.map(say => say(row)).join("\n"))).size;
  return SHAPE_TRAITS.reduce(
    (taken, trait) => (kinds([...taken, trait]) > kinds(taken) ? [...taken, trait] : taken),
    [],
  );
}

function occupancyPlot(allRows, labelOf) {
  const rows = allRows.slice(0, OCCUPANCY_BARS);
  const labels = rows.map(row => {
    const traits = tellingTraits(rows.filter(other => other.kernel === row.kernel));
    return [cut(labelOf(row), AXIS_CHARACTERS), ...axisLines(traits.map(say => say(row)))];
  });
  const isMeasured = rows.some(row => row.achieved);
  const findings = rows.map(row => occupancyFindings(row, isMeasured));
  const mostLines = Math.max(...[...labels, ...findings].map(lines => lines.length));
  const bars = {grouped: false, borderRadius: 2, maxBarThickness: 20, pointStyle: "rect"};
  const datasets = [
    {
      ...bars,
      label: "theoretical",
      data: rows.map(row => row.theoretical),
      backgroundColor: themeColor("bar"),
      order: 1,
    },
  ];
  if (isMeasured) {
    datasets.push({
      ...bars,
      label: "achieved",
      data: rows.map(row => {
        const stat = row.achieved;
        return stat && (stat.value ?? [stat.min, stat.max]);
      }),
      backgroundColor: themeColor("accent"),
      maxBarThickness: 8,
    });
  }
  const afterBody = ([{dataIndex}]) => [
    `grid ${sayExtent(rows[dataIndex].grid)}, block ${sayExtent(rows[dataIndex].block)}`,
    rows[dataIndex].verdict,
  ];
  const label = ({datasetIndex, dataIndex}) =>
    datasetIndex
      ? `achieved ${sayStat(rows[dataIndex].achieved, sayPercent)}`
      : `theoretical ${sayPercent(rows[dataIndex].theoretical)}`;
  const configuration = {
    type: "bar",
    data: {labels, datasets},
    options: {
      indexAxis: "y",
      interaction: {mode: "index", axis: "y", intersect: false},
      scales: {
        x: {min: 0, max: 100, ticks: {stepSize: 25, callback: value => `${value}%`}},
        y: {
          grid: {display: false},
          ticks: {autoSkip: false, font: AXIS_FONT, color: themeColor("ink")},
          afterFit: axis => fitLabels(axis, labels),
        },
        findings: {
          axis: "y",
          type: "category",
          position: "right",
          offset: true,
          grid: {display: false},
          ticks: {autoSkip: false, font: AXIS_FONT, callback: index => findings[index]},
          afterFit: axis => fitLabels(axis, findings),
        },
      },
      plugins: {tooltip: {callbacks: {label, afterBody}}},
    },
  };
  const rowHeight = 6 + mostLines * AXIS_FONT.size * AXIS_FONT.lineHeight;
  return plot("Occupancy", configuration, 64 + rows.length * rowHeight);
}

function bandwidthPlot(copies, labelOf) {
  const datasets = copies.map((copy, i) => ({
    label: labelOf(copy),
    showLine: true,
    pointRadius: 4,
    borderWidth: 1.5,
    clip: false,
    borderColor: PALETTE[i % PALETTE.length],
    backgroundColor: PALETTE[i % PALETTE.length],
    data: copy.by_size
      .filter(size => size.bytes_per_second)
      .map(size => ({x: size.bytes / size.count, y: size.bytes_per_second, count: size.count})),
  }));
  const points = datasets.flatMap(dataset => dataset.data);
  if (!points.length) return null;
  const label = ({dataset, raw}) =>
    `${dataset.label}: ${sayBandwidth(raw.y)} over ${sayCount(raw.count)} × ${sayBytes(raw.x)}`;
  return plot("Copy bandwidth", {
    type: "scatter",
    data: {datasets},
    options: {
      scales: {
        x: logAxis(
          "size",
          points.map(point => point.x),
          sayBytes,
        ),
        y: logAxis(
          "bandwidth",
          points.map(point => point.y),
          sayBandwidth,
        ),
      },
      plugins: {tooltip: {callbacks: {label}}},
    },
  });
}
