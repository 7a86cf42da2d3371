// The charts, as SVG. Text enters the page only as text nodes.
"use strict";

const known = (value) => value !== null && value !== undefined;
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;
const number = (value) => String(Number(value.toPrecision(Math.abs(value) < 1e5 ? 5 : 9)));

function fill(node, attributes, children = []) {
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

// Maps values onto pixels, from a round tick below them all to one above.
function scale(values, from, to, count = 6, finest = 0) {
  const range = most(values) - least(values), size = Math.abs(values[0]);
  const span = range > size * 1e-6 ? range : size / 10 || 1; // a smaller range is only rounding
  const power = 10 ** Math.floor(Math.log10(span / count));
  const step = Math.max(finest, power * [1, 2, 5, 10, 20].find((factor) => span / (power * factor) <= count));
  const first = Math.floor(least(values) / step), steps = Math.ceil(most(values) / step) - first || 1;
  const place = (value) => from + ((value / step - first) / steps) * (to - from);
  place.ticks = Array.from({ length: steps + 1 }, (_, n) => Number(((first + n) * step).toPrecision(12)));
  return place;
}
const textWidth = (texts) => 6.4 * most(texts.map((words) => String(words).length));

// A chart with a line of text that names the point which is hovered, tapped or reached by the arrow
// keys. Each of `traces` is a list of {x, y, words}; left and right move along one, up and down between them.
function inspectable(parts, traces, axis, width, height) {
  const trace = shape("polyline", { class: "traced" }), ring = shape("circle", { r: 0, class: "ring" });
  const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": axis, tabindex: 0 };
  const chart = shape("svg", frame, [...parts, trace, ring]);
  const readout = element("p", { class: "readout", role: "status" }, ["To read a point: hover, tap, or use the arrow keys."]);
  const within = (n, list) => Math.max(0, Math.min(n, list.length - 1));
  let at;
  const show = (which, place) => {
    const points = traces[within(which, traces)], point = points[within(place, points)];
    at = [within(which, traces), within(place, points)];
    fill(ring, { cx: point.x, cy: point.y, r: 4.5 });
    fill(trace, { points: point.joined ? corners(points) : "" });
    readout.textContent = point.words;
  };
  chart.onpointermove = chart.onpointerdown = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    let nearest = [Infinity];
    traces.forEach((points, which) => points.forEach((point, place) => {
      const distance = Math.hypot(point.x - x, point.y - y);
      if (distance < nearest[0]) nearest = [distance, which, place];
    }));
    show(nearest[1], nearest[2]);
  };
  chart.onkeydown = (event) => {
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], Home: [0, -Infinity], End: [0, Infinity] }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    show(...(at ? [at[0] + move[0], at[1] + move[1]] : [0, 0]));
  };
  return traces.length ? [chart, readout] : [chart];
}
const corners = (points) => points.map(({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");

// Linear between neighbours, as in NumPy and so in the saved figures.
function quantile(sorted, share) {
  const at = (sorted.length - 1) * share, below = Math.floor(at);
  return sorted[below] + (at - below) * (sorted[Math.ceil(at)] - sorted[below]);
}

function box(values, x, y, colour) {
  const sorted = [...values].sort((a, b) => a - b);
  const [lower, median, upper] = [0.25, 0.5, 0.75].map((share) => quantile(sorted, share));
  const reach = 1.5 * (upper - lower);
  const near = sorted.filter((value) => value >= lower - reach && value <= upper + reach);
  const frame = { x: x(lower), y: y - 7, width: x(upper) - x(lower), height: 14, rx: 2, fill: colour };
  return [
    line(x(near[0]), y, x(near.at(-1)), y, "ink"),
    shape("rect", frame, tip(`median ${number(median)}, quartiles ${number(lower)} to ${number(upper)}`)),
    line(x(median), y - 7, x(median), y + 7, "ink"),
  ];
}

function paperMark([value, deviation = 0], x, y) {
  const diamond = { d: `M${x(value) - 4} ${y}l4 -4l4 4l-4 4z`, class: "paper" };
  return [line(x(value - deviation), y, x(value + deviation), y, "paper"), shape("path", diamond, tip(`paper: ${value}`))];
}

function boxplots({ rows, baseline }, metric, axis, width) {
  const scored = rows.map((row) => row.runs.filter((run) => known(run.metrics[metric])));
  const printed = rows.map((row) => row.paper[metric]).filter(known), trivial = baseline[metric];
  const values = scored.flat().map((run) => run.metrics[metric]);
  if (!values.length) return [quiet("No run has this score.")];
  for (const [value, deviation = 0] of printed) values.push(value - deviation, value + deviation);
  if (known(trivial)) values.push(trivial);
  const room = Math.floor(width / 13);
  const labels = rows.map(({ label }, n) => (label.length > room ? `${label.slice(0, room - 6)}… (${n + 1})` : label));
  const left = 22 + textWidth(labels), pitch = rows.length > 10 ? 21 : 36, bottom = pitch * rows.length;
  const tickWidth = textWidth(scale(values, 0, 1).ticks), right = width - 4 - tickWidth / 2;
  const x = scale(values, left, right, Math.max(2, Math.min(7, Math.floor((right - left) / (tickWidth + 24)) - 1)));
  const parts = x.ticks.flatMap((tick) => [line(x(tick), 0, x(tick), bottom, "grid"), text(x(tick), bottom + 11, tick, "middle")]);
  const traces = rows.map((row, n) => {
    const y = pitch * (n + 0.5), scores = scored[n].map((run) => run.metrics[metric]);
    parts.push(fill(text(left - 14, y, labels[n], "end", "label"), {}, tip(row.label)));
    parts.push(...(scores.length ? box(scores, x, y, row.colour) : [text(left + 4, y, row.runs.length ? "undefined" : "not run", "start")]));
    if (row.paper[metric]) parts.push(...paperMark(row.paper[metric], x, y + 12));
    const dots = scored[n].map((run, k) => (
      { x: x(scores[k]), y: y - 5 + (10 * (k + 0.5)) / scores.length, words: `${row.label}, seed ${run.seed}: ${number(scores[k])}` }));
    for (const dot of dots) parts.push(shape("circle", { cx: dot.x, cy: dot.y, r: 2, class: "seed" }));
    return dots;
  });
  parts.push(text((left + right) / 2, bottom + 29, axis, "middle"));
  if (printed.length) parts.push(text(0, bottom + 45, "◆ the paper", "start", "paper"));
  if (known(trivial)) parts.push(line(x(trivial), 0, x(trivial), bottom, "baseline"), text(width, bottom + 45, `┆ trivial baseline: ${number(trivial)}`, "end"));
  return inspectable(parts, traces.filter((dots) => dots.length), axis, width, bottom + (printed.length || known(trivial) ? 54 : 38));
}

function learningCurves(rows, curve, axis, width) {
  if (!rows.length) return [quiet("Choose a row below.")];
  const lines = rows.flatMap((row) => {
    const seeds = row.runs
      .map((run) => ({ row, name: `seed ${run.seed}`, values: run.epochs.map((epoch, n) => [epoch, run.curves[curve]?.[n]]).filter(([, value]) => known(value)) }))
      .filter(({ values }) => values.length);
    if (seeds.length < 2) return seeds;
    const shared = seeds[0].values.slice(0, least(seeds.map(({ values }) => values.length)));
    const values = shared.map(([epoch], n) => [epoch, mean(seeds.map((seed) => seed.values[n][1]))]);
    return [...seeds, { row, name: `mean of ${seeds.length} seeds`, values, thick: true }];
  });
  const all = lines.flatMap(({ values }) => values), bottom = 240;
  if (!all.length) return [quiet("These runs did not keep this curve.")];
  const y = scale(all.map(([, value]) => value), bottom, 8), left = 12 + textWidth(y.ticks);
  const x = scale(all.map(([epoch]) => epoch), left, width - 14, 7, 1);
  const parts = y.ticks.flatMap((tick) => [line(left, y(tick), width - 14, y(tick), "grid"), text(left - 6, y(tick), tick, "end")]);
  parts.push(...x.ticks.map((tick) => text(x(tick), bottom + 12, tick, "middle")), text((left + width) / 2, bottom + 29, "Epoch", "middle"));
  const traces = lines.map(({ row, name, values }) => values.map(([epoch, value]) => (
    { x: x(epoch), y: y(value), joined: true, words: `${row.label}, ${name}, epoch ${epoch}: ${number(value)}` })));
  const drawn = lines.map(({ row, thick }, n) => {
    const points = corners(traces[n].length > 1 ? traces[n] : [traces[n][0], traces[n][0]]); // one epoch shows as a dot
    return shape("polyline", { points, stroke: row.colour, class: thick || traces[n].length < 2 ? "mean" : "thin" });
  });
  const onTop = (kind) => drawn.filter((path) => path.matches(kind));
  return inspectable([...parts, ...onTop(".thin"), ...onTop(".mean")], traces, axis, width, bottom + 38);
}

// One small chart for each difference of a family, all on one scale around zero.
function intervals(differences) {
  const x = scale([0, ...differences.flatMap((one) => one.interval ?? [one.mean])], 4, 156, 20);
  return differences.map((one) => {
    const [low, high] = one.interval ?? [one.mean, one.mean];
    return shape("svg", { width: 160, height: 18, class: one.verdict, "aria-hidden": true }, [
      shape("line", { x1: x(0), x2: x(0), y2: 18, stroke: "var(--quiet)" }),
      shape("line", { x1: x(low), x2: x(high), y1: 9, y2: 9, stroke: "currentColor", "stroke-width": 2 }),
      shape("circle", { cx: x(one.mean), cy: 9, r: 3.5, fill: "currentColor" }),
    ]);
  });
}
