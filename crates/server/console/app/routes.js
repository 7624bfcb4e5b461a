// Addresses within the console, such as #/object/orders?tab=compare.

/** @typedef {{page: string, name: string, options: URLSearchParams}} Route */

/**
 * What the shell asks of a page. It calls `enter` when the address leads to the page, and `update` then and after each poll.
 * @typedef {object} Page
 * @property {string} title
 * @property {HTMLElement} element
 * @property {(route: Route) => void} [enter]
 * @property {(database: import("./database.js").Database) => void} update
 * @property {() => void} [leave]
 */

/** @returns {Route} */
export function currentRoute() {
  const [path, query] = location.hash.slice(2).split(/\?(.*)/s);
  const [page, name = ""] = path.split(/\/(.*)/s);
  // Unlike decodeURIComponent, this takes a stray percent sign.
  const decoded = new URLSearchParams(`name=${name.replace(/[+&]/g, encodeURIComponent)}`).get("name") ?? "";
  return { page, name: decoded, options: new URLSearchParams(query) };
}

/** @param {string} path @param {Record<string, string>} options */
export function address(path, options = {}) {
  const query = String(new URLSearchParams(options));
  return `#/${path}${query && `?${query}`}`;
}

/**
 * It is also the path of the object's page. Sources and sinks have names of their own.
 * @param {string} name
 * @param {string} page
 */
export const idOf = (name, page = "object") => `${page}/${encodeURIComponent(name)}`;
