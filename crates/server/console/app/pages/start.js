// What an empty database shows: the ways to get data into it.

import { html, panel, patch, quiet, stack } from "../dom.js";
import { address } from "../routes.js";
import { highlighted } from "../sql/language.js";
import { openInEditor } from "../sql/page.js";

const MIRROR = `CREATE SOURCE shop WITH (
  connector = 'postgres',
  url = 'env:SHOP_URL',
  tables = 'public.*'
);`;

const TABLE = `CREATE TABLE orders (
  id BIGINT PRIMARY KEY, shop TEXT, amount INT
);
CREATE MATERIALIZED VIEW revenue AS
SELECT shop, sum(amount) AS amount
FROM orders GROUP BY shop;
INSERT INTO orders VALUES (1, 'north', 30);
SELECT * FROM revenue;`;

/**
 * @param {string} title
 * @param {import("../dom.js").Child} text
 * @param {string} sql
 */
const recipe = (title, text, sql) =>
  panel(title, html("p", {}, text), highlighted(sql), openInEditor("Open in the editor", sql));

function ways() {
  const code = (/** @type {string} */ text) => html("code", {}, text);
  return [
    html("h1", {}, "The database is empty"),
    quiet(
      "Here are three ways to start. To keep definitions in a folder of SQL files, deploy it with ",
      code("evenkeel apply"),
      ".",
    ),
    html(
      "div",
      { class: "cards" },
      panel(
        "Load a file",
        html(
          "p",
          {},
          "Drop a CSV, JSON or Parquet file, or a change log, anywhere on this page. You see its columns before anything is written.",
        ),
        html("a", { class: "button primary", href: address("load") }, "Choose a file"),
      ),
      recipe(
        "Mirror PostgreSQL or MySQL",
        [
          "A mirror copies the tables and follows their log. Start the server with the source's address in ",
          code("SHOP_URL"),
          ". For MySQL, the connector is ",
          code("'mysql'"),
          ".",
        ],
        MIRROR,
      ),
      recipe("Write SQL", "Make a table, and a view that stays equal to its query.", TABLE),
    ),
  ];
}

export function gettingStarted() {
  const element = stack();
  const ungranted = () => [
    html("h1", {}, "Nothing has been granted to you"),
    quiet("Ask an admin to grant you a table or a view."),
  ];
  const update = (/** @type {import("../database.js").Database} */ { session }) =>
    patch(element, session.role === "restricted" ? ungranted() : ways());
  return { element, update };
}
