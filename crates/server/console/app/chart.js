// Bars or a line. The drawing stretches to its box, and the labels are ordinary text, so they stay legible on a phone.

import { html, svg } from "./dom.js";

/**
 * @typedef {object} Point
 * @property {string} label
 * @property {number} value NaN leaves a gap.
 * @property {string} hint
 * @property {number} [at] Its place along a line. Without one, points are evenly spaced.
 * @property {string} [style]
 */

const SIZE = 1000;
const WIDEST_BAR = 60;
const MOST_LABELLED_BARS = 16;

/**
 * Round levels that span the values and zero, from the top down.
 * @param {number[]} values
 */
function levels(values) {
  const lowest = Math.min(0, ...values);
  const highest = Math.max(0, ...values) || (lowest === 0 ? 1 : 0);
  const rough = highest / 4 - lowest / 4;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * ([1, 2, 5].find((times) => times * magnitude >= rough) ?? 10);
  const top = Math.ceil(highest / step);
  return Array.from({ length: top - Math.floor(lowest / step) + 1 }, (_, at) => (top - at) * step);
}

/** @param {Point[]} points @param {(value: number) => number} y */
function bars(points, y) {
  const step = SIZE / points.length;
  const width = Math.min(step * 0.75, WIDEST_BAR);
  return points.map(({ value, hint, style }, at) => {
    if (!Number.isFinite(value)) return null;
    const height = Math.max(Math.abs(y(value) - y(0)), 6);
    const box = { x: (at + 0.5) * step - width / 2, y: value < 0 ? y(0) : y(0) - height, width, height };
    return svg("rect", { class: style, ...box }, svg("title", {}, hint));
  });
}

/** @param {Point[]} points In order. @param {(value: number) => number} y */
function line(points, y) {
  const places = points.map((point, at) => point.at ?? at);
  const span = places[places.length - 1] - places[0];
  let path = "";
  const dots = points.map(({ value, hint }, at) => {
    if (!Number.isFinite(value)) return null;
    const place = `${span ? ((places[at] - places[0]) / span) * SIZE : SIZE / 2} ${y(value)}`;
    path += `${Number.isFinite(points[at - 1]?.value) ? "L" : "M"}${place}`;
    return svg("path", { class: "dot", d: `M${place}h0` }, svg("title", {}, hint));
  });
  return [svg("path", { class: "line", d: path }), ...dots];
}

/**
 * @param {Point[]} points At least one.
 * @param {{label: string, shape?: string, unit?: string, labelsEnds?: boolean}} options
 */
export function chart(points, { label, shape = "bars", unit = "", labelsEnds = false }) {
  const marks = levels(points.map((point) => point.value).filter(Number.isFinite));
  const y = (/** @type {number} */ value) => ((marks[0] - value) / (marks[0] - marks[marks.length - 1])) * SIZE;
  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const labelsAll = !labelsEnds && shape === "bars" && points.length <= MOST_LABELLED_BARS;
  const labelled = labelsAll ? points : [...new Set([points[0], points[points.length - 1]])];
  return html(
    "div",
    { class: "chart" },
    html(
      "div",
      { class: "levels" },
      marks.map((mark) => html("span", {}, short.format(mark) + unit)),
    ),
    svg(
      "svg",
      { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      marks.map((mark) => svg("line", { x1: 0, x2: SIZE, y1: y(mark), y2: y(mark) })),
      shape === "bars" ? bars(points, y) : line(points, y),
    ),
    html(
      "div",
      { class: labelsAll ? "labels each" : "labels" },
      labelled.map((it) => html("span", { title: it.label }, it.label)),
    ),
  );
}
