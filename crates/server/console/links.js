// Sources and sinks: their place in the graph, their state and their page.

import { quoted, records } from "./api.js";
import { count, duration, html, moment, panel } from "./dom.js";

/** A source looks for the end of its log every second or so, and its lag swings by that much. */
const FRESH_SECONDS = 5;

/** They have names of their own, so in the graph each goes by its kind too. */
export function withLinks({ objects, links }) {
  const id = (link) => `${link.kind} ${link.name}`;
  const feeding = (object) => links.filter((link) => link.kind === "source" && link.tables.includes(object.name)).map(id);
  const node = (link) => ({ ...link, name: id(link), link: link.name, rows: null, sources: link.kind === "sink" ? link.tables : [] });
  return [...objects.map((object) => ({ ...object, sources: [...object.sources, ...feeding(object)] })), ...links.map(node)];
}

export function linkState({ state, error, lag_seconds: lag }) {
  if (error) return { tone: "bad", text: state, cause: error };
  if (state !== "running") return { tone: "warn", text: state };
  return lag === null || lag > FRESH_SECONDS ? { tone: "warn", text: lag === null ? "catching up" : `${duration(lag)} behind` } : null;
}

export async function linkDetails({ kind, link }) {
  const [[own], [{ definition }]] = await Promise.all([
    records(`SELECT * FROM system.${kind}s WHERE name = $1`, link),
    records(`SHOW CREATE ${kind} ${quoted(link)}`),
  ]);
  const facts = [
    ["Connector", own.connector],
    ["State", own.state],
    ["Position", own.position],
    ["Lag", own.lag_seconds && duration(own.lag_seconds)],
    ["Complete through", own.complete_through && moment(own.complete_through)],
    ["Retained WAL", own.retained_wal_bytes && count(own.retained_wal_bytes, "byte")],
    ["Warning", own.warning],
    ["Last error", own.last_error && `${moment(own.last_error_at)}: ${own.last_error}`],
  ];
  const line = ([name, value]) => html("p", {}, html("span", { class: "quiet" }, `${name}: `), value);
  return { definition, status: panel("Status", facts.filter(([, value]) => value).map(line)) };
}
