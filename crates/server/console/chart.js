// What each refresh of a view or run of a pipeline cost.

import { count, html, moment, quiet, svg } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM, TOP] = [860, 170, 58, 22, 8];

/** `refreshes` are rows of system.refreshes, oldest first. */
export function chart(refreshes) {
  const highest = Math.max(1, ...refreshes.map((it) => Number(it.millis)));
  const magnitude = 10 ** Math.floor(Math.log10(highest));
  const ceiling = [1, 2, 4, 6, 10].map((step) => step * magnitude).find((bound) => bound >= highest);
  const y = (millis) => HEIGHT - BOTTOM - (millis / ceiling) * (HEIGHT - BOTTOM - TOP);
  const step = (WIDTH - LEFT) / refreshes.length;
  const width = Math.min(step * 0.75, 22);
  const bar = ({ mode, millis, version, reason, rows_read: read, rows_changed: changed }, at) => {
    const top = Math.min(y(millis), y(0) - 1.5);
    const hint = `Version ${version}, ${mode}: ${reason}\n${millis} ms, ${count(read, "row")} read, ${changed} changed`;
    return svg("rect", { class: mode, x: LEFT + (at + 0.5) * step - width / 2, y: top, width, height: y(0) - top }, svg("title", {}, hint));
  };
  const label = (x, top, anchor, text) => svg("text", { class: "quiet", x, y: top, "text-anchor": anchor }, text);
  const level = (millis) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(millis), y2: y(millis) }),
    label(LEFT - 8, y(millis) + 4, "end", ceiling >= 10000 ? `${millis / 1000} s` : `${millis} ms`),
  ];
  const last = refreshes.at(-1);
  return [
    svg(
      "svg",
      { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Time taken by each refresh" },
      [0, ceiling / 2, ceiling].flatMap(level),
      refreshes.map(bar),
      label(LEFT, HEIGHT - 4, "start", moment(refreshes[0].committed_at)),
      label(WIDTH, HEIGHT - 4, "end", moment(last.committed_at)),
    ),
    html(
      "div",
      { class: "row" },
      [...new Set(refreshes.map((it) => it.mode))].map((mode) => html("span", { class: `state ${mode}` }, mode)),
      quiet(`The last took ${Number(last.millis).toFixed(1)} ms: ${last.reason}`),
    ),
  ];
}
