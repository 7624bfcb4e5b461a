// Loads a file that is dropped or chosen, after a preview of what it would write.

import { json, Refusal } from "../api.js";
import { alert, button, field, html, notices, panel, patch, quiet, redraw, row, select, stack } from "../dom.js";
import { refresh } from "../poll.js";
import { Region } from "../region.js";
import { address, idOf } from "../routes.js";
import { typed, typedName } from "../spelling.js";
import { table } from "../table.js";
import { bytes, messageOf, number } from "../words.js";

/** @import {Item} from "../database.js" */
/** @typedef {Record<string, number> & {table: string, notices: string[], preview?: import("../api.js").Rows}} Report */

/** A preview sends the whole file, so a larger one is previewed only on request. */
const MOST_BYTES_UNASKED = 50e6;
const COUNTS = ["inserted", "updated", "deleted", "unchanged", "repeated", "late", "quarantined", "expired", "skipped"];

/**
 * Makes the whole window take files.
 * @param {(files: File[]) => void} onDrop
 */
export function acceptDrops(onDrop) {
  const hasFiles = (/** @type {DragEvent} */ event) => event.dataTransfer?.types.includes("Files");
  const signal = (/** @type {boolean} */ isOver) => document.body.classList.toggle("dropping", isOver);
  addEventListener("dragover", (event) => hasFiles(event) && (event.preventDefault(), signal(true)));
  addEventListener("dragleave", (event) => event.relatedTarget === null && signal(false));
  const drop = (/** @type {DragEvent} */ event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    event.stopPropagation();
    signal(false);
    onDrop([...(event.dataTransfer?.files ?? [])]);
  };
  // It comes before the editor, which would paste the file.
  addEventListener("drop", drop, { capture: true });
}

/** @param {File} file */
function nameFor(file) {
  const stem = file.name
    .toLowerCase()
    .replace(/(\.(gz|zst|bz2|xz|zip))?$/, "")
    .replace(/\.[^.]*$/, "");
  return typed(stem.replace(/[^\p{L}\p{N}]+/gu, "_").replace(/^_|_$/g, "") || "data");
}

/** @param {Report} report */
const counts = (report) =>
  COUNTS.filter((name) => report[name] > 0)
    .map((name) => `${number(report[name])} ${name}`)
    .join(", ") || "no records";

/**
 * Reads `name = value, name = 'value'`, as in the WITH of COPY.
 * @param {string} text
 * @returns {[string, string][]}
 */
function parseOptions(text) {
  const option = /\s*(\w+)\s*=\s*(?:'((?:[^']|'')*)'|([^\s,']+))\s*(?:,|$)/gy;
  const found = [...text.trim().matchAll(option)];
  if (found.map(([whole]) => whole).join("") !== text.trim()) {
    throw new Refusal({
      code: "22023",
      message: "Write the options as name = 'value', with commas between them.",
      line: null,
      column: null,
    });
  }
  return found.map(([, name, inQuotes, bare]) => [name, bare ?? inQuotes.replaceAll("''", "'")]);
}

