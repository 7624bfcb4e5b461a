// The statements that are running on this server, and the latest commits.

import { OWN_SETTINGS, records } from "../api.js";
import { alert, badge, button, confirm, html, panel, quiet, redraw, stack } from "../dom.js";
import { refresh } from "../poll.js";
import { Region } from "../region.js";
import { listing } from "../table.js";
import { duration, messageOf, moment, number } from "../words.js";

const MOST_COMMITS = 30;

// The console's own queries are left out until one is slow.
const RUNNING = `SELECT pid, usename, application_name, client_addr, state, query, query_start,
    extract(epoch FROM now() - CASE WHEN state = 'active' THEN query_start ELSE xact_start END) AS seconds
  FROM pg_catalog.pg_stat_activity
  WHERE state <> 'idle' AND pid <> pg_backend_pid() AND (application_name <> $1 OR query_start < now() - INTERVAL '2 seconds')
  ORDER BY query_start`;

async function commits() {
  const latest = await records(`SELECT * FROM system.commits ORDER BY version DESC LIMIT ${MOST_COMMITS}`);
  const rows = latest.map((it) => [
    it.version,
    [moment(it.committed_at), it.user_name && html("small", { class: "quiet" }, `by ${it.user_name}`)],
    it.statement && html("code", { class: "clamped" }, it.statement),
    it.objects && html("span", { class: "clamped", title: it.objects }, it.objects),
    Number(it.rows_added) + Number(it.rows_removed) > 0 && `+${number(it.rows_added)} −${number(it.rows_removed)}`,
  ]);
  const headings = ["Version", "Time", "Statement", "Objects", "Rows"];
  return panel("Latest commits", rows.length > 0 ? listing("Commits", headings, rows) : quiet("There are none."));
}

/** @returns {import("../routes.js").Page} */
export function activityPage() {
  const running = new Region();
  const committed = new Region();
  const outcome = html("div", { class: "stack tight" });

  /** @param {Record<string, string>} it */
  async function stop(it) {
    const isActive = it.state === "active";
    const question = `End the connection of ${it.usename}?`;
    if (!isActive && !(await confirm(question, "Its open transaction is rolled back.", "End it"))) return;
    // The connection may have gone on to another statement, which must not be the one that is stopped.
    const query = `SELECT ${isActive ? "pg_cancel_backend" : "pg_terminate_backend"}(pid) AS stopped
      FROM pg_catalog.pg_stat_activity WHERE pid = $1 AND query_start = $2 AND state = $3`;
    try {
      const [found] = await records(query, Number(it.pid), it.query_start, it.state);
      redraw(
        outcome,
        found?.stopped === "true" ? alert("It has been told to stop.", "good") : alert("It had already ended.", "warn"),
      );
    } catch (error) {
      redraw(outcome, alert(messageOf(error)));
    }
    refresh();
  }

  /** @param {boolean} seesAll */
  async function statements(seesAll) {
    const rows = (await records(RUNNING, OWN_SETTINGS.application_name)).map((it) => {
      const verb = it.state === "active" ? "Cancel" : "End";
      return [
        [
          it.usename,
          html("small", { class: "quiet" }, [it.application_name, it.client_addr].filter(Boolean).join(" · ")),
        ],
        html("code", {}, it.query),
        badge({ tone: it.state === "active" ? "good" : "warn", text: it.state }),
        duration(Math.max(0, Number(it.seconds))),
        button(verb, () => stop(it), { "aria-label": `${verb} connection ${it.pid}` }),
      ];
    });
    return panel(
      "Running statements",
      rows.length > 0
        ? listing("Running statements", ["User", "Statement", "State", "For", ""], rows)
        : quiet("Nothing is running."),
      !seesAll && quiet("Only an admin sees those of other users."),
    );
  }

  return {
    title: "Activity",
    element: stack(html("h1", {}, "Activity"), outcome, running.element, committed.element),
    update({ seenAt, version, session, trouble }) {
      if (trouble) return;
      running.follow(seenAt, () => statements(session.role === "admin"));
      committed.follow(version, commits);
    },
  };
}
