// Past queries and the editor's draft, which the browser keeps for each user.

/** @typedef {{sql: string, at: number}} Past */

const MOST_KEPT = 100;
const LONGEST = 20_000;
/** What may hold a password, or a value that is to be forgotten, is never stored. */
const SENSITIVE = /password|secret|\berase\b|\b(source|sink)\b.*\b(with|set)\b|:\/\/[^\s/]*@/is;

const key = (/** @type {string} */ what, /** @type {string | null} */ user) => `evenkeel ${what} ${user ?? ""}`;
const mayBeKept = (/** @type {string} */ sql) => sql.length <= LONGEST && !SENSITIVE.test(sql);

/**
 * A browser may refuse storage, and the editor works without it.
 * @template T
 * @param {() => T} use
 * @returns {T | undefined}
 */
function stored(use) {
  try {
    return use();
  } catch {
    return undefined;
  }
}

/**
 * The latest first.
 * @param {string | null} user
 * @returns {Past[]}
 */
export const pastQueries = (user) => stored(() => JSON.parse(localStorage.getItem(key("queries", user)) ?? "[]")) ?? [];

/** @param {string | null} user @param {string} sql */
export function rememberQuery(user, sql) {
  if (!mayBeKept(sql)) return;
  const all = [{ sql, at: Date.now() }, ...pastQueries(user).filter((past) => past.sql !== sql)];
  stored(() => localStorage.setItem(key("queries", user), JSON.stringify(all.slice(0, MOST_KEPT))));
}

/** @param {string | null} user */
export function forgetQueries(user) {
  stored(() => localStorage.removeItem(key("queries", user)));
  stored(() => sessionStorage.removeItem(key("draft", user)));
}

/** @param {string | null} user */
export const draft = (user) => stored(() => sessionStorage.getItem(key("draft", user))) ?? "";

/** @param {string | null} user @param {string} sql */
export const keepDraft = (user, sql) =>
  stored(() => sessionStorage.setItem(key("draft", user), mayBeKept(sql) ? sql : ""));