/** @returns {import("../routes.js").Page & {choose: (files: File[]) => void}} */
export function loadPage() {
  /** @type {File | null} */
  let file = null;
  /** @type {Item[]} */
  let tables = [];
  let isLoading = false;

  /** @type {HTMLInputElement} */
  const picker = html("input", { type: "file", class: "unseen", change: () => choose([...(picker.files ?? [])]) });
  const chosen = html("span");
  const zone = html("label", { class: "drop" }, picker, chosen);
  const name = html("input", { list: "tables", required: true, autocapitalize: "none", spellcheck: "false" });
  const names = html("datalist", { id: "tables" });
  const key = html("input", { list: "columns", placeholder: "None, or columns with commas", autocapitalize: "none" });
  const columns = html("datalist", { id: "columns" });
  const onError = select([
    ["fail", "Refuse the whole file"],
    ["quarantine", "Set them aside in quarantine"],
  ]);
  const missing = select([
    ["", "Stay"],
    ["delete", "Are deleted: it is a full dump"],
  ]);
  const more = html("input", {
    placeholder: "delimiter = ';'",
    autocapitalize: "none",
    spellcheck: "false",
  });
  const fieldset = html(
    "fieldset",
    {},
    field("Table", name),
    field("Primary key", key),
    field("Bad records", onError),
    field("Rows that the file lacks", missing),
    field("Other options of COPY", more),
  );
  const loadButton = button("Load", load, { class: "primary" });
  const form = html(
    "div",
    { class: "panel", hidden: true, change: changed },
    fieldset,
    names,
    columns,
    row(loadButton, button("Preview", showPreview)),
  );
  const preview = new Region();
  const outcome = html("div", { class: "stack tight", tabindex: -1 });

  const existing = () =>
    tables.find((item) => [name.value.trim(), name.value.trim().toLowerCase()].includes(typedName(item)));

  /**
   * @param {File} body
   * @param {boolean} isPreview
   * @param {AbortSignal} [signal]
   * @returns {Promise<Report>}
   */
  async function send(body, isPreview, signal) {
    const options = new URLSearchParams([
      ["file_name", body.name],
      ["on_error", onError.value],
      ...parseOptions(more.value),
    ]);
    if (key.value.trim() && !key.disabled) options.set("key", key.value);
    if (missing.value) options.set("mode", "snapshot");
    if (missing.value) options.set("missing", missing.value);
    if (isPreview) options.set("preview", "true");
    return json(`/v1/tables/${encodeURIComponent(name.value.trim())}/load?${options}`, {
      method: "POST",
      body,
      signal,
    });
  }

  function showPreview() {
    const own = file;
    if (!own || isLoading || !name.reportValidity()) return;
    redraw(outcome);
    preview.show(async (signal) => {
      const report = await send(own, true, signal);
      redraw(
        columns,
        report.preview?.columns.map((column) => html("option", { value: column.name })),
      );
      return panel(
        "Preview",
        html(
          "p",
          {},
          `Nothing has been written yet. Into ${existing() ? "" : "the new table "}`,
          html("strong", {}, report.table),
          `: ${counts(report)}.`,
        ),
        notices(report.notices),
        report.preview && table(report.preview, "Some of the rows that would be written"),
      );
    });
  }

  function changed() {
    key.disabled = existing() !== undefined;
    if (file && file.size <= MOST_BYTES_UNASKED) return showPreview();
    preview.stop();
    redraw(preview.element);
  }

  /** @param {File[]} files */
  function choose(files) {
    if (isLoading || files.length === 0) return;
    if (files.length > 1) return redraw(outcome, alert("Load one file at a time."));
    name.value = nameFor(files[0]);
    key.value = more.value = missing.value = "";
    setFile(files[0]);
    redraw(outcome);
    changed();
  }

  /** @param {File | null} next */
  function setFile(next) {
    file = next;
    picker.value = "";
    form.hidden = !next;
    zone.classList.toggle("filled", next !== null);
    preview.stop();
    redraw(preview.element, next && quiet("Reading the file…"));
    redraw(
      chosen,
      html("strong", {}, next ? next.name : "Drop a file here, or choose one"),
      quiet(
        next
          ? `${bytes(next.size)}. Drop or choose another to replace it.`
          : "CSV, JSON, Parquet, or whatever else COPY loads",
      ),
    );
  }

  async function load() {
    if (!file || isLoading || !name.reportValidity()) return;
    isLoading = fieldset.disabled = true;
    loadButton.ariaDisabled = "true";
    preview.stop();
    redraw(outcome, alert(`Loading ${file.name}…`, "quiet"));
    try {
      const report = await send(file, false);
      const link = html("a", { href: address(idOf(report.table)) }, report.table);
      const setAside =
        report.quarantined > 0 &&
        html("a", { href: address("quarantine", { table: report.table }) }, "See what was set aside");
      redraw(
        outcome,
        alert([report.dry_run ? "A dry run of " : "Loaded into ", link, `: ${counts(report)}. `, setAside], "good"),
        notices(report.notices),
      );
      if (!report.dry_run) setFile(null);
    } catch (error) {
      const fate = error instanceof Refusal ? "Nothing was loaded:" : "Whether the file was loaded is not known.";
      redraw(outcome, alert(`${fate} ${messageOf(error)}`));
    }
    isLoading = fieldset.disabled = false;
    loadButton.ariaDisabled = null;
    outcome.focus();
    refresh();
  }

  setFile(null);
  addEventListener("beforeunload", (event) => isLoading && event.preventDefault());
  return {
    title: "Load",
    element: stack(html("h1", {}, "Load a file"), zone, form, outcome, preview.element),
    choose,
    update({ items }) {
      tables = [...items.values()].filter((item) => item.kind === "table");
      patch(
        names,
        tables.map((item) => html("option", { value: typedName(item) })),
      );
    },
  };
}
