// The SQL page. It lasts as long as the tab does, and so do its text, its settings and a statement that is running.

import { actions, button, html, panel, quiet, redraw, row, setText, stack } from "../dom.js";
import { refresh } from "../poll.js";
import { address } from "../routes.js";
import { typed, typedName } from "../spelling.js";
import { duration, moment, number } from "../words.js";
import { Editor } from "./editor.js";
import { draft, forgetQueries, keepDraft, pastQueries, rememberQuery } from "./past.js";
import { report, verdict } from "./report.js";
import { Run } from "./run.js";

/** @import {Item} from "../database.js" */

const MOST_LISTED = 200;
const TICK_MILLIS = 250;

/** What another page has sent here. It is not in the address, so that no link can put a statement before a user. */
let sent = "";

/** @param {string} label @param {string} sql */
export function openInEditor(label, sql) {
  return button(label, () => {
    sent = sql;
    location.hash = address("sql");
  });
}

/**
 * The tables and views, to click into the text.
 * @param {Editor} editor
 */
function tableList(editor) {
  /** @type {Item[]} */
  let items = [];
  const list = html("div", { class: "tables" });
  const entry = (/** @type {Item} */ item) => {
    const name = typedName(item);
    const insert = () => editor.insert(editor.text.trim() ? name : `SELECT * FROM ${name} LIMIT 100`);
    const column = (/** @type {Item["columns"][0]} */ it) =>
      row(
        button(it.name, () => editor.insert(typed(it.name)), { class: "plain" }),
        html("small", { class: "quiet" }, it.type),
      );
    const details = html("details", {}, html("summary", { title: item.name }, item.name));
    const fill = () =>
      details.append(button("Insert into the text", insert, { class: "plain" }), ...item.columns.map(column));
    details.addEventListener("toggle", fill, { once: true });
    return details;
  };
  const draw = () => {
    const found = items.filter((item) => item.name.toLowerCase().includes(filter.value.trim().toLowerCase()));
    const more = found.length - MOST_LISTED;
    redraw(
      list,
      found.slice(0, MOST_LISTED).map(entry),
      more > 0 && quiet(`${number(more)} more`),
      found.length === 0 && quiet("There are none."),
    );
  };
  const filter = html("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter the tables",
    input: draw,
  });
  const show = (/** @type {Item[]} */ all) => {
    items = all;
    draw();
  };
  return { element: panel("Tables and views", filter, list), show };
}

/** @param {(isRunning: boolean) => void} onRunning @returns {import("../routes.js").Page} */
export function sqlPage(onRunning) {
  /** @type {Run | null} */
  let running = null;
  /**
   * Undefined until the first look at the database.
   * @type {string | null | undefined}
   */
  let user;
  /** @type {import("../api.js").Settings} */
  let settings = {};

  const editor = new Editor({ onRun: run, onEdit: () => keepDraft(user ?? null, editor.text) });
  const tables = tableList(editor);
  const runButton = button("Run", run, { class: "primary" });
  const cancelButton = button("Cancel", () => running?.cancel(), { hidden: true });
  const status = html("span", { class: "quiet", role: "status" }, "Ctrl+Enter runs the selection, or everything.");
  const clock = html("span", { class: "quiet" });
  const chips = actions();
  const results = stack();
  const past = panel(null);

  async function run() {
    const text = editor.chosen();
    if (running || !text.trim()) return;
    const own = new Run(text, settings);
    const textAtStart = editor.text;
    rememberQuery(user ?? null, text.trim());
    showPast();
    editor.tidy();
    setRunning(own);
    const ticker = setInterval(() => showProgress(own), TICK_MILLIS);
    await own.finish();
    clearInterval(ticker);
    settings = own.settings;
    setRunning(null);
    status.textContent = verdict(own);
    results.replaceChildren(stack(report(own)));
    if (editor.text === textAtStart) editor.markFailure(own.failedLines());
    showSettings();
    refresh();
  }

  /** @param {Run | null} own */
  function setRunning(own) {
    running = own;
    if (document.activeElement === cancelButton) editor.focus();
    // A disabled button would lose the keyboard's focus.
    runButton.ariaDisabled = own && "true";
    results.ariaBusy = own && "true";
    cancelButton.hidden = !own;
    status.textContent = "Running";
    clock.textContent = "";
    onRunning(own !== null);
  }

  /** @param {Run} own */
  function showProgress({ statements, outcomes, startedAt }) {
    const step =
      statements.length > 1
        ? `statement ${Math.min(outcomes.length + 1, statements.length)} of ${statements.length}, `
        : "";
    setText(clock, step + duration((performance.now() - startedAt) / 1000));
  }

  function showSettings() {
    const chip = (/** @type {string} */ name) => {
      const reset = () => {
        settings = Object.fromEntries(Object.entries(settings).filter(([other]) => other !== name));
        showSettings();
      };
      return button(`${name} = ${settings[name]} ×`, reset, { class: "chip", title: `Reset ${name}` });
    };
    redraw(chips, Object.keys(settings).map(chip));
  }

  function showPast() {
    const all = pastQueries(user ?? null);
    const entry = (/** @type {import("./past.js").Past} */ { sql, at }) => {
      const recall = () => {
        editor.text = sql;
        editor.focus();
      };
      return html(
        "li",
        {},
        button([html("code", {}, sql.slice(0, 200)), html("small", { class: "quiet" }, moment(at))], recall),
      );
    };
    const clear = () => {
      forgetQueries(user ?? null);
      showPast();
    };
    redraw(
      past,
      row(html("h2", {}, "Past queries"), actions(all.length > 0 && button("Clear", clear, { class: "plain" }))),
      all.length > 0
        ? html("ul", { class: "past" }, all.map(entry))
        : quiet("This browser keeps the queries that you run."),
    );
  }

  addEventListener("beforeunload", (event) => running && event.preventDefault());
  const element = html(
    "div",
    { class: "split narrow" },
    stack(
      html("h1", { class: "unseen" }, "SQL"),
      panel(null, editor.element, row(runButton, cancelButton, status, clock, chips)),
      results,
    ),
    stack(past, tables.element),
  );
  return {
    title: "SQL",
    element,
    enter: () => editor.focus(),
    update({ items, session }) {
      if (user !== session.user) {
        user = session.user;
        editor.text = draft(user);
        showPast();
      }
      if (sent) {
        // What was being written may never have been run.
        if (editor.text.trim()) rememberQuery(user, editor.text.trim());
        editor.text = sent;
        sent = "";
        showPast();
      }
      const relations = [...items.values()].filter((item) => item.columns.length > 0);
      if (editor.learn(relations)) tables.show(relations);
    },
  };
}
