// The difference between two versions of an object, a page at a time and in the order of its key.

import { named, sql } from "../api.js";
import { fullName, isNested, literal, quoted } from "../spelling.js";
import { changeColumn } from "./versions.js";

/** @import {Column, Row} from "../api.js" */
/** @import {Item} from "../database.js" */

/** @typedef {{from: string, to: string}} Span Each end is a version's number, or a tag. */
/** @typedef {{before: Row | null, after: Row | null}} Change */

export const PAGE_SIZE = 50;

/** @param {string} version */
export const versionInSql = (version) => (/^\d+$/.test(version) ? version : literal(version));

/**
 * A query for the changed rows, each after its kind of change.
 * @param {Item} item
 * @param {Span} span
 */
export function changes(item, span) {
  const from = versionInSql(span.from);
  const to = versionInSql(span.to);
  if (item.kind !== "view") {
    return `SELECT ${changeColumn(item)}, * FROM ${fullName(item)}@incr(from_version => ${from}, to_version => ${to})`;
  }
  // A plain view has no changes of its own, so its two results are compared.
  const at = (/** @type {string} */ version) => `SELECT * FROM ${fullName(item)} FOR VERSION AS OF ${version}`;
  return `SELECT 'DELETE' AS ${changeColumn(item)}, * FROM (${at(from)} EXCEPT ALL ${at(to)}) AS removed
    UNION ALL SELECT 'APPEND', * FROM (${at(to)} EXCEPT ALL ${at(from)}) AS added`;
}

/**
 * Without a key that it shows, an update is a row removed and a row added.
 * @param {Item} item
 * @param {Span} span
 * @param {AbortSignal} signal
 */
export async function totals(item, span, signal) {
  const query = `SELECT ${changeColumn(item)} AS kind, count(*) AS total FROM (${changes(item, span)}) AS changes GROUP BY 1`;
  const counted = named(await sql(query, { signal }));
  const of = (/** @type {string} */ kind) => Number(counted.find((it) => it.kind === kind)?.total ?? 0);
  const updated = of("UPDATE_AFTER");
  const unpaired = item.row_key.length > 0 ? 0 : updated;
  return { added: of("APPEND") + unpaired, changed: updated - unpaired, removed: of("DELETE") + unpaired };
}

/**
 * @param {Item} item
 * @param {Span} span
 * @param {number} offset In rows, of which an update has two.
 * @param {AbortSignal} signal
 * @returns {Promise<{columns: Column[], page: Change[], nextOffset: number}>}
 */
export async function pageOf(item, span, offset, signal) {
  const isKeyed = item.row_key.length > 0;
  const key = isKeyed
    ? item.row_key.flatMap((name) => item.columns.find((it) => it.name === name) ?? [])
    : item.columns;
  const sortable = (/** @type {Column} */ it) => (isNested(it) ? `CAST(${quoted(it.name)} AS TEXT)` : quoted(it.name));
  // Going down, the names of the changes put an old row before its new one.
  const order = [...key.map(sortable), "1 DESC"].join(", ");
  const query = `SELECT * FROM (${changes(item, span)}) AS changes ORDER BY ${order} LIMIT ${2 * PAGE_SIZE} OFFSET ${offset}`;
  const { columns, rows } = await sql(query, { signal });
  /** @type {Change[]} */
  const page = [];
  let at = 0;
  while (at < rows.length && page.length < PAGE_SIZE) {
    const [kind, ...values] = rows[at++];
    if (kind === "UPDATE_BEFORE" && isKeyed) page.push({ before: values, after: rows[at++].slice(1) });
    else if (kind === "DELETE" || kind === "UPDATE_BEFORE") page.push({ before: values, after: null });
    else page.push({ before: null, after: values });
  }
  return { columns: columns.slice(1), page, nextOffset: offset + at };
}
