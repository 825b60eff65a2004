// Where things are on the canvas. It is worked out, never measured, so drawing forces no layout.
// canvas.css gives the cards these same sizes.

/** @import { Block, Box, Point, Ports, Side } from "./types.js" */

export const WIDTH = 176;
export const HEAD = 50;
const ROW = 26;
const FOOT = 6;
export const GRID = 10;

/** @param {Point} point */
export const snap = ({ x, y }) => ({ x: Math.round(x / GRID) * GRID, y: Math.round(y / GRID) * GRID });

/** @param {Ports} ports */
export const heightOf = ({ inputs, outputs }) => HEAD + ROW * Math.max(inputs.length, outputs.length) + FOOT;

/**
 * @param {Block} block
 * @param {Ports} ports
 * @returns {Box}
 */
export const boxOf = (block, ports) => ({ ...block.position, width: WIDTH, height: heightOf(ports) });

/**
 * A link to a port that is gone ends at the block's head.
 * @param {Block} block
 * @param {Ports} ports
 * @param {Side} side
 * @param {string} name
 */
export function portAt({ position }, ports, side, name) {
  const row = ports[side].findIndex((port) => port.name === name);
  return {
    x: position.x + (side === "outputs" ? WIDTH : 0),
    y: position.y + (row < 0 ? HEAD / 2 : HEAD + ROW * (row + 0.5)),
  };
}

/**
 * @param {Point} from
 * @param {Point} to
 */
export function curve(from, to) {
  const pull = Math.min(160, Math.max(40, Math.abs(to.x - from.x) / 2));
  return `M${from.x} ${from.y}C${from.x + pull} ${from.y} ${to.x - pull} ${to.y} ${to.x} ${to.y}`;
}

/**
 * @param {Box[]} boxes
 * @returns {Box | undefined}
 */
export function around(boxes) {
  if (!boxes.length) return undefined;
  const x = Math.min(...boxes.map((box) => box.x));
  const y = Math.min(...boxes.map((box) => box.y));
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  const bottom = Math.max(...boxes.map((box) => box.y + box.height));
  return { x, y, width: right - x, height: bottom - y };
}

/**
 * @param {Box} a
 * @param {Box} b
 */
export function overlaps(a, b) {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

/** @param {Box} box */
export const middle = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });
