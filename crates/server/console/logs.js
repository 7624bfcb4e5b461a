// The quarantine, and the timeline of deployments.

import { records, sql } from "./api.js";
import { count, html, linkTo, moment, panel, quiet, stack, table } from "./dom.js";

const TONES = { safe: "good", rebuild: "good", replay_optional: "warn", acknowledge: "warn", replay_required: "bad" };

export async function quarantine() {
  const tables = await records("SELECT table_name AS name, count(*) AS total FROM system.quarantine GROUP BY 1 ORDER BY 2 DESC LIMIT 20");
  const section = async ({ name, total }) => {
    const query = "SELECT reason, record, file, line, version FROM system.quarantine WHERE table_name = $1 ORDER BY version DESC, line LIMIT 101";
    return panel(
      "",
      html("div", { class: "row" }, html("a", { href: linkTo(name) }, html("strong", {}, name)), quiet(count(total, "record"))),
      html("div", { class: "wrap" }, table(await sql(query, { params: [name], maxRows: 100 }))),
    );
  };
  return stack(
    html("h1", {}, "Quarantine"),
    quiet(tables.length > 0 ? "RETRY QUARANTINE tries a table's records again, and DELETE FROM system.quarantine discards them." : "Nothing has been set aside."),
    await Promise.all(tables.map(section)),
  );
}

export async function deployments() {
  const all = await records("SELECT * FROM system.deployments ORDER BY id DESC LIMIT 200");
  const change = ({ action, kind, object, verdict, reason, chosen }) =>
    html(
      "div",
      { class: "row" },
      html("span", { class: `state ${TONES[verdict]}` }, verdict),
      html("span", {}, `${action} ${kind} `, html("strong", {}, object)),
      (action !== "create" || verdict !== "safe") && quiet(reason),
      html("code", {}, chosen.join(" ")),
    );
  const entry = (it) =>
    panel(
      `Deployment ${it.id}${it.rollback_to ? `, a rollback to ${it.rollback_to}` : ""}`,
      quiet([moment(it.deployed_at), it.deployed_by && `by ${it.deployed_by}`, `version ${it.version}`].filter(Boolean).join(" · ")),
      JSON.parse(it.changes).map(change),
      html("details", {}, html("summary", {}, "Definitions"), html("pre", {}, it.definitions)),
    );
  return stack(html("h1", {}, "Deployments"), all.length > 0 ? all.map(entry) : quiet("Nothing has been deployed. evenkeel apply deploys a folder of SQL files."));
}
