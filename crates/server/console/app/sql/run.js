// One run of a script, as /v1/script tells of it.

import { Refusal, request, sql } from "../api.js";
import { messageOf } from "../words.js";

/** @import {Column, Fault, Row, Settings} from "../api.js" */

/**
 * What one statement gave.
 * @typedef {object} Outcome
 * @property {string} [summary]
 * @property {Column[]} [columns]
 * @property {Row[]} [rows] The first ones.
 * @property {number} [row_count]
 * @property {boolean} [is_counted] If not, there may be more rows than `row_count`.
 * @property {boolean} is_query Whether it can be run again without harm.
 * @property {boolean} in_transaction Whether one was open after it.
 * @property {string[]} notices
 * @property {Settings} settings
 * @property {number} millis
 */

/** @typedef {"done" | "rolled back" | "failed" | "cancelled" | "unknown" | "not run"} Fate */

const CANCELLED = "57014";

/** @param {Response} response */
async function* events(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

export class Run {
  /** @type {{line: number, sql: string}[]} */
  statements = [];
  /**
   * Of the statements that have succeeded, which are the first ones.
   * @type {Outcome[]}
   */
  outcomes = [];
  /** @type {Fault | null} */
  fault = null;
  /** Whether the server's account broke off, so that nothing is known of the remaining statements. */
  isLost = false;
  startedAt = performance.now();
  #isCancelling = false;
  /** @type {PromiseWithResolvers<number>} */
  #pid = Promise.withResolvers();
  #connection = new AbortController();

  /** @param {string} text @param {Settings} settings They become those that the script leaves. */
  constructor(text, settings) {
    this.text = text;
    this.settings = settings;
  }

  async finish() {
    this.isLost = true;
    try {
      const body = JSON.stringify({ sql: this.text, settings: this.settings });
      const response = await request("/v1/script", { method: "POST", body, signal: this.#connection.signal });
      for await (const event of events(response)) this.#take(event);
    } catch (error) {
      if (error instanceof Refusal) {
        this.isLost = false;
        this.fault = { code: error.code, message: messageOf(error), line: null, column: null };
      }
    }
  }

  /** @param {any} event */
  #take(event) {
    if (event.event === "start") {
      this.statements = event.statements;
      this.#pid.resolve(event.pid);
    } else if (event.event === "statement") {
      this.outcomes.push(event);
    } else {
      this.isLost = false;
      this.fault = event.error ?? null;
      this.settings = event.settings;
    }
  }

  /** It asks the server and keeps listening, so as to learn what was committed. Asked again, it hangs up. */
  async cancel() {
    if (this.#isCancelling) return this.#connection.abort();
    this.#isCancelling = true;
    const pid = await this.#pid.promise;
    await sql("SELECT pg_terminate_backend($1)", { params: [pid] }).catch(() => this.#connection.abort());
  }

  get wasCancelled() {
    return this.#isCancelling && this.fault?.code === CANCELLED;
  }

  /**
   * What became of each statement. That of a transaction is known only at its end.
   * @returns {Fate[]}
   */
  fates() {
    /** @type {Fate[]} */
    const fates = this.statements.map(() => (this.isLost ? "unknown" : "not run"));
    let settled = 0;
    this.outcomes.forEach(({ in_transaction: isOpen, summary }, at) => {
      if (isOpen) return;
      fates.fill(summary === "ROLLBACK" ? "rolled back" : "done", settled, at);
      fates[at] = "done";
      settled = at + 1;
    });
    for (const { from, to } of this.#undone()) fates.fill("rolled back", from, to);
    if (this.isLost) return fates;
    fates.fill("rolled back", settled, this.outcomes.length);
    if (this.outcomes.length < fates.length) fates[this.outcomes.length] = this.wasCancelled ? "cancelled" : "failed";
    return fates;
  }

  /** The stretches of statements that a ROLLBACK TO SAVEPOINT has undone. */
  *#undone() {
    const nameAt = (/** @type {number} */ at) =>
      this.statements[at].sql
        .replace(/--.*|\/\*[^]*?\*\/|"/g, "")
        .trim()
        .toLowerCase()
        .split(/\s+/)
        .at(-1);
    /**
     * Where those that still stand were made.
     * @type {number[]}
     */
    const savepoints = [];
    for (const [at, { summary, in_transaction: isOpen }] of this.outcomes.entries()) {
      if (summary === "SAVEPOINT") savepoints.push(at);
      if (!isOpen || (summary !== "ROLLBACK" && summary !== "RELEASE")) continue;
      const found = savepoints.findLastIndex((made) => nameAt(made) === nameAt(at));
      if (summary === "ROLLBACK") yield { from: savepoints[found] + 1, to: at };
      savepoints.splice(summary === "ROLLBACK" ? found + 1 : found);
    }
  }

  /** Those of the error, or of its statement if no more is known. */
  failedLines() {
    const statement = this.statements[this.outcomes.length];
    if (!this.fault || !statement || this.wasCancelled) return null;
    if (this.fault.line !== null) return { first: this.fault.line, last: this.fault.line };
    return { first: statement.line, last: statement.line + statement.sql.split("\n").length - 1 };
  }
}
