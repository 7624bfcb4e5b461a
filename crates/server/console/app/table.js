// Rows, as a table.

import { html, quiet } from "./dom.js";
import { isNumber } from "./spelling.js";
import { count } from "./words.js";

/** @import {Column, Row, Rows} from "./api.js" */
/** @import {Child} from "./dom.js" */

/** A page with a thousand whole documents in it would freeze. */
const MOST_CHARACTERS = 2000;
/** A longer value wraps. */
const LONGEST_LINE = 80;

/** @param {Column} column */
export const heading = (column) =>
  html("th", { scope: "col", class: isNumber(column) && "number" }, column.name, html("small", {}, column.type));

/** @param {string | null} text @returns {Node | string} */
export function value(text) {
  if (text === null) return html("span", { class: "null" }, "NULL");
  return text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;
}

/** @param {Column} column @param {Child[]} content */
export function cell(column, ...content) {
  const element = html("td", { class: isNumber(column) && "number" }, ...content);
  if (element.textContent.length > LONGEST_LINE) element.classList.add("long");
  return element;
}

/**
 * It can be scrolled by keyboard.
 * @param {string} label
 * @param {Child[]} headings
 * @param {HTMLElement[]} rows
 * @param {string} style
 */
export function grid(label, headings, rows, style = "data") {
  const head = headings.map((it) => (it instanceof Node ? it : html("th", { scope: "col" }, it)));
  const table = html("table", { class: style }, html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows));
  return html("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, table);
}

/**
 * A table of words and controls, which a phone shows as cards.
 * @param {string} label
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function listing(label, headings, rows) {
  const line = (/** @type {Child[]} */ cells) =>
    html(
      "tr",
      {},
      cells.map((it, at) => html("td", { "data-label": headings[at] }, it || null)),
    );
  return grid(label, headings, rows.map(line), "listing");
}

/**
 * @param {Rows} rows
 * @param {string} label
 * @param {(row: Row) => string | null} rowClass
 */
export function table({ columns, rows, truncated }, label = "Rows", rowClass = () => null) {
  const line = (/** @type {Row} */ row) =>
    html(
      "tr",
      { class: rowClass(row) },
      row.map((text, at) => cell(columns[at], value(text))),
    );
  return html(
    "div",
    { class: "stack tight" },
    grid(label, columns.map(heading), rows.map(line)),
    rows.length === 0 && quiet("There are no rows."),
    truncated && quiet(`These are the first ${count(rows.length, "row")}.`),
  );
}

/**
 * For a row that starts with its `_change`.
 * @param {Row} row
 */
export const changeClass = ([change]) => (change === "APPEND" || change === "UPDATE_AFTER" ? "added" : "removed");
