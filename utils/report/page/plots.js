// The plots, drawn by Chart.js. Each has its figures in a table too.

const hasChartJs = () => typeof Chart === "function" && parseInt(Chart.version, 10) >= 3;
const POINT_STYLES = {fp16: "triangle", fp32: "circle", fp64: "rectRot"};
const OCCUPANCY_BARS = 8;

// A chart can be made only once its canvas is laid out.
const pendingPlots = [];

function plot(label, configuration) {
  if (!hasChartJs()) {
    return paragraph(
      "warning missing-plot",
      "No plot: this page was written without Chart.js 3 " +
        "or later. Install it (Debian's libjs-chart.js) or give --chart-js FILE, and write it again.",
    );
  }
  const canvas = element("canvas", {role: "img", ariaLabel: label});
  pendingPlots.push(() => new Chart(canvas, configuration));
  return element("div", {className: "plot"}, canvas);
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
        bandwidth: device.peak_dram_bytes_per_second,
        ridge: peak / device.peak_dram_bytes_per_second,
        owner: report.devices.length > 1 ? `${device.name} ` : "",
      })),
  );
}

function roofDataset(roof, axis) {
  return {
    label: `${roof.owner}${roof.precision}: ${sayFlops(roof.peak)}`,
    data: [
      {x: axis.min, y: axis.min * roof.bandwidth},
      {x: roof.ridge, y: roof.peak},
      {x: axis.max, y: roof.peak},
    ],
    showLine: true,
    pointRadius: 0,
    pointHitRadius: 0,
    pointStyle: POINT_STYLES[roof.precision],
    borderWidth: 1.5,
    borderColor: themeColor("faint"),
    backgroundColor: themeColor("faint"),
    borderDash: {fp16: [2, 3], fp32: [], fp64: [7, 4]}[roof.precision],
    order: 1,
  };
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

function describePoint(point) {
  const lines = [
    `${cut(point.label, 60)}, ${point.precision}`,
    `${sayFlops(point.flops_per_second)} at ${sayNumber(point.flops_per_byte)} flop/byte`,
  ];
  if (point.roof)
    lines.push(`${sayShare(point.flops_per_second / point.roof)} of the ${point.roof_kind} roof`);
  return lines;
}

function rooflinePlot(report, points) {
  const roofs = roofsOf(report, points);
  const x = logAxis(
    "flop/byte of DRAM traffic",
    [
      ...points.map(point => point.flops_per_byte),
      ...roofs.flatMap(roof => [roof.ridge / 5, roof.ridge * 2]),
    ],
    scaled(""),
  );
  const y = logAxis(
    "flop/s",
    [...points.map(point => point.flops_per_second), ...roofs.map(roof => roof.peak)],
    scaled(""),
  );
  const longest = Math.max(...points.map(point => point.ns));
  const kernels = {
    data: points.map(point => ({x: point.flops_per_byte, y: point.flops_per_second, point})),
    pointStyle: points.map(point => POINT_STYLES[point.precision]),
    pointRadius: points.map(point => 4 + 4 * Math.sqrt(point.ns / longest)),
    pointHoverRadius: 9,
    backgroundColor: points.map(point => point.color),
    borderColor: themeColor("card"),
    clip: false,
  };
  return plot("Roofline", {
    type: "scatter",
    data: {datasets: [kernels, ...roofs.map(roof => roofDataset(roof, x))]},
    plugins: [pointLabels],
    options: {
      scales: {x, y},
      plugins: {
        legend: {labels: {filter: item => item.datasetIndex > 0}},
        tooltip: {
          filter: item => item.raw.point,
          callbacks: {label: item => describePoint(item.raw.point)},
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

function occupancyFindings(row, othersAreMeasured) {
  return [
    row.limiters.length && `limited by ${sayLimiters(row)}`,
    row.grid_too_small && "grid too small",
    othersAreMeasured && !row.achieved && "not measured",
  ].filter(text => text);
}

function occupancyPlot(allRows, labelOf) {
  const rows = allRows.slice(0, OCCUPANCY_BARS);
  const labels = rows.map(row =>
    rows.some(other => other !== row && other.kernel === row.kernel)
      ? `${cut(labelOf(row), 16)} [${sayExtent(row.grid)}]`
      : cut(labelOf(row), 24),
  );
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
  if (rows.some(row => row.achieved)) {
    datasets.push({
      ...bars,
      label: "achieved",
      data: rows.map(row => row.achieved?.value ?? null),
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
  return plot("Occupancy", {
    type: "bar",
    data: {labels, datasets},
    options: {
      indexAxis: "y",
      interaction: {mode: "index", axis: "y", intersect: false},
      scales: {
        x: {min: 0, max: 100, ticks: {stepSize: 25, callback: value => `${value}%`}},
        y: {
          grid: {display: false},
          ticks: {autoSkip: false, color: themeColor("ink")},
          afterFit: axis => {
            axis.width = 16 + 7.5 * Math.max(...labels.map(text => text.length));
          },
        },
        findings: {
          axis: "y",
          type: "category",
          position: "right",
          offset: true,
          grid: {display: false},
          ticks: {
            autoSkip: false,
            font: {size: 11, lineHeight: 1.05},
            callback: index => occupancyFindings(rows[index], datasets.length > 1),
          },
        },
      },
      plugins: {tooltip: {callbacks: {label, afterBody}}},
    },
  });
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
