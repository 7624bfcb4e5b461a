// Saves the whole result of a query as a file.

import { brokenOff, OWN_SETTINGS, request } from "./api.js";
import { button, html, row } from "./dom.js";
import { messageOf } from "./words.js";

/** @import {Settings} from "./api.js" */

/** Without it, Excel reads UTF-8 as the machine's own encoding. */
const BYTE_ORDER_MARK = "\uFEFF";
/** The browser reads the blob some time after the click. */
const BLOB_MILLIS = 60_000;

/**
 * @param {string} sql
 * @param {Settings} settings
 * @param {string} format
 * @param {AbortSignal} signal
 */
async function fetchFile(sql, settings, format, signal) {
  const body = JSON.stringify({ sql, settings: { ...settings, default_transaction_read_only: "on" } });
  const response = await request(`/v1/sql?format=${format}&safe_for_spreadsheets=true`, {
    method: "POST",
    body,
    signal,
  });
  // The file is saved only once it is whole, so a failure cannot leave one that looks complete.
  const blob = await response.blob().catch(brokenOff);
  return format === "csv" ? new Blob([BYTE_ORDER_MARK, blob], { type: blob.type }) : blob;
}

/**
 * A button for each format. They run the query again.
 * @param {string} name
 * @param {() => string} query
 * @param {Settings} settings
 */
export function downloads(name, query, settings = OWN_SETTINGS) {
  /** @type {AbortController | null} */
  let running = null;
  const failure = html("span", { class: "bad", "aria-live": "polite" });
  const stop = button("Stop the download", () => running?.abort(), { hidden: true });
  const save = async (/** @type {string} */ format) => {
    if (running) return;
    running = new AbortController();
    stop.hidden = false;
    failure.textContent = "";
    try {
      const href = URL.createObjectURL(await fetchFile(query(), settings, format, running.signal));
      html("a", { href, download: `${name}.${format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), BLOB_MILLIS);
    } catch (error) {
      if (!running.signal.aborted) failure.textContent = `Nothing was saved. ${messageOf(error)}`;
    }
    running = null;
    stop.hidden = true;
  };
  const offer = (/** @type {string} */ format) =>
    button(`↓ ${format}`, () => save(format.toLowerCase()), {
      "aria-label": `Download as ${format}`,
      title: "Runs the query again, and saves all its rows",
    });
  return row(failure, stop, offer("CSV"), offer("Parquet"));
}
