// A part of a page that loads its own content, and follows the database without getting in the reader's way.

import { Refusal } from "./api.js";
import { alert, html, quiet, redraw } from "./dom.js";
import { messageOf } from "./words.js";

/** @typedef {(signal: AbortSignal) => Promise<import("./dom.js").Child>} Load */

/** A region that follows changes rests for this many times as long as its last load took. */
const REST = 4;
const LONGEST_REST_MILLIS = 60_000;
/** Refusals that say nothing about the query: no login, no free connection, a server that is stopping. */
const PASSING = ["28P01", "53300", "57P01"];

export class Region {
  element = html("div", { class: "stack" }, quiet("Loading…"));
  /** @type {AbortController | null} */
  #loading = null;
  /**
   * What the content stands for.
   * @type {unknown}
   */
  #key;
  #restsUntil = 0;

  /**
   * Loads at once, as the user has asked.
   * @param {Load} load
   * @param {unknown} key
   */
  async show(load, key = this.#key) {
    this.stop();
    const own = new AbortController();
    const start = performance.now();
    this.#loading = own;
    this.element.ariaBusy = "true";
    let isSettled = true;
    const content = await load(own.signal).catch((error) => {
      isSettled = error instanceof Refusal && !PASSING.includes(error.code);
      return alert(messageOf(error));
    });
    if (own !== this.#loading) return;
    this.#loading = null;
    this.#key = isSettled ? key : undefined;
    this.#restsUntil = performance.now() + Math.min(LONGEST_REST_MILLIS, (performance.now() - start) * REST);
    this.element.ariaBusy = null;
    redraw(this.element, content);
  }

  /**
   * Loads if the content stands for another key. Call it after each poll.
   * @param {unknown} key
   * @param {Load} load
   */
  follow(key, load) {
    if (key !== this.#key && !this.#loading && performance.now() >= this.#restsUntil) this.show(load, key);
  }

  /** Hanging up cancels the statement. */
  stop() {
    this.element.ariaBusy = null;
    this.#loading?.abort();
    this.#loading = null;
  }
}

/**
 * A disclosure whose content is loaded when it is first opened.
 * @param {string} summary
 * @param {Load} load
 */
export function onDemand(summary, load) {
  const region = new Region();
  const details = html("details", {}, html("summary", {}, summary), region.element);
  details.addEventListener("toggle", () => region.show(load), { once: true });
  return details;
}
