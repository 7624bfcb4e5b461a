// Builds elements. A string always becomes a text node, so no data is ever read as markup.

/** @typedef {Node | string | null | undefined | false} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {(event: any) => unknown} Listener */
/** @typedef {Record<string, string | number | boolean | null | undefined | Listener | Record<string, string>>} Attributes */
/** @typedef {"good" | "warn" | "bad" | "quiet"} Tone */

/** @param {Child[]} children @returns {(Node | string)[]} */
const present = (children) => children.flat(2).filter((child) => child != null && child !== false);

/**
 * A function listens for the event of its name, and an object is the style.
 * @template {HTMLElement | SVGElement} Built
 * @param {Built} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (typeof value === "function") element.addEventListener(name, value);
    else if (typeof value === "object") Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  present(children).forEach((child) => element.append(child));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {Child[]} text */
export const quiet = (...text) => html("p", { class: "quiet" }, ...text);

/** @param {Child} text @param {Tone} tone */
export const alert = (text, tone = "bad") =>
  html("p", { class: `alert ${tone}`, role: tone === "bad" ? "alert" : "status" }, text);

/** @param {string[]} texts */
export const notices = (texts) => texts.map((text) => alert(text, "warn"));

/** @param {{tone: Tone, text: string}} state */
export const badge = ({ tone, text }) => text !== "" && html("span", { class: `state ${tone}` }, text);

/** @param {string | null} title @param {Child[]} children */
export const panel = (title, ...children) =>
  html("section", { class: "panel" }, title !== null && html("h2", {}, title), ...children);

/** @param {Child[]} children */
export const stack = (...children) => html("div", { class: "stack" }, ...children);

/** @param {Child[]} children */
export const row = (...children) => html("div", { class: "row" }, ...children);

/**
 * Those at the right end of a row.
 * @param {Child[]} children
 */
export const actions = (...children) => html("div", { class: "row actions" }, ...children);

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => html("label", { class: "field" }, html("span", {}, label), control);

/**
 * The second click of a double click does nothing, however quickly the first was served.
 * @param {Child} text
 * @param {() => unknown} act
 * @param {Attributes} attributes
 */
export function button(text, act, attributes = {}) {
  const click = (/** @type {MouseEvent} */ event) => event.detail < 2 && act();
  return html("button", { type: "button", click, ...attributes }, text);
}

/** @param {[value: string, text: string][]} choices @param {Attributes} attributes */
export const select = (choices, attributes = {}) =>
  html(
    "select",
    attributes,
    choices.map(([value, text]) => html("option", { value }, text)),
  );

/**
 * @param {string} question
 * @param {string} detail
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirm(question, detail, verb) {
  /** @type {HTMLDialogElement} */
  const dialog = html(
    "dialog",
    { "aria-label": question },
    html("h2", {}, question),
    html("p", {}, detail),
    actions(
      button("Go back", () => dialog.close(), { autofocus: true }),
      button(verb, () => dialog.close("yes"), { class: "danger" }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/**
 * What tells a control from the others, across a redraw.
 * @param {Element} control
 */
const identity = (control) =>
  [control.tagName, control.getAttribute("href") ?? control.ariaLabel ?? control.textContent].join(" ");

/**
 * Replaces an element's content, and keeps the focus and the scrolling within it.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function redraw(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = [...element.querySelectorAll(".scroll")].map((it) => ({ left: it.scrollLeft, top: it.scrollTop }));
  const content = document.createDocumentFragment();
  present(children).forEach((child) => content.append(child));
  element.replaceChildren(content);
  element.querySelectorAll(".scroll").forEach((it, at) => it.scrollTo(scrolled[at] ?? {}));
  if (focused && focused !== element) {
    const alike = [...element.querySelectorAll(focused.tagName)].filter((it) => identity(it) === identity(focused));
    const again = element.contains(focused) ? focused : alike[0];
    if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  }
}

/**
 * Redraws only what looks different, so that a selection of text outlasts a poll. The content must be newly built, and
 * its listeners may use nothing but what it shows.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function patch(element, ...children) {
  const fresh = [...html("div", {}, ...children).childNodes];
  const isSame =
    fresh.length === element.childNodes.length && fresh.every((it, at) => it.isEqualNode(element.childNodes[at]));
  if (!isSame) redraw(element, fresh);
}

/**
 * Sets a text, and leaves it alone if it is the same: a screen reader would say it again.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
