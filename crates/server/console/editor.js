// The SQL editor.

import { quoted, sql } from "./api.js";
import { alert, count, html, panel, quiet, stack, table } from "./dom.js";

// It lasts while the tab is open, and is stored nowhere: a statement can hold a password.
let draft = "";

/** The line that an error is on, over a caret. */
function excerpt(text, { line, column }) {
  const own = text.split("\n")[line - 1];
  return own === undefined ? null : html("pre", {}, `${own}\n${[...own].slice(0, column - 1).join("").replace(/[^\t]/gu, " ")}^`);
}

export function editor(objects) {
  let running;
  const [result, status] = [stack(), quiet("Ctrl+Enter runs the selection, or everything.")];
  const run = async () => {
    if (running) return running.abort();
    const [text, start] = [input.value.slice(input.selectionStart, input.selectionEnd) || input.value, performance.now()];
    running = new AbortController();
    button.textContent = "Cancel";
    try {
      const answer = await sql(text, { signal: running.signal });
      result.replaceChildren(stack(answer.notices.map((notice) => alert(notice, "warn")), answer.rows ? panel("", table(answer)) : null));
      status.textContent = `${answer.summary ?? count(answer.rows.length, "row")} in ${Math.round(performance.now() - start)} ms`;
    } catch (error) {
      const isCancelled = error.name === "AbortError";
      result.replaceChildren(isCancelled ? "" : panel("", alert(error.message), excerpt(text, error)));
      status.textContent = isCancelled ? "Cancelled. What had been committed stays." : "";
    }
    running = null;
    button.textContent = "Run";
  };
  const keydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !running) run();
  };
  const input = html("textarea", { spellcheck: false, "aria-label": "SQL", placeholder: "SELECT ...", keydown, input: () => (draft = input.value) }, draft);
  const button = html("button", { click: run }, "Run");
  const entry = ({ name, path, columns }) => {
    const spelled = /^[a-z_][a-z0-9_]*$/.test(path.join("_")) ? name : path.map(quoted).join(".");
    const click = () => {
      input.setRangeText(input.value.trim() ? spelled : `SELECT * FROM ${spelled} LIMIT 100`, input.selectionStart, input.selectionEnd, "end");
      draft = input.value;
      input.focus();
    };
    const list = html("pre", { class: "quiet" }, columns.map((it) => `  ${it.name} ${it.type}`).join("\n"));
    return html("details", {}, html("summary", {}, html("button", { class: "plain", click }, name)), list);
  };
  requestAnimationFrame(() => input.focus());
  return html(
    "div",
    { class: "split", style: { "grid-template-columns": "minmax(0, 4fr) minmax(0, 1fr)" } },
    stack(panel("", input, html("div", { class: "row" }, button, status)), result),
    panel("Tables and views", html("div", {}, objects.filter((it) => it.columns.length > 0).map(entry))),
  );
}
