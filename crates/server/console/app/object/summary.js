// An object's first tab: its rows, the cost of its refreshes, its definition and its neighbours.

import { records } from "../api.js";
import { chart } from "../chart.js";
import { badge, html, panel, patch, quiet, row, stack } from "../dom.js";
import { audits } from "../pages/checks.js";
import { Region } from "../region.js";
import { address } from "../routes.js";
import { quoted } from "../spelling.js";
import { highlighted } from "../sql/language.js";
import { bytes, count, duration, moment } from "../words.js";
import { rowsPanel } from "./rows.js";

/** @import {Item} from "../database.js" */

const MOST_REFRESHES = 200;

/** @param {Item} item */
async function refreshes({ name }) {
  const latest = await records(
    `SELECT * FROM system.refreshes WHERE name = $1 ORDER BY version DESC LIMIT ${MOST_REFRESHES}`,
    name,
  );
  if (latest.length === 0) return null;
  const points = latest.toReversed().map((it) => ({
    label: moment(it.committed_at),
    value: Number(it.millis),
    style: it.mode,
    hint: `Version ${it.version}, ${it.mode}: ${it.reason}\n${it.millis} ms, ${count(it.rows_read, "row")} read, ${it.rows_changed} changed`,
  }));
  return panel(
    "Refresh cost",
    chart(points, { label: "Time taken by each refresh", unit: " ms", labelsEnds: true }),
    row(
      [...new Set(latest.map((it) => it.mode))].map((mode) => html("span", { class: `state ${mode}` }, mode)),
      quiet(`The last took ${Number(latest[0].millis).toFixed(1)} ms: ${latest[0].reason}`),
    ),
  );
}

/** @param {Item} item A source or a sink. */
async function linkStatus({ kind, name }) {
  const [own] = await records(`SELECT * FROM system.${kind}s WHERE name = $1`, name);
  if (!own) return null;
  const facts = {
    Connector: own.connector,
    State: own.state,
    Position: own.position,
    Lag: own.lag_seconds && duration(own.lag_seconds),
    "Complete through": own.complete_through && moment(own.complete_through),
    "Retained WAL": own.retained_wal_bytes && bytes(own.retained_wal_bytes),
    Warning: own.warning,
    "Last error": own.last_error && `${moment(own.last_error_at)}: ${own.last_error}`,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return [
    panel(
      "Status",
      html(
        "dl",
        {},
        known.map(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]),
      ),
    ),
    kind === "source" && (await audits(name)),
  ];
}

/** @param {Item} item */
async function linkDefinition({ kind, name }) {
  const [{ definition }] = await records(`SHOW CREATE ${kind} ${quoted(name)}`);
  return highlighted(definition);
}

/** @param {string} title @param {Item[]} items */
function neighbours(title, items) {
  const entry = (/** @type {Item} */ item) =>
    html("li", {}, html("a", { href: address(item.id) }, item.name), badge(item.state));
  return items.length > 0 && panel(title, html("ul", { class: "neighbours scroll" }, items.map(entry)));
}

/**
 * @param {Item} first
 * @param {(failure: string | null) => void} onRead
 * @returns {import("./page.js").Tab}
 */
export function summaryTab(first, onRead) {
  const rows = first.link || first.kind === "pipeline" ? null : rowsPanel(first, onRead);
  const isRefreshed = ["materialized view", "pipeline", "assertion"].includes(first.kind);
  const status = new Region();
  const definition = new Region();
  const related = stack();
  const left = stack(rows?.element, (first.link !== null || isRefreshed) && status.element);
  return {
    element: html("div", { class: "split" }, left, stack(panel("Definition", definition.element), related)),
    update(item, database) {
      rows?.update(item, database);
      if (item.link) {
        status.follow(database.seenAt, () => linkStatus(item));
        definition.follow(database.version, () => linkDefinition(item));
      } else {
        if (isRefreshed)
          status.follow(item.kind === "pipeline" ? database.version : `${item.version} ${item.error}`, () =>
            refreshes(item),
          );
        definition.follow(item.definition, async () => highlighted(item.definition));
      }
      patch(related, neighbours("Fed by", item.inputs), neighbours("Feeds", item.readers));
    },
    leave() {
      rows?.leave();
      status.stop();
    },
  };
}
