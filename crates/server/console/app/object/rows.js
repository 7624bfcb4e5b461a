// An object's rows, now or at a version that a slider chooses.

import { Refusal, sql } from "../api.js";
import { actions, html, notices, panel, quiet, redraw, row } from "../dom.js";
import { downloads } from "../download.js";
import { Region } from "../region.js";
import { address } from "../routes.js";
import { fullName, isNested, quoted } from "../spelling.js";
import { changeClass, table } from "../table.js";
import { moment } from "../words.js";
import { changeColumn, commitsOf, stamp } from "./versions.js";

/** @import {Item} from "../database.js" */

const MOST_ROWS = 100;
const NO_SUCH_COLUMN = "42703";
const DENIED = "42501";

/** @type {Record<string, string>} */
const TITLES = { stream: "Waiting changes", assertion: "Offending rows" };

/** @param {Item} item @param {string | null} version */
function query(item, version) {
  if (item.kind === "stream") return `SELECT ${changeColumn(item)}, * FROM ${fullName(item)}`;
  return `SELECT * FROM ${fullName(item)}${version === null ? "" : ` FOR VERSION AS OF ${Number(version)}`}`;
}

/** @param {Item} item */
function order(item) {
  if (item.kind === "stream") return "ORDER BY _version, _ordinal";
  const key = item.columns.filter((column) => item.row_key.includes(column.name));
  return key.length > 0 && !key.some(isNested) ? `ORDER BY ${item.row_key.map(quoted).join(", ")}` : "";
}

/**
 * @param {Item} first
 * @param {(failure: string | null) => void} onRead
 * @returns {import("./page.js").Tab}
 */
export function rowsPanel(first, onRead) {
  let item = first;
  /**
   * The oldest first.
   * @type {Record<string, string>[]}
   */
  let commits = [];
  /**
   * Null follows the present.
   * @type {string | null}
   */
  let version = null;
  const rows = new Region();
  const history = new Region();
  const caption = html("div", { class: "row", id: "commit" });
  const slider = html("input", { type: "range", "aria-label": "Version", input: choose });
  const hasHistory = ["table", "materialized view"].includes(item.kind);

  /** A materialized view that fails still has the rows of its last good version. */
  const shownVersion = () => version ?? (hasHistory && item.error ? String(item.version) : null);

  /** @param {AbortSignal} signal */
  async function read(signal) {
    const run = (/** @type {string} */ sorting) =>
      sql(`${query(item, shownVersion())} ${sorting} LIMIT ${MOST_ROWS + 1}`, { maxRows: MOST_ROWS, signal });
    try {
      // The key may have had other names in the past.
      const answer = await run(order(item)).catch((error) =>
        error.code === NO_SUCH_COLUMN ? run("") : Promise.reject(error),
      );
      onRead(null);
      return [
        shownVersion() !== version && quiet("These are its last good rows."),
        notices(answer.notices.filter((notice) => notice !== item.state.cause)),
        table(answer, "Rows", item.kind === "stream" ? changeClass : undefined),
      ];
    } catch (error) {
      if (error instanceof Refusal && error.code !== DENIED) onRead(error.message);
      if (error instanceof Refusal && item.error && version === null)
        return quiet("It has no rows to show while it fails.");
      throw error;
    }
  }

  function showCommit() {
    const commit = commits[slider.valueAsNumber];
    const before = commits[slider.valueAsNumber - 1];
    slider.ariaValueText = `Version ${commit.version}`;
    const changes = before && address(item.id, { tab: "compare", from: before.version, to: commit.version });
    redraw(
      caption,
      html("strong", {}, `Version ${commit.version}`),
      quiet(moment(commit.committed_at), commit.user_name && ` by ${commit.user_name}`),
      html("code", { class: "quiet clipped", title: commit.statement }, commit.statement),
      changes && html("a", { href: changes }, "What it changed"),
    );
  }

  function choose() {
    version = slider.valueAsNumber === commits.length - 1 ? null : commits[slider.valueAsNumber].version;
    showCommit();
    rows.show(read);
  }

  /** @param {AbortSignal} signal */
  async function readHistory(signal) {
    const latest = (await commitsOf(item, signal)).commits.reverse();
    // While the past is shown, the slider keeps its steps.
    if (version === null) {
      commits = latest;
      slider.max = slider.value = String(commits.length - 1);
      slider.hidden = commits.length < 2;
    }
    if (commits.length === 0) return null;
    showCommit();
    return [slider, caption];
  }

  const title = row(
    html("h2", {}, TITLES[item.kind] ?? "Rows"),
    actions(downloads(item.name, () => query(item, shownVersion()))),
  );
  return {
    element: panel(null, title, hasHistory && history.element, rows.element),
    update(seen, database) {
      item = seen;
      if (version !== null) return;
      rows.follow(item.rows === null ? stamp(item, database.version) : `${item.version} ${item.error}`, read);
      if (hasHistory) history.follow(item.version, readHistory);
    },
    leave: () => [rows, history].forEach((region) => region.stop()),
  };
}
