// The rows of one statement, as a table or as a quick chart.

import { chart } from "../chart.js";
import { actions, button, field, html, panel, quiet, redraw, row, select, stack } from "../dom.js";
import { downloads } from "../download.js";
import { isNumber } from "../spelling.js";
import { table } from "../table.js";
import { count, number } from "../words.js";

/** @import {Column, Rows} from "../api.js" */
/** @import {Outcome} from "./run.js" */

/** @param {Outcome} outcome */
export const rowCount = ({ row_count: total = 0, is_counted: isCounted }) =>
  `${isCounted ? "" : "At least "}${count(total, "row")}`;

/** @param {Column} column */
const isTime = ({ type }) => /^(DATE|TIMESTAMP)[^[]*$/.test(type);

/**
 * @param {Rows} rows
 * @param {number} across
 * @param {number} up
 * @param {string} shape
 */
function drawing({ columns, rows }, across, up, shape) {
  const place = isTime(columns[across]) ? Date.parse : isNumber(columns[across]) ? parseFloat : () => NaN;
  /** @type {import("../chart.js").Point[]} */
  const points = rows.map((row) => {
    const label = row[across] ?? "NULL";
    return { label, value: parseFloat(row[up] ?? ""), hint: `${label}: ${row[up] ?? "NULL"}` };
  });
  if (shape === "line" && points.every(({ label }) => Number.isFinite(place(label)))) {
    points.forEach((point) => (point.at = place(point.label)));
    points.sort((a, b) => Number(a.at) - Number(b.at));
  }
  return chart(points, { label: `${columns[up].name} by ${columns[across].name}`, shape });
}

/** @param {Rows} rows At least one, with a column of numbers. */
function quickChart(rows) {
  const { columns } = rows;
  const picture = html("div", { class: "tall" });
  const draw = () => redraw(picture, drawing(rows, Number(across.value), Number(up.value), shape.value));
  /** @type {[string, string][]} */
  const choices = columns.map(({ name }, at) => [String(at), name]);
  const across = select(choices, { change: draw });
  const up = select(
    choices.filter((_, at) => isNumber(columns[at])),
    { change: draw },
  );
  const shape = select(
    [
      ["bars", "Bars"],
      ["line", "Line"],
    ],
    { change: draw },
  );
  across.selectedIndex = Math.max(
    0,
    columns.findIndex((column) => !isNumber(column)),
  );
  up.selectedIndex = up.length - 1;
  shape.value = isTime(columns[across.selectedIndex]) ? "line" : "bars";
  draw();
  return stack(row(field("Across", across), field("Value", up), field("Shape", shape)), picture);
}

/**
 * @param {Outcome} outcome
 * @param {{line: number, sql: string}} statement
 * @param {boolean} isOneOfMany
 */
export function result(outcome, statement, isOneOfMany) {
  const { columns = [], rows = [], row_count: total = 0 } = outcome;
  const grid = table({ columns, rows }, "Result");
  const body = html("div", {}, grid);
  const toggle = button(
    "Chart",
    () => {
      toggle.ariaPressed = String(grid.isConnected);
      redraw(body, grid.isConnected ? quickChart({ columns, rows }) : grid);
    },
    { "aria-pressed": "false" },
  );
  // Another run would not see what a transaction had written, and would repeat a write.
  const canRunAgain = outcome.is_query && !outcome.in_transaction;
  return panel(
    null,
    row(
      html("h2", {}, rowCount(outcome)),
      isOneOfMany && quiet(`from line ${statement.line}`),
      total > rows.length && quiet(`The first ${number(rows.length)} are shown.`),
      actions(
        rows.length > 0 && columns.some(isNumber) && toggle,
        canRunAgain && downloads("result", () => statement.sql, outcome.settings),
      ),
    ),
    body,
  );
}
