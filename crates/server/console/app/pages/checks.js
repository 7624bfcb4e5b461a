// Assertions with their offending rows, and the audits of mirrors.

import { records, sql } from "../api.js";
import { actions, alert, badge, html, panel, quiet, row, stack } from "../dom.js";
import { downloads } from "../download.js";
import { Region } from "../region.js";
import { address, idOf } from "../routes.js";
import { fullName } from "../spelling.js";
import { listing, table } from "../table.js";
import { count, messageOf, moment, number } from "../words.js";

/** @import {Database, Item} from "../database.js" */

const MOST_OFFENDERS = 10;
const MOST_AUDITS = 100;

/** @type {Record<string, string>} */
const EFFECTS = { reject: "rejects the commit", hold: "holds back what follows", warn: "warns" };

/** @param {string} name @param {string} [page] */
const link = (name, page) => html("a", { href: address(idOf(name, page)) }, name);

/**
 * @param {Record<string, string>} assertion
 * @param {Item} item
 * @param {AbortSignal} signal
 */
async function violation({ name, violations, since, on_violation: effect, error }, item, signal) {
  const query = `SELECT * FROM ${fullName(item)}`;
  const offenders = () =>
    sql(`${query} LIMIT ${MOST_OFFENDERS + 1}`, { maxRows: MOST_OFFENDERS, signal }).then(
      (rows) => table(rows, `Rows that violate ${name}`),
      (failure) => alert(messageOf(failure)),
    );
  return panel(
    null,
    row(
      html("h2", {}, link(name)),
      badge({ tone: "bad", text: error ? "cannot be checked" : `violated by ${count(violations, "row")}` }),
      quiet(since && `Since ${moment(since)}. `, `It ${EFFECTS[effect]}.`),
      !error && actions(downloads(name, () => query)),
    ),
    error ? alert(error) : await offenders(),
  );
}

/** @param {Database} database @param {AbortSignal} signal */
async function assertions({ items }, signal) {
  const all = await records("SELECT * FROM system.assertions ORDER BY name");
  if (all.length === 0) {
    return panel(
      "Assertions",
      quiet(
        "There are none. ",
        html("code", {}, "CREATE ASSERTION"),
        " makes a rule that every commit is checked against.",
      ),
    );
  }
  const panels = [];
  for (const assertion of all.filter((it) => it.violations !== "0")) {
    const item = items.get(idOf(assertion.name));
    if (item) panels.push(await violation(assertion, item, signal));
  }
  const met = all
    .filter((it) => it.violations === "0")
    .map((it) => [
      link(it.name),
      it.table_name ? ["a constraint of ", link(it.table_name)] : "an assertion",
      EFFECTS[it.on_violation],
    ]);
  return [
    panels,
    met.length > 0 &&
      panel(
        `${count(met.length, "assertion")} ${met.length === 1 ? "is" : "are"} true`,
        listing("True assertions", ["Name", "Kind", "If violated"], met),
      ),
  ];
}

/**
 * The latest audits, of all sources or of one. Null if there are none.
 * @param {string} [source]
 */
export async function audits(source) {
  const query = (/** @type {string} */ where) =>
    `SELECT * FROM system.audits ${where} ORDER BY finished_at DESC LIMIT ${MOST_AUDITS}`;
  const all = await (source === undefined ? records(query("")) : records(query("WHERE source = $1"), source));
  const rows = all.map((it) => [
    link(it.source, "source"),
    link(it.table_name),
    moment(it.finished_at),
    number(it.rows_compared),
    badge(
      it.rows_repaired === "0"
        ? { tone: "good", text: "equal" }
        : { tone: "warn", text: `${count(it.rows_repaired, "row")} repaired` },
    ),
  ]);
  return all.length > 0
    ? panel("Latest audits", listing("Audits", ["Source", "Table", "Finished", "Rows compared", "Result"], rows))
    : null;
}

const noAudits = () =>
  panel(
    "Audits",
    quiet(
      "There are none. With the option ",
      html("code", {}, "audit_every"),
      ", a mirror compares its tables with their source.",
    ),
  );

/** @returns {import("../routes.js").Page} */
export function checksPage() {
  const rules = new Region();
  const audited = new Region();
  return {
    title: "Checks",
    element: stack(html("h1", {}, "Checks"), rules.element, audited.element),
    update(database) {
      if (database.trouble) return;
      const own = [...database.items.values()].filter((item) => item.kind === "assertion");
      rules.follow(own.map((it) => `${it.id} ${it.version} ${it.error}`).join(), (signal) =>
        assertions(database, signal),
      );
      audited.follow(database.version, async () => (await audits()) ?? noAudits());
    },
    leave: () => rules.stop(),
  };
}
