// The charts, as SVG. Text enters the page only as text nodes.
"use strict";

const COLOURS = ["#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#0072B2", "#D55E00", "#8C6BB1", "#999933"];
const colour = (number) => COLOURS[number] ?? `hsl(${(number * 137.5) % 360} 55% 52%)`;
const known = (value) => value !== null && value !== undefined;
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children) node.append(child);
  return node;
}
const element = (tag, attributes = {}, children = []) =>
  fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, children = []) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const tip = (words) => [shape("title", {}, [words])];
const line = (x1, y1, x2, y2, kind) => shape("line", { x1, y1, x2, y2, class: kind });
const text = (x, y, words, anchor, kind = "") =>
  shape("text", { x, y, "text-anchor": anchor, "dominant-baseline": "middle", class: kind }, [words]);

// Maps the values' range onto pixels, and picks round ticks within it.
function scale(values, from, to) {
  const margin = (most(values) - least(values)) * 0.04 || 0.5;
  const low = least(values) - margin, span = most(values) + margin - low;
  const power = 10 ** Math.floor(Math.log10(span / 7));
  const step = power * [1, 2, 5, 10].find((factor) => span / (power * factor) <= 7);
  const place = (value) => from + ((value - low) / span) * (to - from);
  place.ticks = [];
  for (let n = Math.ceil(low / step); n * step <= low + span; n++) {
    place.ticks.push(Number((n * step).toPrecision(10)));
  }
  return place;
}

// Linear between neighbours, as in NumPy and so in the saved figures.
function quantile(sorted, share) {
  const at = (sorted.length - 1) * share, below = Math.floor(at);
  return sorted[below] + (at - below) * (sorted[Math.ceil(at)] - sorted[below]);
}

function box(runs, metric, x, y, shade) {
  const values = runs.map((run) => run.metrics[metric]).sort((a, b) => a - b);
  const [lower, median, upper] = [0.25, 0.5, 0.75].map((share) => quantile(values, share));
  const reach = 1.5 * (upper - lower);
  const near = values.filter((value) => value >= lower - reach && value <= upper + reach);
  const frame = { x: x(lower), y: y - 7, width: x(upper) - x(lower), height: 14, rx: 2 };
  const summary = `median ${median.toFixed(2)}, quartiles ${lower.toFixed(2)} to ${upper.toFixed(2)}`;
  return [
    line(x(near[0]), y, x(near.at(-1)), y, "ink"),
    shape("rect", { ...frame, fill: colour(shade) }, tip(summary)),
    line(x(median), y - 7, x(median), y + 7, "ink"),
    ...runs.map((run, n) => {
      const dot = { cx: x(run.metrics[metric]), cy: y - 5 + (10 * (n + 0.5)) / runs.length, r: 2 };
      return shape("circle", { ...dot, class: "seed" }, tip(`seed ${run.seed}: ${run.metrics[metric]}`));
    }),
  ];
}

function paperMark([value, deviation = 0], x, y) {
  const diamond = { d: `M${x(value) - 4} ${y}l4 -4l4 4l-4 4z`, class: "paper" };
  return [line(x(value - deviation), y, x(value + deviation), y, "paper"), shape("path", diamond, tip(`paper: ${value}`))];
}

function boxplots(rows, metric, axis, width) {
  const scored = rows.map((row) => row.runs.filter((run) => known(run.metrics[metric])));
  const printed = rows.map((row) => row.paper[metric]).filter(known);
  const values = scored.flat().map((run) => run.metrics[metric]);
  for (const [value, deviation = 0] of printed) values.push(value - deviation, value + deviation);
  if (!values.length) return element("p", { class: "quiet" }, ["No run has this score."]);
  const room = Math.floor(width / 13);
  const labels = rows.map(({ label }) => (label.length > room ? `${label.slice(0, room - 1)}…` : label));
  const left = 14 + 6.4 * most(labels.map((label) => label.length));
  const pitch = rows.length > 10 ? 21 : 36, bottom = pitch * rows.length;
  const x = scale(values, left, width - 12);
  const parts = x.ticks.flatMap((tick) => [line(x(tick), 0, x(tick), bottom, "grid"), text(x(tick), bottom + 11, tick, "middle")]);
  rows.forEach((row, n) => {
    const y = pitch * (n + 0.5);
    parts.push(fill(text(left - 8, y, labels[n], "end", "label"), {}, tip(row.label)));
    parts.push(...(scored[n].length ? box(scored[n], metric, x, y, row.shade) : [text(left + 4, y, "not run", "start")]));
    if (row.paper[metric]) parts.push(...paperMark(row.paper[metric], x, y + 12));
  });
  parts.push(text((left + width) / 2, bottom + 29, axis, "middle"));
  if (printed.length) parts.push(text(0, bottom + 29, "◆ the paper", "start", "paper"));
  return shape("svg", { viewBox: `0 0 ${width} ${bottom + 38}`, role: "img", "aria-label": axis }, parts);
}

// `chosen` holds [row, colour] pairs.
function learningCurves(chosen, curve, axis, width) {
  const traced = chosen.map(([row]) =>
    row.runs
      .map((run) => run.epochs.map((epoch, n) => [epoch, run.curves[curve][n]]).filter(([, value]) => known(value)))
      .filter((trace) => trace.length));
  const points = traced.flat(2), bottom = 220;
  if (!points.length) return element("p", { class: "quiet" }, ["Choose a row below."]);
  const x = scale(points.map(([epoch]) => epoch), 44, width - 12);
  const y = scale(points.map(([, value]) => value), bottom, 4);
  const path = (trace, style, children) => {
    const ends = trace.length > 1 ? trace : [trace[0], trace[0]]; // a single epoch shows as a dot
    const corners = ends.map(([epoch, value]) => `${x(epoch).toFixed(1)},${y(value).toFixed(1)}`);
    return shape("polyline", { points: corners.join(" "), "stroke-linecap": "round", ...style }, children);
  };
  const parts = y.ticks.flatMap((tick) => [line(44, y(tick), width - 12, y(tick), "grid"), text(38, y(tick), tick, "end")]);
  for (const tick of x.ticks.filter(Number.isInteger)) parts.push(text(x(tick), bottom + 11, tick, "middle"));
  parts.push(text(width / 2 + 16, bottom + 28, "Epoch", "middle"));
  const means = [];
  chosen.forEach(([row, stroke], n) => {
    const traces = traced[n];
    if (!traces.length) return;
    for (const trace of traces) parts.push(path(trace, { stroke, "stroke-opacity": 0.25 }));
    const shared = traces[0].slice(0, least(traces.map((trace) => trace.length)));
    const average = shared.map(([epoch], at) => [epoch, mean(traces.map((trace) => trace[at][1]))]);
    means.push(path(average, { stroke, "stroke-width": 2.5, class: "mean" }, tip(row.label)));
  });
  return shape("svg", { viewBox: `0 0 ${width} ${bottom + 38}`, role: "img", "aria-label": axis }, [...parts, ...means]);
}

// One small chart for each difference of a family, all on one scale around zero.
function intervals(differences) {
  const x = scale([0, ...differences.flatMap((one) => one.interval ?? [one.mean])], 4, 176);
  return differences.map((one) => {
    const [low, high] = one.interval ?? [one.mean, one.mean];
    return shape("svg", { width: 180, height: 18, class: one.verdict, "aria-hidden": true }, [
      shape("line", { x1: x(0), x2: x(0), y2: 18, stroke: "var(--quiet)" }),
      shape("line", { x1: x(low), x2: x(high), y1: 9, y2: 9, stroke: "currentColor", "stroke-width": 2 }),
      shape("circle", { cx: x(one.mean), cy: 9, r: 3.5, fill: "currentColor" }),
    ]);
  });
}
