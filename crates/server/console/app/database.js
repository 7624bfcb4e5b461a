// The database as the console last saw it: every object, what feeds it, and its state.

import { json, records } from "./api.js";
import { idOf } from "./routes.js";
import { stateOf, UNKNOWN } from "./states.js";

/** @import {Column} from "./api.js" */
/** @import {State} from "./states.js" */

/**
 * An object, a source or a sink. Most of it is as /v1/objects gives it.
 * @typedef {object} Item
 * @property {string} id
 * @property {string} name
 * @property {string} kind
 * @property {string[]} path
 * @property {Column[]} columns
 * @property {string[]} row_key
 * @property {number | null} rows
 * @property {number} version
 * @property {number | null} lag_seconds
 * @property {string | null} error
 * @property {string | null} warning
 * @property {string} definition
 * @property {{connector: string, state: string} | null} link
 * @property {Record<string, string>} [stream] Its row of system.streams.
 * @property {Item[]} inputs
 * @property {Item[]} readers
 * @property {State} state
 */

/** @typedef {{user: string | null, role: string, can_sign_out: boolean}} Session */

/**
 * @typedef {object} Database
 * @property {number} version
 * @property {Session} session
 * @property {Map<string, Item>} items By their ids.
 * @property {Record<string, string>[]} quarantine For each table, its `name`, `total` and last `version`.
 * @property {number} seenAt
 * @property {string | null} trouble Why this may be out of date.
 */

const QUARANTINE = `SELECT table_name AS name, count(*) AS total, max(version) AS version
  FROM system.quarantine GROUP BY 1 ORDER BY 2 DESC, 1`;

/** @param {Database | null} last @returns {Promise<Database>} */
export async function look(last) {
  const [listing, session] = await Promise.all([json("/v1/objects"), json("/v1/session")]);
  const items = connect(listing);
  const hasStreams = [...items.values()].some((item) => item.kind === "stream");
  const [streams, quarantine] = await Promise.all([
    hasStreams ? records("SELECT * FROM system.streams") : [],
    last && last.version === listing.version ? last.quarantine : records(QUARANTINE),
  ]);
  for (const stream of streams) {
    const item = items.get(idOf(stream.name));
    if (item) item.stream = stream;
  }
  const judged = new Set();
  const judge = (/** @type {Item} */ item) => {
    if (judged.has(item)) return;
    judged.add(item);
    item.inputs.forEach(judge);
    item.state = stateOf(item);
  };
  items.forEach(judge);
  return { version: listing.version, session, items, quarantine, seenAt: Date.now(), trouble: null };
}

/** @param {{objects: any[], links: any[]}} listing @returns {Map<string, Item>} */
function connect({ objects, links }) {
  /** @type {Map<string, Item>} */
  const items = new Map();
  const add = (/** @type {Omit<Item, "inputs" | "readers" | "state">} */ item) =>
    items.set(item.id, { ...item, inputs: [], readers: [], state: UNKNOWN });
  const join = (/** @type {string} */ from, /** @type {string} */ to) => {
    const input = items.get(from);
    const reader = items.get(to);
    if (!input || !reader) return;
    input.readers.push(reader);
    reader.inputs.push(input);
  };
  objects.forEach((object) => add({ ...object, id: idOf(object.name), link: null }));
  for (const object of objects) {
    for (const source of object.sources) join(idOf(source), idOf(object.name));
  }
  for (const link of links) {
    const id = idOf(link.name, link.kind);
    add({ ...link, id, link, path: [link.name], columns: [], row_key: [], rows: null, version: 0, definition: "" });
    for (const table of link.tables) {
      if (link.kind === "source") join(id, idOf(table));
      else join(idOf(table), id);
    }
  }
  return new Map([...items].sort(([, a], [, b]) => a.name.localeCompare(b.name, "en", { numeric: true })));
}

/**
 * Once the server does not answer, no state can be vouched for.
 * @param {Database} database
 * @param {string} trouble
 */
export function doubt(database, trouble) {
  database.trouble = trouble;
  database.items.forEach((item) => (item.state = UNKNOWN));
}

/**
 * The item, and all that it reaches in one direction.
 * @param {Item} item
 * @param {"inputs" | "readers"} direction
 */
export function reach(item, direction) {
  const found = new Set([item]);
  for (const next of found) next[direction].forEach((it) => found.add(it));
  return found;
}

/** @param {Item} item */
export const kindOf = (item) => (item.link ? `${item.link.connector} ${item.kind}` : item.kind);
