// What a run came to: its error, the fate of each statement, and their rows.

import { alert, badge, button, html, notices, panel, redraw, stack } from "../dom.js";
import { listing } from "../table.js";
import { count, elapsed, number } from "../words.js";
import { result, rowCount } from "./result.js";

/** @import {Fate, Outcome, Run} from "./run.js" */

/** @type {Record<Fate, import("../dom.js").Tone>} */
const TONES = {
  done: "good",
  "rolled back": "warn",
  failed: "bad",
  cancelled: "warn",
  unknown: "warn",
  "not run": "quiet",
};
const MOST_LISTED = 500;
const SHOWN_CHARACTERS = 120;

/** @param {Outcome} outcome */
const gist = (outcome) => outcome.summary ?? rowCount(outcome);

/**
 * A few words, for beside the Run button.
 * @param {Run} run
 */
export function verdict(run) {
  if (run.isLost) return "The connection was lost";
  if (run.fault) return run.wasCancelled ? "Cancelled" : "Failed";
  const millis = run.outcomes.reduce((sum, outcome) => sum + outcome.millis, 0);
  return `${run.outcomes.length === 1 ? gist(run.outcomes[0]) : count(run.outcomes.length, "statement")} in ${elapsed(millis)}`;
}

/**
 * Says what a script that stopped has left behind.
 * @param {Fate[]} fates
 */
function aftermath(fates) {
  const having = (/** @type {Fate} */ fate) => fates.filter((it) => it === fate).length;
  const were = (/** @type {number} */ total) => `${count(total, "statement")} ${total === 1 ? "was" : "were"}`;
  const sentences = [];
  if (having("done") > 0) sentences.push(`${were(having("done"))} run and committed.`);
  else if (having("unknown") === 0) sentences.push("Nothing was committed.");
  if (having("rolled back") > 0) sentences.push(`${were(having("rolled back"))} rolled back.`);
  if (having("not run") > 0) sentences.push(`${were(having("not run"))} not run.`);
  return sentences.join(" ");
}

/**
 * The line that an error is on, over a caret.
 * @param {string} text
 * @param {number} line
 * @param {number} column
 */
function excerpt(text, line, column) {
  const characters = [...(text.split("\n")[line - 1] ?? "")];
  const start = Math.max(0, column - 1 - SHOWN_CHARACTERS / 2);
  const indent = characters
    .slice(start, column - 1)
    .join("")
    .replace(/[^\t]/gu, " ");
  return html("pre", { class: "excerpt" }, `${characters.slice(start, start + SHOWN_CHARACTERS).join("")}\n${indent}^`);
}

/** @param {Run} run */
function failure(run) {
  const fates = run.fates();
  if (run.isLost) {
    const known = fates.includes("done")
      ? `${aftermath(fates)} What became of the rest`
      : "Whether anything was committed";
    return alert(`The connection was lost. ${known} is not known: look before you run it again.`);
  }
  if (!run.fault) return null;
  if (run.wasCancelled) return alert(`Cancelled. ${aftermath(fates)}`, "warn");
  const { message, line, column } = run.fault;
  const lines = run.failedLines();
  const span = lines && (lines.last > lines.first ? `lines ${lines.first} to ${lines.last}` : `line ${lines.first}`);
  const place = line !== null ? `Line ${line}: ` : span ? `In the statement on ${span}: ` : "";
  return panel(
    null,
    alert(place + message),
    line !== null && excerpt(run.text, line, column ?? 1),
    fates.length > 1 && html("p", {}, aftermath(fates)),
  );
}

/** @param {Run} run @param {(at: number) => void} showRows */
function statements(run, showRows) {
  const fates = run.fates();
  // Of a long script, the part around its end or its error is listed.
  const start = Math.max(0, Math.min(run.outcomes.length + 10, fates.length) - MOST_LISTED);
  const rows = run.statements.slice(start, start + MOST_LISTED).map(({ line, sql }, offset) => {
    const at = start + offset;
    const outcome = run.outcomes[at];
    return [
      String(line),
      html("code", {}, sql.replace(/\s+/g, " ").slice(0, SHOWN_CHARACTERS)),
      badge({ tone: TONES[fates[at]], text: fates[at] }),
      outcome && (outcome.rows ? button(gist(outcome), () => showRows(at), { class: "plain" }) : gist(outcome)),
      outcome && elapsed(outcome.millis),
    ];
  });
  const title =
    rows.length < fates.length
      ? `Statements ${number(start + 1)} to ${number(start + rows.length)} of ${number(fates.length)}`
      : null;
  const element = panel(title, listing("Statements", ["Line", "Statement", "State", "Result", "Time"], rows));
  element.classList.add("short");
  return element;
}

/** @param {Run} run */
export function report(run) {
  const rows = stack();
  const showRows = (/** @type {number} */ at) =>
    redraw(rows, result(run.outcomes[at], run.statements[at], run.statements.length > 1));
  const last = run.outcomes.findLastIndex((outcome) => outcome.rows);
  if (last >= 0) showRows(last);
  return [
    failure(run),
    ...notices([...new Set(run.outcomes.flatMap((outcome) => outcome.notices))]),
    run.statements.length > 1 && statements(run, showRows),
    rows,
  ];
}
