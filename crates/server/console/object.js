// One object: its state, the cost of its refreshes, its history and its definition.

import { quoted, records, sql } from "./api.js";
import { chart } from "./chart.js";
import { alert, count, html, linkTo, moment, panel, quiet, stack, table } from "./dom.js";
import { badge, states } from "./graph.js";
import { linkDetails } from "./links.js";

const [MOST_ROWS, MOST_REFRESHES, MOST_VERSIONS] = [100, 200, 2000];

const nameInSql = (object) => object.path.map(quoted).join(".");

async function refreshes({ name }) {
  const latest = await records(`SELECT * FROM system.refreshes WHERE name = $1 ORDER BY version DESC LIMIT ${MOST_REFRESHES}`, name);
  return latest.length > 0 && panel("Refresh cost", chart(latest.reverse()));
}

/** The rows at a version, and what that commit changed. */
async function atVersion(object, version, showsChanges, signal) {
  const order = object.primary_key.length > 0 ? `ORDER BY ${object.primary_key.map(quoted).join(", ")}` : "";
  const run = (query) => sql(`${query} LIMIT ${MOST_ROWS + 1}`, { maxRows: MOST_ROWS, signal });
  const [rows, changes] = await Promise.all([
    run(`SELECT * FROM ${nameInSql(object)} FOR VERSION AS OF ${version} ${order}`),
    showsChanges && run(`SELECT _change, * FROM ${nameInSql(object)}@incr(from_version => ${version - 1}, to_version => ${version})`),
  ]);
  const tone = ([change]) => (["APPEND", "UPDATE_AFTER"].includes(change) ? "added" : "removed");
  const changed = changes && changes.rows.length > 0 ? [html("h2", {}, "Changed by this commit"), table(changes, tone)] : [];
  return [...changed, html("h2", {}, "Rows at this version"), table(rows)];
}

async function history(object) {
  const [{ oldest_version: oldest }] = await records("SELECT oldest_version FROM system.tables WHERE name = $1", object.name);
  const commits = await records(
    `SELECT * FROM system.commits WHERE version >= $1 AND strpos(', ' || objects || ', ', $2) > 0 ORDER BY version DESC LIMIT ${MOST_VERSIONS}`,
    Number(oldest),
    `, ${object.name}, `,
  );
  if (commits.length === 0) return present(object);
  commits.reverse();
  const [caption, rows] = [html("div", { class: "row", id: "commit" }), stack()];
  let pending;
  const show = async (at) => {
    const { version, committed_at: time, statement } = commits[at];
    caption.replaceChildren(html("strong", {}, `Version ${version}`), quiet(moment(time)), html("code", { class: "quiet" }, statement));
    pending?.abort();
    const own = (pending = new AbortController());
    const content = await atVersion(object, Number(version), Number(version) > Number(oldest), own.signal).catch((error) => [alert(error.message)]);
    if (own === pending) rows.replaceChildren(...content);
  };
  const last = commits.length - 1;
  const slider = html("input", { type: "range", max: last, value: last, "aria-label": "Version", input: () => show(slider.value) });
  await show(last);
  return panel("History", slider, caption, rows);
}

async function present(object) {
  const rows = sql(`SELECT * FROM ${nameInSql(object)} LIMIT ${MOST_ROWS + 1}`, { maxRows: MOST_ROWS });
  return panel(object.kind === "stream" ? "Waiting changes" : "Rows", await rows.then(table, (error) => alert(error.message)));
}

export async function object(objects, name) {
  const own = objects.find((it) => it.name === name);
  if (!own) return alert(`${name} does not exist.`);
  const { definition, status } = own.link ? await linkDetails(own) : own;
  const rows = status ?? (own.kind !== "pipeline" && (own.rows === null ? present(own) : history(own)));
  const [found, ...panels] = await Promise.all([states(objects), refreshes(own), rows]);
  const links = (title, names) => names.length > 0 && panel(title, names.map((it) => html("p", {}, html("a", { href: linkTo(it) }, it))));
  const { cause } = found.get(name);
  return stack(
    html(
      "div",
      { class: "row" },
      html("h1", {}, own.link ?? name),
      html("span", { class: "kind" }, own.kind),
      badge(found.get(name)) || null,
      own.rows !== null && quiet(count(own.rows, "row")),
    ),
    cause ? alert(cause) : null,
    html(
      "div",
      { class: "split" },
      stack(panels),
      stack(
        panel("Definition", html("pre", {}, definition)),
        links("Fed by", own.sources),
        links("Feeds", objects.filter((it) => it.sources.includes(name)).map((it) => it.name)),
      ),
    ),
  );
}
