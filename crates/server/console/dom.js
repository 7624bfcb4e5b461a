// Builds elements. A string always becomes a text node, so no data is ever read as markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (...text) => html("p", { class: "quiet" }, ...text);

export const alert = (text, tone = "bad") => html("p", { class: `alert ${tone}`, role: "alert" }, text);

export const panel = (title, ...children) =>
  html("section", { class: "panel" }, title ? html("h2", {}, title) : null, ...children);

export const stack = (...children) => html("div", { class: "stack" }, ...children);

export const linkTo = (name) => `#/object/${encodeURIComponent(name)}`;

export const count = (number, noun) => `${Number(number).toLocaleString("en")} ${noun}${Number(number) === 1 ? "" : "s"}`;

export const moment = (iso) => new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size * 2) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

export function table({ columns, rows, truncated }, rowClass = () => null) {
  const side = columns.map(({ type }) => (/^(\w*INT(EGER)?\b|DECIMAL|DOUBLE|REAL)/.test(type) ? "number" : ""));
  const heading = ({ name, type }, at) => html("th", { class: side[at] }, name, html("small", {}, type));
  const cell = (value, at) => html("td", { class: `${side[at]} ${value === null ? "null" : ""}`, title: value }, value ?? "NULL");
  const body = html("tbody", {}, rows.map((row) => html("tr", { class: rowClass(row) }, row.map(cell))));
  return html(
    "div",
    {},
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, columns.map(heading))), body)),
    truncated && quiet(`Only the first ${count(rows.length, "row")} are shown.`),
  );
}
