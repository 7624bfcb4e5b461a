// Two versions of an object, old beside new.

import { records } from "../api.js";
import { actions, badge, button, field, html, panel, quiet, redraw, row, stack } from "../dom.js";
import { downloads } from "../download.js";
import { Region } from "../region.js";
import { address } from "../routes.js";
import { cell, grid, heading, value } from "../table.js";
import { moment, number } from "../words.js";
import { changes, PAGE_SIZE, pageOf, totals } from "./difference.js";
import { commitsOf } from "./versions.js";
import { explain } from "./why.js";

/** @import {Column} from "../api.js" */
/** @import {Item} from "../database.js" */
/** @import {Change, Span} from "./difference.js" */

/**
 * @param {Column[]} columns
 * @param {Change} change
 * @param {() => void} onWhy
 */
function changeRow(columns, { before, after }, onWhy) {
  const kind = !before ? "added" : !after ? "removed" : "changed";
  const cells = columns.map((column, at) => {
    if (!before || !after || before[at] === after[at]) return cell(column, value((after ?? before ?? [])[at]));
    return cell(column, html("del", {}, value(before[at])), " → ", html("ins", {}, value(after[at])));
  });
  return html(
    "tr",
    { class: kind },
    html("td", { class: "fit" }, button("Why?", onWhy, { class: "plain" })),
    html("td", { class: "fit" }, kind),
    cells,
  );
}

/**
 * @param {Item} item
 * @param {Span} span
 * @param {Region} region
 */
function showDifference(item, span, region) {
  /** @type {Awaited<ReturnType<typeof totals>> | undefined} */
  let counted;
  /** @param {number[]} offsets That of each page up to the wanted one. @returns {Promise<void>} */
  const turnTo = (offsets) =>
    region.show(async (signal) => {
      counted ??= await totals(item, span, signal);
      const total = counted.added + counted.changed + counted.removed;
      if (total === 0) return panel(null, quiet("The two versions have the same rows."));
      const { columns, page, nextOffset } = await pageOf(item, span, offsets[offsets.length - 1], signal);
      const skipped = (offsets.length - 1) * PAGE_SIZE;
      const turn = (/** @type {string} */ label, /** @type {number[] | false} */ to) =>
        button(label, () => to && turnTo(to), { "aria-disabled": !to && "true" });
      return panel(
        null,
        row(
          badge({ tone: "good", text: `${number(counted.added)} added` }),
          badge({ tone: "warn", text: `${number(counted.changed)} changed` }),
          badge({ tone: "bad", text: `${number(counted.removed)} removed` }),
          actions(downloads(`${item.name}-changes`, () => changes(item, span))),
        ),
        grid(
          "Changes",
          [html("td"), "Change", ...columns.map(heading)],
          page.map((change) => changeRow(columns, change, () => explain(item, span, columns, change))),
        ),
        row(
          quiet(`${number(skipped + 1)} to ${number(skipped + page.length)} of ${number(total)}`),
          total > PAGE_SIZE &&
            actions(
              turn("Previous", skipped > 0 && offsets.slice(0, -1)),
              turn("Next", skipped + page.length < total && [...offsets, nextOffset]),
            ),
        ),
      );
    });
  turnTo([0]);
}

/**
 * @param {Item} item
 * @param {URLSearchParams} options
 * @param {Region} difference
 * @param {AbortSignal} signal
 */
async function chooser(item, options, difference, signal) {
  const [{ commits, oldest }, tags] = await Promise.all([
    commitsOf(item, signal),
    records("SELECT name, version FROM system.tags"),
  ]);
  const known = new Map([
    ...tags.map((tag) => /** @type {const} */ ([tag.name, `The tag of version ${tag.version}`])),
    ...commits.map((it) => /** @type {const} */ ([it.version, `${moment(it.committed_at)}  ${it.statement}`])),
  ]);
  const end = (/** @type {string} */ label, /** @type {string} */ version) => {
    const note = html("span", { class: "quiet clipped" });
    const describe = () => redraw(note, known.get(input.value.trim()));
    /** @type {HTMLInputElement} */
    const input = html("input", { value: version, list: "versions", required: true, size: 10, input: describe });
    describe();
    return { input, element: html("div", { class: "end" }, field(label, input), note) };
  };
  const from = end(
    `From version (${oldest} or later) or tag`,
    options.get("from") ?? commits[1]?.version ?? String(oldest),
  );
  const to = end("To version or tag", options.get("to") ?? commits[0]?.version ?? String(oldest));
  const compare = () => {
    const ends = [from.input.value.trim(), to.input.value.trim()];
    const numberOf = (/** @type {string} */ end) =>
      Number(/^\d+$/.test(end) ? end : tags.find((tag) => tag.name === end)?.version);
    if (numberOf(ends[0]) > numberOf(ends[1])) ends.reverse();
    [from, to].forEach(({ input }, at) => {
      input.value = ends[at];
      input.dispatchEvent(new Event("input"));
    });
    const span = { from: ends[0], to: ends[1] };
    history.replaceState(null, "", address(item.id, { tab: "compare", ...span }));
    showDifference(item, span, difference);
  };
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    compare();
  };
  signal.throwIfAborted();
  compare();
  return html(
    "form",
    { class: "panel", submit },
    html("div", { class: "ends" }, from.element, to.element, html("button", { class: "primary" }, "Compare")),
    html(
      "datalist",
      { id: "versions" },
      [...known].map(([version, label]) => html("option", { value: version, label })),
    ),
  );
}

/**
 * Two versions never change, so this tab does not follow the database.
 * @param {URLSearchParams} options
 * @returns {import("./page.js").Tab}
 */
export function compareTab(options) {
  const choice = new Region();
  const difference = new Region();
  redraw(difference.element);
  return {
    element: stack(choice.element, difference.element),
    update: (item) => choice.follow(item.id, (signal) => chooser(item, options, difference, signal)),
    leave: () => [choice, difference].forEach((region) => region.stop()),
  };
}
