// The overview: every object, what feeds it, and whether it is fresh.

import { records } from "./api.js";
import { alert, count, duration, html, linkTo, panel, quiet, stack, svg } from "./dom.js";
import { linkState } from "./links.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [226, 74, 56, 16];

/** Each object's state, as a tone and a few words. */
export async function states(objects) {
  const streams = new Map((await records("SELECT * FROM system.streams")).map((it) => [it.name, it]));
  const named = new Map(objects.map((it) => [it.name, it]));
  const found = new Map();
  const own = ({ name, kind, error, lag_seconds: lag }) => {
    const stream = streams.get(name);
    if (error) return { tone: "bad", text: kind === "pipeline" ? "stopped" : "failing", cause: error };
    if (lag !== null) return { tone: "warn", text: `${duration(lag)} behind` };
    if (stream?.stale === "true") return { tone: "bad", text: "stale", cause: "it was not read within its max_lag" };
    if (stream?.pending_changes > 0) return { tone: "quiet", text: `${count(stream.pending_changes, "change")}, ${duration(stream.lag_seconds)}` };
    return null;
  };
  const state = (object) => {
    if (!found.has(object.name)) {
      const waits = object.sources.some((source) => ["bad", "warn"].includes(state(named.get(source)).tone));
      const inherited = waits ? { tone: "warn", text: "input is behind" } : { tone: "good", text: "fresh" };
      found.set(object.name, (object.link ? linkState : own)(object) ?? (object.link || object.sources.length > 0 ? inherited : { tone: "quiet", text: "" }));
    }
    return found.get(object.name);
  };
  objects.forEach(state);
  return found;
}

export const badge = ({ tone, text }) => text && html("span", { class: `state ${tone}` }, text);

/** Each object goes one column right of its furthest source, and in the first free row from its topmost source on. */
function layOut(objects) {
  const named = new Map(objects.map((it) => [it.name, it]));
  const [places, taken] = [new Map(), new Set()];
  let rows = 0;
  const place = (object) => {
    if (places.has(object.name) || !object.sources.every((source) => places.has(source))) return;
    const sources = object.sources.map((source) => places.get(source));
    const column = Math.max(-1, ...sources.map((it) => it.column)) + 1;
    let row = sources.length > 0 ? Math.min(...sources.map((it) => it.row)) : rows;
    while (taken.has(`${column} ${row}`)) row += 1;
    taken.add(`${column} ${row}`);
    rows = Math.max(rows, row + 1);
    places.set(object.name, { column, row, x: column * (WIDTH + GAP_X), y: row * (HEIGHT + GAP_Y) });
    objects.filter((reader) => reader.sources.includes(object.name)).forEach(place);
  };
  const isRead = (object) => objects.some((reader) => reader.sources.includes(object.name));
  [...named.values()].sort((a, b) => isRead(b) - isRead(a)).forEach(place);
  return places;
}

function graph(objects, found) {
  const places = layOut(objects);
  const edge = (from, to) => {
    const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
    return svg("path", { d: `M${x1} ${y1}C${x1 + GAP_X / 2} ${y1} ${x2 - GAP_X / 2} ${y2} ${x2} ${y2}m-6 -4l6 4l-6 4` });
  };
  const node = ({ name, kind, rows, link, connector }) => {
    const [{ x, y }, state] = [places.get(name), found.get(name)];
    const style = { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px`, "--tone": `var(--${state.tone})` };
    return html(
      "a",
      { class: "node", href: linkTo(name), title: name, style },
      html("span", { class: "kind" }, link ? `${connector} ${kind}` : kind),
      html("strong", {}, link ?? name),
      html("span", { class: "row" }, badge(state) || null, rows !== null && html("span", { class: "quiet" }, count(rows, "row"))),
    );
  };
  const edges = objects.flatMap((it) => it.sources.map((source) => edge(places.get(source), places.get(it.name))));
  const extent = (axis, size) => `${Math.max(...[...places.values()].map((it) => it[axis])) + size}px`;
  const style = { width: extent("x", WIDTH), height: extent("y", HEIGHT) };
  return html("div", { style: { "overflow-x": "auto" } }, html("div", { class: "graph", style }, svg("svg", {}, edges), objects.map(node)));
}

export async function overview(objects) {
  if (objects.length === 0) {
    return panel("The database is empty", quiet("Make a table in the ", html("a", { href: "#/sql" }, "SQL editor"), ", or with evenkeel load."));
  }
  const [found, [{ count: setAside }]] = await Promise.all([states(objects), records("SELECT count(*) AS count FROM system.quarantine")]);
  const having = (tone) => [...found].filter(([, state]) => state.tone === tone);
  const [failing, behind] = [having("bad"), having("warn")];
  const headline = [failing.length && `${failing.length} failing`, behind.length && `${behind.length} behind`].filter(Boolean);
  return stack(
    html(
      "div",
      { class: "row" },
      html("h1", {}, headline.join(", ") || "Everything is fresh"),
      html("span", { class: "quiet" }, count(objects.length, "object")),
      setAside > 0 && html("a", { href: "#/quarantine" }, `${count(setAside, "record")} in quarantine`),
    ),
    failing.map(([name, { cause }]) => alert(`${name}: ${cause}`)),
    graph(objects, found),
  );
}
