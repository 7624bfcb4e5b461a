// Why one row changed: for a view, the changes to tables that reached it, and for a table, the commits that wrote it.

import { named, records, sql } from "../api.js";
import { actions, button, html, notices, quiet, row } from "../dom.js";
import { Region } from "../region.js";
import { address, idOf } from "../routes.js";
import { fullName, isNested, quoted, typedName, valueIn } from "../spelling.js";
import { openInEditor } from "../sql/page.js";
import { listing, value } from "../table.js";
import { moment } from "../words.js";
import { versionInSql } from "./difference.js";
import { changeColumn } from "./versions.js";

/** @import {Column} from "../api.js" */
/** @import {Item} from "../database.js" */
/** @import {Change, Span} from "./difference.js" */

const MOST_CAUSES = 200;

/**
 * Picks the changed row by these of its columns, as far as their values can be written down.
 * @param {string[]} names
 * @param {Column[]} columns
 * @param {Change} change
 */
function condition(names, columns, { before, after }) {
  const values = after ?? before ?? [];
  const tests = columns.flatMap((column, at) => {
    if (isNested(column) || !names.includes(column.name)) return [];
    const text = values[at];
    return `${quoted(column.name)} ${text === null ? "IS NULL" : `= ${valueIn(column, text)}`}`;
  });
  return tests.join(" AND ") || "true";
}

/** @param {string} where */
const scope = (where) => where !== "true" && quiet("Where ", html("code", {}, where));

/**
 * The fields of a JSON object. Numbers stay as they were written, since parsing would round a long one.
 * @param {string} text
 * @returns {Map<string, string | null>}
 */
function fields(text) {
  // TypeScript does not know yet that a reviver gets the source text.
  const { parse, rawJSON } = /** @type {any} */ (JSON);
  /** @type {(key: string, it: unknown, context: {source: string}) => unknown} */
  const exact = (_, it, { source }) => (typeof it === "number" ? rawJSON(source) : it);
  const shown = (/** @type {unknown} */ it) => (it === null || typeof it === "string" ? it : JSON.stringify(it));
  return new Map(Object.entries(parse(text || "{}", exact)).map(([name, it]) => [name, shown(it)]));
}

/**
 * A row of a table, with what changed in it marked.
 * @param {string} oldRow
 * @param {string} newRow
 */
function rowChange(oldRow, newRow) {
  const before = fields(oldRow);
  const after = fields(newRow);
  const field = (/** @type {string} */ name) => {
    const was = before.get(name);
    const is = after.get(name);
    const differs = was !== undefined && is !== undefined && was !== is;
    const shown = differs ? [html("del", {}, value(was)), " → ", html("ins", {}, value(is))] : value(is ?? was ?? null);
    return html("span", {}, html("span", { class: "quiet" }, `${name} `), shown);
  };
  return html("div", { class: "fields" }, [...new Set([...before.keys(), ...after.keys()])].map(field));
}

/** @param {Item} item */
const identifying = (item) => (item.row_key.length > 0 ? item.row_key : item.columns.map(({ name }) => name));

/**
 * The columns that a view groups by, if its causes show that it aggregates.
 * @param {Record<string, string>[]} lines
 */
function groupColumns(lines) {
  const grouped = lines.find((line) => line.view_row !== "");
  if (grouped) return [...fields(grouped.view_row).keys()];
  return lines.some((line) => line.column_name !== "" && line.attribution === "exact") ? [] : null;
}

/**
 * @param {Item} item
 * @param {Span} span
 * @param {(names: string[]) => string} pick
 * @param {AbortSignal} signal
 */
