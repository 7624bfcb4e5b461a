// The versions at which an object has changed.

import { named, sql } from "../api.js";
import { reach } from "../database.js";

/** @import {Item} from "../database.js" */

const MOST_COMMITS = 500;

/** @param {Item} item */
export const hasVersions = (item) => ["table", "materialized view", "view"].includes(item.kind);

/**
 * What keeps the rows that an object shows: itself, or what is under a plain view or a stream.
 * @param {Item} item
 */
function holders(item) {
  const found = new Set([item]);
  for (const next of found) {
    if (next.rows === null) next.inputs.forEach((input) => found.add(input));
  }
  return [...found];
}

/**
 * It changes whenever a read of the object could give something else.
 * @param {Item} item
 * @param {number} version The database's.
 */
export function stamp(item, version) {
  // A stream moves without a version of its own, and a restricted user may not see what is under a view.
  const isOpaque = item.kind === "stream" || holders(item).some((it) => it.rows === null && it.inputs.length === 0);
  return isOpaque ? version : [...reach(item, "inputs")].map((it) => `${it.version} ${it.error}`).join();
}

/**
 * The latest commits that have changed it, the newest first, and the oldest version that can still be read.
 * @param {Item} item
 * @param {AbortSignal} signal
 */
export async function commitsOf(item, signal) {
  const names = holders(item).map((it) => it.name);
  const places = names.map((_, at) => `$${at + 1}`);
  const floor = `SELECT coalesce(max(oldest_version), 0) FROM system.tables WHERE name IN (${places.join(", ")})`;
  const oldest = Number((await sql(floor, { params: names, signal })).rows[0][0]);
  const touches = places.map((place) => `strpos(', ' || objects || ', ', ', ' || ${place} || ', ') > 0`);
  const newest = Math.max(...holders(item).map((it) => it.version));
  const query = `SELECT version, committed_at, statement, user_name FROM system.commits
    WHERE version BETWEEN ${oldest} AND ${newest} AND (${touches.join(" OR ")}) ORDER BY version DESC LIMIT ${MOST_COMMITS}`;
  return { oldest, commits: named(await sql(query, { params: names, signal })) };
}

/**
 * The hidden column has a second name, for a table that has a `_change` of its own.
 * @param {Item} item
 */
export const changeColumn = (item) =>
  item.columns.some(({ name }) => name === "_change") ? '"__DORIS_STREAM_CHANGE_TYPE_COL__"' : "_change";
