// Calls to the server. Values come as text, since a JavaScript number would round a long id.

/** @typedef {{name: string, type: string}} Column */
/** @typedef {(string | null)[]} Row */
/** @typedef {{columns: Column[], rows: Row[], truncated?: boolean}} Rows */
/** @typedef {Rows & {summary?: string, notices: string[]}} Answer */
/** @typedef {Record<string, string>} Settings */
/** @typedef {{code: string, message: string, line: number | null, column: number | null}} Fault */

/** The console's own statements mean the same in any database. */
export const OWN_SETTINGS = { dialect: "evenkeel", application_name: "console page" };

/** It gets the event `ended` when the server asks for a login. */
export const login = new EventTarget();

/** The server has answered, with an error. */
export class Refusal extends Error {
  /** @param {Fault} fault */
  constructor(fault) {
    super(fault.message);
    this.code = fault.code;
  }
}

/** @param {string} path @param {RequestInit & {headers?: Record<string, string>}} options */
export async function request(path, options = {}) {
  // This header keeps the browser's own dialog for passwords away.
  const headers = { "X-Requested-With": "console", ...options.headers };
  // A page opened with a password in its address may not fetch relative to that address.
  const response = await fetch(location.origin + path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) login.dispatchEvent(new Event("ended"));
  const body = await response.json().catch(() => null);
  throw body?.error ? new Refusal(body.error) : new Error(`The server answered with status ${response.status}.`);
}

/** @param {unknown} error @returns {never} */
export function brokenOff(error) {
  const isAborted = error instanceof Error && error.name === "AbortError";
  throw isAborted ? error : new Error("The answer broke off: a later row failed, or the connection was lost.");
}

/** @param {Parameters<typeof request>} call @returns {Promise<any>} */
export const json = async (...call) => (await request(...call)).json().catch(brokenOff);

/**
 * @param {string} text
 * @param {{params?: (string | number)[], maxRows?: number, signal?: AbortSignal}} options
 * @returns {Promise<Answer>}
 */
export function sql(text, { params, maxRows, signal } = {}) {
  const body = JSON.stringify({ sql: text, params, settings: OWN_SETTINGS });
  return json(`/v1/sql?as_text=true${maxRows ? `&max_rows=${maxRows}` : ""}`, { method: "POST", body, signal });
}

/**
 * Each row by its columns' names, with NULL as empty text.
 * @param {Rows} rows
 * @returns {Record<string, string>[]}
 */
export const named = ({ columns, rows }) =>
  rows.map((row) => Object.fromEntries(columns.map(({ name }, at) => [name, row[at] ?? ""])));

/** @param {string} text @param {(string | number)[]} params */
export const records = async (text, ...params) =>
  named(await sql(text, { params: params.length ? params : undefined }));
