// Places boxes in columns, and routes the edges between them. It runs as a worker, since a thousand boxes take a second.
//
// dagre gives an edge a lane of its own in each column that it crosses. An edge runs level through those lanes, and bends
// only in the gaps between columns, where there are no boxes. So none can pass behind one.

import { Graph, layout } from "../vendor/dagre.js";
import { GAP, HEIGHT, WIDTH } from "./sizes.js";

/** @typedef {{x: number, y: number}} Point */
/** @typedef {{size: number, edges: [from: number, to: number][]}} Shape Boxes go by their numbers, from 0. */
/** @typedef {{places: Point[], paths: string[], width: number, height: number}} Layout In the order of the shape. */
/** @typedef {{boxes: number[], edges: number[]}} Part Boxes that edges connect. */

const STEP = WIDTH + GAP;
const ROW_GAP = 12;
const PART_GAP = 32;
const FEWEST_COLUMNS = 4;
/** Network simplex gives the shortest edges, and takes ten seconds for a thousand boxes. */
const MOST_FOR_SIMPLEX = 250;

/**
 * The largest first.
 * @param {Shape} shape
 * @returns {Part[]}
 */
function parts({ size, edges }) {
  /** @type {Part[]} */
  const partOf = Array.from({ length: size }, (_, box) => ({ boxes: [box], edges: [] }));
  edges.forEach(([from, to], edge) => {
    const [small, large] = [partOf[from], partOf[to]].sort((a, b) => a.boxes.length - b.boxes.length);
    if (small !== large) {
      large.boxes.push(...small.boxes);
      large.edges.push(...small.edges);
      small.boxes.forEach((box) => (partOf[box] = large));
    }
    large.edges.push(edge);
  });
  return [...new Set(partOf)].sort((a, b) => b.boxes.length - a.boxes.length);
}

/** @param {Point[]} stops The left end of each box and lane on the way, at the height of its middle. */
function path([first, ...stops]) {
  const side = (stops[0]?.x ?? Infinity) > first.x ? 1 : -1;
  const middle = (/** @type {Point} */ stop) => stop.x + WIDTH / 2;
  let drawn = `M${middle(first) + (side * WIDTH) / 2} ${first.y}`;
  let y = first.y;
  for (const stop of stops) {
    const entry = middle(stop) - (side * WIDTH) / 2;
    const bend = entry - (side * GAP) / 2;
    drawn += `C${bend} ${y} ${bend} ${stop.y} ${entry} ${stop.y}`;
    drawn += stop === stops.at(-1) ? `m${-6 * side} -4l${6 * side} 4l${-6 * side} 4` : `h${side * WIDTH}`;
    y = stop.y;
  }
  return drawn;
}

/**
 * Adds a part below what the layout has.
 * @param {Layout} whole
 * @param {Part} part
 * @param {Shape} shape
 */
function addPart(whole, part, shape) {
  const graph = new Graph();
  const ranker = part.boxes.length > MOST_FOR_SIMPLEX ? "tight-tree" : "network-simplex";
  graph.setGraph({ rankdir: "LR", ranker, ranksep: GAP, nodesep: ROW_GAP, edgesep: 4 });
  part.boxes.sort((a, b) => a - b).forEach((box) => graph.setNode(String(box), { width: WIDTH, height: HEIGHT }));
  part.edges.forEach((edge) => graph.setEdge(String(shape.edges[edge][0]), String(shape.edges[edge][1]), {}));
  layout(graph);

  const middles = part.boxes.map((box) => /** @type {Point} */ (graph.node(String(box))));
  const columns = [...new Set(middles.map(({ x }) => Math.round(x)))].sort((a, b) => a - b);
  const top = whole.height;
  const stop = (/** @type {Point} */ { x, y }) => ({
    x: columns.indexOf(Math.round(x)) * STEP,
    y: Math.round(y) + top,
  });
  part.boxes.forEach((box, at) => {
    const { x, y } = stop(middles[at]);
    whole.places[box] = { x, y: y - HEIGHT / 2 };
    whole.height = Math.max(whole.height, y + HEIGHT / 2 + PART_GAP);
  });
  for (const edge of part.edges) {
    const [from, to] = shape.edges[edge].map(String);
    /** @type {Point[]} */
    const points = graph.edge(from, to).points;
    const lanes = points
      .slice(1, -1)
      .map(stop)
      .filter(({ x }) => x >= 0);
    whole.paths[edge] = path([stop(graph.node(from)), ...lanes, stop(graph.node(to))]);
    whole.height = Math.max(whole.height, ...lanes.map(({ y }) => y + PART_GAP));
  }
  whole.width = Math.max(whole.width, columns.length * STEP - GAP);
}

/** @param {Shape} shape @returns {Layout} */
function layOut(shape) {
  /** @type {Layout} */
  const whole = { places: [], paths: [], width: WIDTH, height: 0 };
  const all = parts(shape);
  all.filter((part) => part.boxes.length > 1).forEach((part) => addPart(whole, part, shape));

  const loose = all.filter((part) => part.boxes.length === 1).map((part) => part.boxes[0]);
  const columns = Math.max(FEWEST_COLUMNS, Math.ceil(whole.width / STEP));
  const top = whole.height;
  loose.forEach((box, at) => {
    const place = { x: (at % columns) * STEP, y: top + Math.floor(at / columns) * (HEIGHT + ROW_GAP) };
    whole.places[box] = place;
    whole.width = Math.max(whole.width, place.x + WIDTH);
    whole.height = place.y + HEIGHT;
  });
  return whole;
}

addEventListener("message", (event) => postMessage(layOut(event.data)));
