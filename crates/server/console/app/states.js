// An object's state, as a tone and a few words.

import { count, duration, number } from "./words.js";

/** @import {Item} from "./database.js" */

/**
 * @typedef {object} State
 * @property {import("./dom.js").Tone} tone
 * @property {string} text
 * @property {string} [cause]
 */

/** A source looks for the end of its log every second or so, and its lag swings by that much. */
const FRESH_SECONDS = 5;

/** @type {State} */
export const UNKNOWN = { tone: "quiet", text: "unknown" };

/** @type {Record<string, string>} */
const FAILURES = { pipeline: "stopped", view: "cannot be read", assertion: "cannot be checked" };

/** @param {Item} item */
export const needsAttention = ({ state }) => state.tone === "bad" || state.tone === "warn";

/**
 * Its inputs must have their states.
 * @param {Item} item
 * @returns {State}
 */
export function stateOf(item) {
  const trouble = item.link ? linkTrouble(item, item.link.state) : objectTrouble(item);
  if (trouble) return trouble;
  if (item.inputs.some(needsAttention)) return { tone: "warn", text: "input is behind" };
  if (item.stream && Number(item.stream.pending_changes) > 0) {
    return {
      tone: "quiet",
      text: `${number(item.stream.pending_changes)} waiting, ${duration(item.stream.lag_seconds)}`,
    };
  }
  // Whether a plain view's query works on the present rows is known only by running it.
  if (item.kind === "view") return { tone: "quiet", text: "computed when read" };
  if (item.kind === "assertion") return { tone: "good", text: "true" };
  const isFed = item.kind !== "table" || item.inputs.length > 0;
  return isFed ? { tone: "good", text: "fresh" } : { tone: "quiet", text: "" };
}

/** @param {Item} item @returns {State | null} */
function objectTrouble({ kind, error, warning, rows, lag_seconds: lag, stream }) {
  if (error) return { tone: "bad", text: FAILURES[kind] ?? "failing", cause: error };
  if (kind === "assertion" && rows)
    return { tone: "bad", text: "violated", cause: `it is violated by ${count(rows, "row")}` };
  if (warning) return { tone: "warn", text: "held back", cause: warning };
  if (lag !== null) return { tone: "warn", text: `${duration(lag)} behind` };
  if (stream?.stale === "true") return { tone: "bad", text: "stale", cause: "it was not read within its max_lag" };
  return null;
}

/**
 * @param {Item} item
 * @param {string} state
 * @returns {State | null}
 */
function linkTrouble({ error, warning, lag_seconds: lag }, state) {
  const cause = warning ?? undefined;
  if (error) return { tone: "bad", text: state, cause: error };
  if (state !== "running") return { tone: "warn", text: state, cause };
  if (lag === null) return { tone: "warn", text: "catching up", cause };
  return lag > FRESH_SECONDS ? { tone: "warn", text: `${duration(lag)} behind`, cause } : null;
}
