"use strict";
// Elements and words. Strings become text nodes here, and nothing on the page parses markup.

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(child => child));
  return node;
}

const paragraph = (className, text) => element("p", {className}, text);
const button = (text, onclick, title = "") => element("button", {onclick, title}, text);
const link = (text, onclick) => element("button", {className: "link", onclick}, text);
const themeColor = name => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const ratio = (part, whole) => (part !== null && whole ? part / whole : null);
const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

const NO_VALUE = "–";
const orDash = say => value => (Number.isFinite(value) ? say(value) : NO_VALUE);
const countFormat = new Intl.NumberFormat("en-US");
const sayCount = orDash(value => countFormat.format(Math.round(value)));
const sayNumber = orDash(value => (value >= 1000 ? sayCount(value) : `${+value.toPrecision(4)}`));
const sayPercent = orDash(value => `${value.toFixed(1)}%`);
const sayShare = orDash(value => sayPercent(100 * value));
const sayExtent = extent => extent.join("×").replace(/(×1)+$/, "");

function inSteps(steps, unit) {
  return orDash(value => {
    let step = 0;
    for (; value >= 999.5 && step + 1 < steps.length; step++) value /= 1000;
    return `${+value.toPrecision(value < 1000 ? 3 : 6)} ${steps[step]}${unit}`.trim();
  });
}

const scaled = unit => inSteps(["", "k", "M", "G", "T", "P"], unit);
const sayTime = inSteps(["n", "µ", "m", ""], "s");
const sayBytes = scaled("B");
const sayBandwidth = scaled("B/s");
const sayFlops = scaled("flop/s");

// "*" marks a figure that covers only some launches, and "~" an estimate.
function sayStat(stat, say) {
  if (!stat) return NO_VALUE;
  const mark = stat.partial ? "*" : "";
  const value =
    stat.method === "range_only" ? `${say(stat.min)} to ${say(stat.max)}` : say(stat.value);
  return `${stat.estimate ? "~" : ""}${value}${mark}`;
}

const asEstimate = (text, isEstimate) => (isEstimate && text !== NO_VALUE ? `~${text}` : text);

function explainEstimate(estimate, counted) {
  const spread = Number.isFinite(estimate.low)
    ? `${sayNumber(estimate.low)} to ${sayNumber(estimate.high)} in all`
    : estimate.has_spread
      ? `${sayNumber(estimate.min)} to ${sayNumber(estimate.max)} a launch`
      : "spread not known";
  return (
    `Estimate for ${sayCount(estimate.launches)} launches, of which ` +
    `${sayShare(estimate.coverage)} were counted; ${spread}` +
    (counted ? `. Counted: ${sayStat(counted, sayNumber)}` : "")
  );
}

function explainStat(stat, launches) {
  if (!stat) return "Not measured";
  if (stat.estimate) return explainEstimate(stat, null);
  const method = {sum: "Sum", ratio_of_sums: "Ratio of the sums"}[stat.method] ?? "Ratio";
  return (
    `${method} over ${sayCount(stat.launches)} of ${sayCount(launches)} launches` +
    (stat.min === null ? "" : `; ${sayNumber(stat.min)} to ${sayNumber(stat.max)} a launch`) +
    (stat.whole_graphs ? " or whole graph" : "")
  );
}

const PALETTE = [
  "#4c86e8",
  "#f08c3a",
  "#3fae7c",
  "#df5b6a",
  "#9670d8",
  "#2fa9c0",
  "#d4a72c",
  "#d96fb4",
  "#7f9c3a",
  "#a9795a",
];

function colorOfText(text) {
  let hash = 0;
  for (let i = 0; i < Math.min(text.length, 200); i++)
    hash = (hash * 31 + text.charCodeAt(i)) >>> 0;
  return PALETTE[hash % PALETTE.length];
}
