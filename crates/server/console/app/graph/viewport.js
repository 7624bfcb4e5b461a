// A window on a large drawing, which can be scrolled, dragged and zoomed.

import { button, html } from "../dom.js";

/** @import {Point} from "./layout.js" */

const MARGIN = 20;
const SMALLEST = 0.1;
const LARGEST = 1.5;
const ZOOM_STEP = 1.25;
/** A drawing opens no smaller than this, so that its names can be read. */
const LEGIBLE = 0.75;

export class Viewport {
  canvas = html("div", { class: "canvas" });
  #frame = html("div", { class: "frame" }, this.canvas);
  element = html("div", { class: "viewport", tabindex: -1 }, this.#frame);
  controls = html(
    "div",
    { class: "row zoom" },
    html("button", { "aria-label": "Zoom out", click: () => this.zoom(1 / ZOOM_STEP) }, "−"),
    html("button", { "aria-label": "Zoom in", click: () => this.zoom(ZOOM_STEP) }, "+"),
    button("Fit", () => this.zoom(this.#fitting(true) / this.#scale)),
  );
  #scale = 1;
  #size = { width: 0, height: 0 };
  #scrolled = { left: 0, top: 0 };

  constructor() {
    const { element } = this;
    element.addEventListener("pointerdown", (event) => {
      const isOnScrollbar =
        event.target === element && (event.offsetX >= element.clientWidth || event.offsetY >= element.clientHeight);
      const isOnBackground = !isOnScrollbar && event.target instanceof Element && !event.target.closest("a");
      if (event.pointerType === "mouse" && event.button === 0 && isOnBackground)
        element.setPointerCapture(event.pointerId);
    });
    element.addEventListener("pointermove", (event) => {
      if (element.hasPointerCapture(event.pointerId)) element.scrollBy(-event.movementX, -event.movementY);
    });
    const wheel = (/** @type {WheelEvent} */ event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const { left, top } = element.getBoundingClientRect();
      this.zoom(ZOOM_STEP ** (-event.deltaY / 100), { x: event.clientX - left, y: event.clientY - top });
    };
    element.addEventListener("wheel", wheel, { passive: false });
  }

  /** An element forgets its scrolling when it leaves the page. */
  remember() {
    this.#scrolled = { left: this.element.scrollLeft, top: this.element.scrollTop };
  }

  restore() {
    this.element.scrollTo(this.#scrolled);
  }

  /** @param {{width: number, height: number}} size */
  resize({ width, height }) {
    this.#size = { width: width + 2 * MARGIN, height: height + 2 * MARGIN };
    this.canvas.style.transform = `scale(${this.#scale}) translate(${MARGIN}px, ${MARGIN}px)`;
    this.#frame.style.width = `${Math.floor(this.#size.width * this.#scale)}px`;
    this.#frame.style.height = `${Math.floor(this.#size.height * this.#scale)}px`;
  }

  /** @param {boolean} fitsHeight */
  #fitting(fitsHeight) {
    const byHeight = fitsHeight ? this.element.clientHeight / this.#size.height : 1;
    return Math.min(1, this.element.clientWidth / this.#size.width, byHeight);
  }

  /**
   * For a new drawing.
   * @param {Point} point It comes to the middle.
   */
  open(point) {
    this.zoom(Math.max(LEGIBLE, this.#fitting(false)) / this.#scale);
    this.pin(point, this.#middle());
  }

  #middle() {
    return { x: this.element.clientWidth / 2, y: this.element.clientHeight / 2 };
  }

  /**
   * Where a point of the drawing is in the window.
   * @param {Point} point
   * @returns {Point}
   */
  onScreen({ x, y }) {
    const left = this.#frame.offsetLeft - this.element.scrollLeft;
    const top = this.#frame.offsetTop - this.element.scrollTop;
    return { x: left + (x + MARGIN) * this.#scale, y: top + (y + MARGIN) * this.#scale };
  }

  /** @param {Point} point */
  shows(point) {
    const { x, y } = this.onScreen(point);
    return x >= 0 && y >= 0 && x <= this.element.clientWidth && y <= this.element.clientHeight;
  }

  /**
   * How far a point of the drawing is from the window's middle.
   * @param {Point} point
   */
  distance(point) {
    const { x, y } = this.onScreen(point);
    return Math.hypot(x - this.element.clientWidth / 2, y - this.element.clientHeight / 2);
  }

  /**
   * Scrolls a point of the drawing to a place in the window.
   * @param {Point} point
   * @param {Point} place
   */
  pin(point, place) {
    const now = this.onScreen(point);
    this.element.scrollBy(now.x - place.x, now.y - place.y);
  }

  /** @param {number} factor @param {Point} place What is here stays here. */
  zoom(factor, place = this.#middle()) {
    const origin = this.onScreen({ x: 0, y: 0 });
    const point = { x: (place.x - origin.x) / this.#scale, y: (place.y - origin.y) / this.#scale };
    this.#scale = Math.min(LARGEST, Math.max(SMALLEST, this.#scale * factor));
    this.resize({ width: this.#size.width - 2 * MARGIN, height: this.#size.height - 2 * MARGIN });
    this.pin(point, place);
  }
}
