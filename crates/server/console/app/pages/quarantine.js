// The records that loads have set aside, by table, to retry or discard.

import { named, sql } from "../api.js";
import { actions, alert, button, confirm, html, notices, panel, patch, quiet, redraw, row, stack } from "../dom.js";
import { downloads } from "../download.js";
import { refresh } from "../poll.js";
import { Region } from "../region.js";
import { address, idOf } from "../routes.js";
import { fullName, literal } from "../spelling.js";
import { listing, value } from "../table.js";
import { count, messageOf, moment, number } from "../words.js";

/** @import {Database} from "../database.js" */

const PAGE_SIZE = 50;

/** @returns {import("../routes.js").Page} */
export function quarantinePage() {
  /** @type {Database} */
  let database;
  let wanted = "";
  let offset = 0;
  let isActing = false;
  const list = html("ul", { class: "objects", "aria-label": "Tables" });
  const outcome = html("div", { class: "stack tight", tabindex: -1 });
  const detail = new Region();
  const content = html("div", { class: "workspace" }, panel(null, list), detail.element);
  const nothing = panel(
    null,
    quiet(
      "Nothing has been set aside. A load with ",
      html("code", {}, "on_error = 'quarantine'"),
      " puts its bad records here.",
    ),
  );

  /**
   * @param {string} name
   * @param {string} statement
   * @param {(summary: string) => string} describe
   */
  async function act(name, statement, describe) {
    if (isActing) return;
    isActing = true;
    redraw(outcome, quiet(`Working on ${name}…`));
    try {
      const answer = await sql(statement);
      redraw(outcome, alert(describe(answer.summary ?? ""), "good"), notices(answer.notices));
    } catch (error) {
      redraw(outcome, alert(messageOf(error)));
    }
    isActing = false;
    offset = 0;
    outcome.focus();
    refresh();
  }

  /** @param {Record<string, string>} table */
  function buttons({ name, total, version }) {
    const item = database.items.get(idOf(name));
    const discard = async () => {
      const detail = "They cannot be retried afterwards. Other tables keep theirs.";
      if (!(await confirm(`Discard ${count(total, "record")} of ${name}?`, detail, "Discard"))) return;
      // Records that came after the question was asked stay.
      const statement = `DELETE FROM system.quarantine WHERE table_name = ${literal(name)} AND version <= ${Number(version)}`;
      act(name, statement, (summary) => `${name}: ${count(summary.replace(/\D/g, ""), "record")} discarded`);
    };
    const { role } = database.session;
    return [
      item?.kind === "table" &&
        ["writer", "admin"].includes(role) &&
        button("Retry", () => act(name, `RETRY QUARANTINE ${fullName(item)}`, String), { class: "primary" }),
      ["writer", "admin"].includes(role) && button("Discard…", discard),
    ];
  }

  /** @param {Record<string, string>} table @returns {import("../region.js").Load} */
  const records = (table) => async (signal) => {
    const total = Number(table.total);
    if (offset >= total) offset = 0;
    const query = `SELECT reason, record, file, line, version, quarantined_at FROM system.quarantine
      WHERE table_name = ${literal(table.name)} ORDER BY version DESC, file, line`;
    const page = named(await sql(`${query} LIMIT ${PAGE_SIZE} OFFSET ${offset}`, { signal }));
    const rows = page.map((it) => [
      value(it.reason),
      html("code", {}, value(it.record)),
      [
        [it.file, Number(it.line) > 0 && `line ${it.line}`].filter(Boolean).join(", "),
        html("small", { class: "quiet" }, moment(it.quarantined_at)),
      ],
    ]);
    const turn = (/** @type {string} */ label, /** @type {number} */ to) => {
      const exists = to >= 0 && to < total;
      const go = () => {
        offset = to;
        detail.show(records(table));
      };
      return button(label, () => exists && go(), { "aria-disabled": !exists && "true" });
    };
    return panel(
      null,
      row(
        html("h2", {}, html("a", { href: address(idOf(table.name)) }, table.name)),
        quiet(count(total, "record")),
        actions(
          downloads(`${table.name}-quarantine`, () => query),
          buttons(table),
        ),
      ),
      listing("Records", ["Reason", "Record", "From"], rows),
      total > PAGE_SIZE &&
        row(
          quiet(`${number(offset + 1)} to ${number(offset + page.length)} of ${number(total)}`),
          actions(turn("Previous", offset - PAGE_SIZE), turn("Next", offset + PAGE_SIZE)),
        ),
    );
  };

  /** The table whose records are shown. */
  let shown = "";
  return {
    title: "Quarantine",
    element: stack(html("h1", {}, "Quarantine"), outcome, content, nothing),
    enter: ({ options }) => (wanted = options.get("table") ?? ""),
    update(seen) {
      database = seen;
      const tables = seen.quarantine;
      const chosen = tables.find(({ name }) => name === (wanted || shown)) ?? tables[0];
      content.hidden = !chosen;
      nothing.hidden = Boolean(chosen);
      const entry = (/** @type {Record<string, string>} */ table) => {
        const link = { href: address("quarantine", { table: table.name }), "aria-current": table === chosen && "true" };
        return html("li", {}, html("a", link, html("strong", {}, table.name), quiet(count(table.total, "record"))));
      };
      patch(list, tables.map(entry));
      if (!chosen || seen.trouble) return;
      const key = JSON.stringify(chosen);
      if (chosen.name === shown) return detail.follow(key, records(chosen));
      shown = chosen.name;
      offset = 0;
      // The buttons of the last table must not stay under the name of this one.
      redraw(detail.element, quiet("Loading…"));
      detail.show(records(chosen), key);
    },
    leave: () => detail.stop(),
  };
}
