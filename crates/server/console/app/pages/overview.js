// The overview: what needs attention, a list to search, and the graph of all objects or of one in focus.

import { kindOf, reach } from "../database.js";
import { actions, alert, badge, html, patch, quiet, row, select, setText } from "../dom.js";
import { ObjectGraph } from "../graph/graph.js";
import { address } from "../routes.js";
import { needsAttention } from "../states.js";
import { count, number } from "../words.js";
import { gettingStarted } from "./start.js";

/** @import {Database, Item} from "../database.js" */

const MOST_ALERTS = 3;
const MOST_LISTED = 200;
const URGENCY = { bad: 0, warn: 1, good: 2, quiet: 2 };
const KINDS = ["table", "view", "materialized view", "stream", "pipeline", "assertion", "source", "sink"];

/** @param {Item[]} items @param {Database} database */
function headline(items, { trouble }) {
  if (trouble) return "The state is unknown";
  const having = (/** @type {string} */ tone) => items.filter((item) => item.state.tone === tone).length;
  const parts = [];
  if (having("bad") > 0) parts.push(`${number(having("bad"))} failing`);
  if (having("warn") > 0) parts.push(`${number(having("warn"))} behind`);
  return parts.join(", ") || "Everything is fresh";
}

/**
 * Only those that fail of themselves: the rest recover with them.
 * @param {Item[]} items
 */
function failures(items) {
  const fails = (/** @type {Item} */ item) => item.state.tone === "bad";
  const roots = items.filter(
    (item) => fails(item) && (item.link || !item.inputs.some((input) => !input.link && fails(input))),
  );
  const line = (/** @type {Item} */ item) =>
    alert([html("a", { href: address(item.id) }, item.name), `: ${item.state.cause}`]);
  const more = roots.length - MOST_ALERTS;
  return [...roots.slice(0, MOST_ALERTS).map(line), more > 0 && quiet(`${number(more)} more, at the top of the list.`)];
}

/**
 * Those that have every word in their name or in a column's. The best come first.
 * @param {Item[]} items
 * @param {string} text
 */
function matches(items, text) {
  const wanted = text.trim().toLowerCase();
  const words = wanted.split(/\s+/);
  const has = (/** @type {string} */ name) => words.every((word) => name.toLowerCase().includes(word));
  const found = items.flatMap((item) => {
    const isExact = [item.name, item.path.at(-1)].some((name) => name?.toLowerCase() === wanted);
    if (has(item.name)) return { item, column: "", rank: isExact ? 0 : 1 };
    const column = item.columns.find(({ name }) => has(name));
    return column ? { item, column: column.name, rank: 2 } : [];
  });
  return found.sort((a, b) => a.rank - b.rank || URGENCY[a.item.state.tone] - URGENCY[b.item.state.tone]);
}

/** @param {Item | undefined} subject @param {string} focus */
function caption(subject, focus) {
  const all = html("a", { class: "button", href: address("") }, "Show all");
  if (!subject) {
    return focus
      ? [quiet("The object in focus does not exist."), all]
      : quiet("Choose an object in the list to see only what feeds it and what it feeds.");
  }
  const others = (/** @type {"inputs" | "readers"} */ direction) => number(reach(subject, direction).size - 1);
  return [
    html("strong", {}, subject.name),
    quiet(`${others("inputs")} upstream, ${others("readers")} downstream`),
    html("a", { class: "button", href: address(subject.id) }, "Open"),
    all,
  ];
}

/** @returns {import("../routes.js").Page & {search: () => void}} */
export function overviewPage() {
  /** @type {Database} */
  let database;
  let focus = "";
  let isAway = true;
  const graph = new ObjectGraph();
  const title = html("h1");
  const totals = row();
  const alerts = html("div", { class: "stack tight" });
  const list = html("ul", { class: "objects", "aria-label": "Objects", keydown: steer });
  const bar = row();
  const search = html("input", {
    type: "search",
    placeholder: "Search objects and columns  /",
    "aria-label": "Search",
    input: showList,
    keydown: (event) => {
      if (event.key === "Enter") list.querySelector("a")?.click();
      if (event.key === "ArrowDown") list.querySelector("a")?.focus();
      if (event.key === "ArrowDown") event.preventDefault();
    },
  });
  /** @type {[string, string][]} */
  const kinds = KINDS.map((kind) => [kind, `${kind[0].toUpperCase()}${kind.slice(1)}s`]);
  const filter = select([["", "All kinds"], ["attention", "Failing or behind"], ...kinds], {
    "aria-label": "Show",
    change: showList,
  });
  const full = html(
    "div",
    { class: "overview" },
    row(title, totals),
    alerts,
    html(
      "div",
      { class: "workspace" },
      html("section", { class: "panel finder" }, search, filter, list),
      html("section", { class: "panel drawing" }, row(bar, actions(graph.viewport.controls)), graph.element),
    ),
  );
  const empty = gettingStarted();
  const element = html("div");

  /**
   * The list is one stop for Tab, and the arrow keys move within it.
   * @param {KeyboardEvent} event
   */
  function steer(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const entries = [...list.querySelectorAll("a")];
    const at = entries.findIndex((entry) => entry === event.target) + step;
    (at < 0 ? search : entries[at])?.focus();
  }

  function showList() {
    const isWanted = (/** @type {Item} */ item) =>
      filter.value === "attention" ? needsAttention(item) : ["", item.kind].includes(filter.value);
    const found = matches([...database.items.values()].filter(isWanted), search.value);
    const entries = found.slice(0, MOST_LISTED).map(({ item, column }, at) => {
      const link = html(
        "a",
        {
          href: address("", { focus: item.id }),
          "aria-current": item.id === focus && "true",
          tabindex: at === 0 ? 0 : -1,
        },
        html("strong", { title: item.name }, item.name),
        row(
          html("span", { class: "quiet" }, column ? `column ${column}` : kindOf(item)),
          needsAttention(item) && badge(item.state),
        ),
      );
      return html("li", {}, link);
    });
    const more = found.length - entries.length;
    patch(
      list,
      entries,
      more > 0 && html("li", { class: "quiet" }, `${number(more)} more. Search to find them.`),
      found.length === 0 && html("li", { class: "quiet" }, "Nothing matches."),
    );
  }

  return {
    title: "Overview",
    element,
    search: () => search.select(),
    enter({ options }) {
      focus = options.get("focus") ?? "";
      if (isAway) graph.viewport.restore();
      // On a phone the graph is below the list.
      else if (focus) graph.element.scrollIntoView({ block: "nearest" });
      isAway = false;
    },
    leave() {
      graph.viewport.remember();
      isAway = true;
    },
    update(seen) {
      database = seen;
      const items = [...seen.items.values()];
      const content = items.length > 0 ? full : empty.element;
      if (element.firstChild !== content) element.replaceChildren(content);
      if (items.length === 0) return empty.update(seen);

      const setAside = seen.quarantine.reduce((sum, table) => sum + Number(table.total), 0);
      setText(title, headline(items, seen));
      patch(
        totals,
        quiet(count(items.length, "object")),
        setAside > 0 && html("a", { href: address("quarantine") }, `${count(setAside, "record")} in quarantine`),
      );
      patch(alerts, failures(items));
      showList();
      const subject = seen.items.get(focus);
      patch(bar, caption(subject, focus));
      const lineage = subject && new Set([...reach(subject, "inputs"), ...reach(subject, "readers")]);
      graph.show(lineage ? items.filter((item) => lineage.has(item)) : items, subject?.id ?? "");
    },
  };
}
