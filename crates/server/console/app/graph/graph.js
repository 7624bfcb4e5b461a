// The graph of objects. A box keeps its element for as long as it is shown, so new data moves neither focus nor scrolling.

import { kindOf } from "../database.js";
import { alert, badge, html, patch, quiet, redraw, svg } from "../dom.js";
import { address } from "../routes.js";
import { count } from "../words.js";
import { HEIGHT, WIDTH } from "./sizes.js";
import { Viewport } from "./viewport.js";

/** @import {Item} from "../database.js" */
/** @import {Layout, Point, Shape} from "./layout.js" */
/** @typedef {{item: Item, element: HTMLAnchorElement, middle: Point, edges: SVGElement[], look: string}} Box */

/** @param {Item} item */
const schemaOf = ({ link, path }) => (link || path[0] === "public" ? "" : path[0]);

export class ObjectGraph {
  viewport = new Viewport();
  #note = html("div", { class: "note" });
  #edges = svg("svg", { "aria-hidden": "true" });
  element = html("div", { class: "graph", role: "group", "aria-label": "Graph" }, this.viewport.element, this.#note);
  /**
   * By their items' ids.
   * @type {Map<string, Box>}
   */
  #boxes = new Map();
  /**
   * The one box that Tab stops at; the arrow keys reach the others.
   * @type {Box | undefined}
   */
  #current;
  /** @type {Item[]} */
  #items = [];
  /** @type {Worker | undefined} */
  #worker;
  /** The boxes and edges that are drawn, or being laid out. */
  #outline = "";
  /**
   * The id of the object in focus as it is drawn, or "" for all.
   * @type {string | undefined}
   */
  #subject;

  constructor() {
    this.viewport.canvas.append(this.#edges);
  }

  /** @param {Item[]} items @param {string} subject The id of the object in focus, or "". */
  show(items, subject) {
    this.#items = items;
    items.forEach((item) => this.#paint(item));
    const numbers = new Map(items.map((item, at) => [item, at]));
    /** @type {Shape} */
    const shape = { size: items.length, edges: [] };
    items.forEach((item, to) => {
      for (const from of item.inputs.map((input) => numbers.get(input))) {
        if (from !== undefined && from !== to) shape.edges.push([from, to]);
      }
    });
    const outline = JSON.stringify([subject, items.map((item) => item.id), shape.edges]);
    if (outline === this.#outline) return;
    this.#outline = outline;
    this.#worker?.terminate();
    if (subject !== this.#subject) redraw(this.#note, quiet(`Laying out ${count(items.length, "object")}…`));
    this.#worker = new Worker(`${location.origin}/console/graph/layout.js`, { type: "module" });
    this.#worker.onmessage = (event) => {
      this.#worker?.terminate();
      // A drawing that is off the page has no size to be scrolled by. The next visit lays it out again.
      if (this.element.isConnected) this.#draw(event.data, shape, subject);
      else this.#outline = "";
    };
    this.#worker.onerror = () => {
      this.#outline = "";
      redraw(this.#note, alert("The graph could not be laid out."));
    };
    this.#worker.postMessage(shape);
  }

  /**
   * @param {Layout} layout
   * @param {Shape} shape
   * @param {string} subject
   */
  #draw(layout, shape, subject) {
    const boxes = this.#items.map((item) => this.#boxes.get(item.id) ?? this.#newBox(item));
    const anchor = subject === this.#subject ? this.#anchor(boxes) : undefined;
    const anchored = anchor && this.viewport.onScreen(anchor.middle);
    const kept = new Set(boxes);
    for (const box of this.#boxes.values()) {
      if (!kept.has(box)) box.element.remove();
    }
    this.#boxes = new Map(boxes.map((box) => [box.item.id, box]));
    boxes.forEach((box, at) => {
      const { x, y } = layout.places[at];
      box.middle = { x: x + WIDTH / 2, y: y + HEIGHT / 2 };
      box.edges = [];
      box.element.style.translate = `${x}px ${y}px`;
      box.element.ariaCurrent = box.item.id === subject ? "true" : null;
      if (!box.element.isConnected) this.viewport.canvas.append(box.element);
      this.#paint(box.item);
    });
    this.#edges.replaceChildren();
    shape.edges.forEach(([from, to], at) => {
      const edge = this.#edges.appendChild(svg("path", { d: layout.paths[at] }));
      boxes[from].edges.push(edge);
      boxes[to].edges.push(edge);
    });
    this.viewport.resize(layout);
    redraw(this.#note);

    const first = this.#boxes.get(subject) ?? least(boxes, ({ middle }) => middle.y + middle.x / WIDTH);
    if (anchor && anchored) this.viewport.pin(anchor.middle, anchored);
    else this.viewport.open(first?.middle ?? { x: 0, y: 0 });
    if (!anchor || !this.#current || !kept.has(this.#current)) this.#makeCurrent(first);
    this.#subject = subject;
  }

  /**
   * The box that stays where it is on the screen while the others move.
   * @param {Box[]} boxes
   */
  #anchor(boxes) {
    const drawn = boxes.filter((box) => box.element.isConnected);
    const focused = drawn.find((box) => box.element === document.activeElement && this.viewport.shows(box.middle));
    return focused ?? least(drawn, (box) => this.viewport.distance(box.middle));
  }

  /** @param {Item} item @returns {Box} */
  #newBox(item) {
    const light = (/** @type {boolean} */ isLit) => () =>
      box.edges.forEach((edge) => edge.classList.toggle("lit", isLit));
    const element = html("a", {
      class: "node",
      href: address(item.id),
      title: item.name,
      tabindex: -1,
      style: { width: `${WIDTH}px`, height: `${HEIGHT}px` },
      pointerenter: light(true),
      pointerleave: light(false),
      focus: light(true),
      blur: light(false),
      focusin: () => this.#makeCurrent(box),
      keydown: (event) => this.#steer(box, event),
    });
    /** @type {Box} */
    const box = { item, element, middle: { x: 0, y: 0 }, edges: [], look: "" };
    return box;
  }

  /** @param {Item} item */
  #paint(item) {
    const box = this.#boxes.get(item.id);
    if (!box) return;
    box.item = item;
    const look = [item.kind, item.state.tone, item.state.text, item.rows].join();
    if (look === box.look) return;
    box.look = look;
    box.element.style.setProperty("--tone", `var(--${item.state.tone})`);
    patch(
      box.element,
      html(
        "span",
        { class: "row" },
        html("span", { class: "kind" }, kindOf(item)),
        html("span", { class: "quiet" }, schemaOf(item)),
      ),
      html("strong", {}, item.path.at(-1)),
      html(
        "span",
        { class: "row" },
        badge(item.state),
        item.rows !== null && item.kind !== "assertion" && html("span", { class: "quiet" }, count(item.rows, "row")),
      ),
    );
  }

  /** @param {Box | undefined} box */
  #makeCurrent(box) {
    if (this.#current) this.#current.element.tabIndex = -1;
    if (box) box.element.tabIndex = 0;
    this.#current = box;
  }

  /**
   * Left and right follow an edge if there is one, up and down stay in the column, and F puts a box in focus.
   * @param {Box} box
   * @param {KeyboardEvent} event
   */
  #steer(box, event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "f") location.hash = address("", { focus: box.item.id });
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const { x, y } = box.middle;
    const side = ["ArrowLeft", "ArrowUp"].includes(event.key) ? -1 : 1;
    const all = [...this.#boxes.values()];
    let ahead = all.filter(({ middle }) => middle.x === x && (middle.y - y) * side > 0);
    if (["ArrowLeft", "ArrowRight"].includes(event.key)) {
      const joined = (side < 0 ? box.item.inputs : box.item.readers).flatMap((item) => this.#boxes.get(item.id) ?? []);
      ahead = joined.length > 0 ? joined : all.filter(({ middle }) => (middle.x - x) * side > 0);
    }
    least(ahead, ({ middle }) => Math.hypot(middle.x - x, middle.y - y))?.element.focus();
  }
}

/**
 * @param {Box[]} boxes
 * @param {(box: Box) => number} measure
 * @returns {Box | undefined}
 */
function least(boxes, measure) {
  const measures = boxes.map(measure);
  return boxes[measures.indexOf(Math.min(...measures))];
}
