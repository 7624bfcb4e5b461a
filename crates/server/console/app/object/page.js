// One object: its state, and tabs for its rows and for comparing its versions.

import { kindOf } from "../database.js";
import { actions, alert, badge, html, patch, quiet, row, stack } from "../dom.js";
import { address } from "../routes.js";
import { typedName } from "../spelling.js";
import { openInEditor } from "../sql/page.js";
import { count } from "../words.js";
import { compareTab } from "./compare.js";
import { summaryTab } from "./summary.js";
import { hasVersions } from "./versions.js";

/** @import {Database, Item} from "../database.js" */

/**
 * @typedef {object} Tab
 * @property {HTMLElement} element
 * @property {(item: Item, database: Database) => void} update
 * @property {() => void} leave
 */

/**
 * @param {Item} item
 * @param {import("../states.js").State} state
 * @param {boolean} isComparing
 */
function heading(item, state, isComparing) {
  const tab = (/** @type {string} */ label, /** @type {boolean} */ compares) => {
    const href = address(item.id, compares ? { tab: "compare" } : {});
    return html("a", { href, "aria-current": compares === isComparing && "page" }, label);
  };
  return [
    row(
      html("h1", {}, item.name),
      html("span", { class: "kind" }, kindOf(item)),
      badge(state),
      item.rows !== null && quiet(count(item.rows, "row")),
      actions(
        html("a", { class: "button", href: address("", { focus: item.id }) }, "Show in the graph"),
        item.columns.length > 0 && openInEditor("Query", `SELECT * FROM ${typedName(item)} LIMIT 100`),
      ),
    ),
    state.cause !== undefined && alert(state.cause, state.tone),
    hasVersions(item) &&
      html("nav", { class: "tabs", "aria-label": "Tabs" }, tab("Summary", false), tab("Compare versions", true)),
  ];
}

/**
 * @param {string} id
 * @param {string} name
 * @returns {import("../routes.js").Page}
 */
export function objectPage(id, name) {
  const head = stack();
  const body = html("div");
  let options = new URLSearchParams();
  /** @type {Database} */
  let database;
  /** @type {{kind: string, tab: Tab} | null} */
  let shown = null;
  /**
   * Why a plain view could not be read, which only reading it tells.
   * @type {string | null}
   */
  let readFailure = null;

  function close() {
    shown?.tab.leave();
    shown = null;
    body.replaceChildren();
  }

  function draw() {
    const item = database.items.get(id);
    if (shown?.kind !== item?.kind) close();
    if (!item)
      return patch(head, html("h1", {}, name), alert(`${name} does not exist, or has not been granted to you.`));
    const isComparing = options.get("tab") === "compare" && hasVersions(item);
    const isUnreadable = readFailure !== null && item.kind === "view" && !database.trouble;
    patch(
      head,
      heading(item, isUnreadable ? { ...item.state, tone: "bad", text: "cannot be read" } : item.state, isComparing),
    );
    if (!shown) {
      shown = { kind: item.kind, tab: isComparing ? compareTab(options) : summaryTab(item, onRead) };
      body.append(shown.tab.element);
    }
    if (!database.trouble) shown.tab.update(item, database);
  }

  /** @param {string | null} failure */
  function onRead(failure) {
    if (failure === readFailure) return;
    readFailure = failure;
    draw();
  }

  return {
    title: name,
    element: stack(head, body),
    enter(route) {
      options = route.options;
      readFailure = null;
      close();
    },
    update(seen) {
      database = seen;
      draw();
    },
    leave: close,
  };
}
