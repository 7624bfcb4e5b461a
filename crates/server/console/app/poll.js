// Keeps looking at the database, for as long as the tab is visible.

import { doubt, look } from "./database.js";
import { messageOf } from "./words.js";

/** @import {Database} from "./database.js" */

const PERIOD_MILLIS = 2000;
const LONGEST_PAUSE_MILLIS = 15_000;
const PATIENCE_MILLIS = 10_000;

const wishes = new EventTarget();

/** Looks now, since something has been changed. */
export const refresh = () => wishes.dispatchEvent(new Event("refresh"));

document.addEventListener("visibilitychange", refresh);

/**
 * @param {(database: Database) => void} show
 * @param {(trouble: string) => void} showFailure For as long as no look has succeeded.
 */
export async function poll(show, showFailure) {
  /** @type {Database | null} */
  let last = null;
  const fail = (/** @type {string} */ trouble) => {
    if (!last) return showFailure(trouble);
    doubt(last, trouble);
    show(last);
  };
  for (;;) {
    const { promise: due, resolve: wake } = Promise.withResolvers();
    wishes.addEventListener("refresh", wake);
    const start = performance.now();
    const watchdog = setTimeout(fail, PATIENCE_MILLIS, "The server does not answer.");
    /** @type {Database | null} */
    const seen = await look(last).catch((error) => (fail(messageOf(error)), null));
    clearTimeout(watchdog);
    if (seen) show((last = seen));
    // A database of many objects is asked less often, so that open tabs take a small share of the server.
    const pause = Math.min(LONGEST_PAUSE_MILLIS, Math.max(PERIOD_MILLIS, (performance.now() - start) * 5));
    const timer = document.hidden ? undefined : setTimeout(wake, pause);
    await due;
    clearTimeout(timer);
    wishes.removeEventListener("refresh", wake);
  }
}