async function causes(item, span, pick, signal) {
  let where = pick(identifying(item));
  const statement = (/** @type {string} */ name) =>
    `EXPLAIN CHANGE ${name} FROM VERSION ${versionInSql(span.from)} TO VERSION ${versionInSql(span.to)}\nWHERE ${where}`;
  const run = () => sql(statement(fullName(item)), { maxRows: MOST_CAUSES, signal });
  let answer = await run();
  // A row that is picked by its total seems to have come or gone with all of it. Picked by its group, it has moved.
  const group = item.row_key.length === 0 && groupColumns(named(answer));
  if (group && pick(group) !== where) {
    where = pick(group);
    answer = await run();
  }
  const rows = named(answer).map((it) => [
    it.version,
    it.table_name && html("a", { href: address(idOf(it.table_name)) }, it.table_name),
    [it.change.toLowerCase(), it.source_time && html("small", { class: "quiet" }, moment(it.source_time))],
    rowChange(it.old_row, it.new_row),
    it.attribution === "exact" && it.contribution
      ? html(
          "code",
          { class: "effect" },
          `${it.column_name || "rows"} ${it.contribution.startsWith("-") ? "" : "+"}${it.contribution}`,
        )
      : html("span", { class: "quiet" }, it.column_name ? `may have moved ${it.column_name}` : "a possible cause"),
  ]);
  return [
    scope(where),
    notices(answer.notices),
    rows.length > 0
      ? listing("Causes", ["Version", "Table", "Change", "Row", "Effect"], rows)
      : quiet("No change reached this row."),
    row(
      answer.truncated && quiet(`These are the first ${MOST_CAUSES}. The editor can download them all.`),
      actions(openInEditor("Open in the editor", statement(typedName(item)))),
    ),
  ];
}

/**
 * @param {Item} item
 * @param {Span} span
 * @param {(names: string[]) => string} pick
 * @param {AbortSignal} signal
 */
async function writes(item, span, pick, signal) {
  const where = pick(identifying(item));
  const range = `from_version => ${versionInSql(span.from)}, to_version => ${versionInSql(span.to)}`;
  const query = `SELECT _version, ${changeColumn(item)}, * FROM ${fullName(item)}@incr(type => 'detail', ${range})
    WHERE ${where} ORDER BY 1, _ordinal LIMIT ${MOST_CAUSES + 1}`;
  const { columns, rows, truncated } = await sql(query, { maxRows: MOST_CAUSES, signal });
  if (rows.length === 0) return quiet("No commit wrote this row. A change of the table's columns may have altered it.");
  const versions = [...new Set(rows.map(([version]) => Number(version)))];
  const commits = await records(
    `SELECT * FROM system.commits WHERE version BETWEEN ${versions[0]} AND ${versions.at(-1)} AND version IN (${versions})`,
  );
  const asJson = (/** @type {import("../api.js").Row} */ row) =>
    JSON.stringify(Object.fromEntries(columns.map(({ name }, at) => [name, row[at]]).slice(2)));
  const lines = rows.flatMap((row, at) => {
    const [version, kind] = row;
    if (kind === "UPDATE_BEFORE") return [];
    const commit = commits.find((it) => it.version === version);
    const before = rows[at - 1]?.[1] === "UPDATE_BEFORE" ? asJson(rows[at - 1]) : "";
    const made = commit && [
      moment(commit.committed_at),
      commit.user_name && html("small", { class: "quiet" }, `by ${commit.user_name}`),
    ];
    const verb = kind === "APPEND" ? "insert" : kind === "DELETE" ? "delete" : "update";
    return [[version, made, verb, rowChange(before, asJson(row)), html("code", {}, commit?.statement)]];
  });
  return [
    scope(where),
    listing("Commits", ["Version", "Time", "Change", "Row", "Statement"], lines),
    truncated && quiet("These are only the first commits."),
  ];
}

/**
 * Opens a dialog.
 * @param {Item} item
 * @param {Span} span
 * @param {Column[]} columns
 * @param {Change} change
 */
export function explain(item, span, columns, change) {
  const pick = (/** @type {string[]} */ names) => condition(names, columns, change);
  const region = new Region();
  const close = () => {
    region.stop();
    dialog.remove();
    removeEventListener("hashchange", close);
  };
  /** @type {HTMLDialogElement} */
  const dialog = html(
    "dialog",
    { class: "wide", "aria-label": "Why this row changed", close },
    row(html("h2", {}, "Why this row changed"), actions(button("Close", () => dialog.close()))),
    quiet(`${item.name}, from version ${span.from} to ${span.to}`),
    region.element,
  );
  addEventListener("hashchange", close);
  document.body.append(dialog);
  dialog.showModal();
  region.show((signal) => (item.kind === "table" ? writes : causes)(item, span, pick, signal));
}
