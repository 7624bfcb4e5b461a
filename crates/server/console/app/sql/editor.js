// The text editor: CodeMirror, in a shadow root. There it adopts its style sheets, where in the document it would add a
// <style>, which the content security policy forbids.

import { html } from "../dom.js";
import * as cm from "../vendor/codemirror.js";
import { language } from "./completion.js";
import { COLOURS } from "./language.js";

/** @import {Item} from "../database.js" */

const THEME = cm.EditorView.theme({
  "&": { height: "100%", font: "var(--editor-font)" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "inherit", lineHeight: "1.55" },
  ".cm-content": { padding: "8px 0", caretColor: "var(--text)" },
  ".cm-gutters": { color: "var(--quiet)", background: "var(--page)", border: "none" },
  ".cm-lineNumbers .cm-gutterElement": { padding: "0 8px 0 12px" },
  ".cm-placeholder": { color: "var(--quiet)" },
  ".cm-tooltip": {
    color: "var(--text)",
    background: "var(--card)",
    border: "1px solid var(--line)",
    borderRadius: "6px",
  },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { color: "var(--card)", background: "var(--accent)" },
  ".cm-completionDetail": { fontStyle: "normal", opacity: "0.7" },
  ".failed": { background: "color-mix(in srgb, var(--bad) 14%, transparent)" },
});

/** @type {import("@codemirror/state").StateEffectType<{first: number, last: number} | null>} */
const markLines = cm.StateEffect.define();

/** The lines of an error, until the text is edited. */
const failedLines = cm.StateField.define({
  create: () => cm.Decoration.none,
  update(marks, { effects, docChanged, newDoc }) {
    const effect = effects.find((it) => it.is(markLines));
    if (!effect?.value) return effect || docChanged ? cm.Decoration.none : marks;
    const lines = [];
    for (let line = effect.value.first; line <= Math.min(effect.value.last, newDoc.lines); line += 1) {
      lines.push(cm.Decoration.line({ class: "failed" }).range(newDoc.line(line).from));
    }
    return cm.Decoration.set(lines);
  },
  provide: (field) => cm.EditorView.decorations.from(field),
});

export class Editor {
  element = html("div", { class: "editor" });
  #language = new cm.Compartment();
  #names = "";
  #view;

  /** @param {{onRun: () => void, onEdit: () => void}} listeners */
  constructor({ onRun, onEdit }) {
    const root = this.element.attachShadow({ mode: "open" });
    const keydown = (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "Tab" && !event.shiftKey) return this.#complete();
      const isRun = event.key === "Enter" && (event.ctrlKey || event.metaKey);
      if (isRun && !event.repeat) onRun();
      return isRun;
    };
    const extensions = [
      cm.Prec.highest(cm.EditorView.domEventHandlers({ keydown })),
      cm.keymap.of([...cm.closeBracketsKeymap, ...cm.defaultKeymap, ...cm.historyKeymap]),
      cm.lineNumbers(),
      cm.history(),
      cm.bracketMatching(),
      cm.closeBrackets(),
      // Enter starts a new line, unless the arrow keys have chosen a completion.
      cm.autocompletion({ icons: false, selectOnOpen: false }),
      cm.EditorView.lineWrapping,
      cm.placeholder("SELECT …"),
      cm.syntaxHighlighting(cm.HighlightStyle.define(COLOURS)),
      cm.EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      cm.EditorView.updateListener.of((update) => update.docChanged && onEdit()),
      this.#language.of(language([])),
      failedLines,
      THEME,
    ];
    this.#view = new cm.EditorView({ parent: root, root, extensions });
  }

  /** Takes the chosen completion, or the first. With none on offer, Tab leaves the editor as it does any control. */
  #complete() {
    if (!cm.selectedCompletion(this.#view.state)) cm.moveCompletionSelection(true)(this.#view);
    return cm.acceptCompletion(this.#view);
  }

  get text() {
    return this.#view.state.doc.toString();
  }

  /** It can be undone. */
  set text(insert) {
    const changes = { from: 0, to: this.#view.state.doc.length, insert };
    this.#view.dispatch({ changes, selection: { anchor: this.#view.state.toText(insert).length } });
  }

  /**
   * The selection, or else everything. Blanks stand for what precedes it, so that the server's lines are the editor's.
   */
  chosen() {
    const { from, to, empty } = this.#view.state.selection.main;
    return empty ? this.text : this.text.slice(0, from).replace(/[^\n\t]/gu, " ") + this.text.slice(from, to);
  }

  /** @param {string} text */
  insert(text) {
    this.#view.dispatch(this.#view.state.replaceSelection(text));
    this.focus();
  }

  focus() {
    this.#view.focus();
  }

  /** Clears the completions and the last error out of the way of a run. */
  tidy() {
    cm.closeCompletion(this.#view);
    this.markFailure(null);
  }

  /** @param {{first: number, last: number} | null} lines */
  markFailure(lines) {
    const { doc } = this.#view.state;
    const reveal = lines ? [cm.EditorView.scrollIntoView(doc.line(Math.min(lines.first, doc.lines)).from)] : [];
    this.#view.dispatch({ effects: [markLines.of(lines), ...reveal] });
  }

  /** @param {Item[]} items What to complete. @returns {boolean} Whether they are other ones than before. */
  learn(items) {
    const names = JSON.stringify(items.map((item) => [item.path, item.columns]));
    if (names === this.#names) return false;
    this.#names = names;
    this.#view.dispatch({ effects: this.#language.reconfigure(language(items)) });
    return true;
  }
}
