// Pan and zoom: the one transform between the page's pixels and the canvas's own units.

import { middle } from "./geometry.js";

/** @import { Box, Point } from "./types.js" */

const MIN_ZOOM = 0.1;
const MAX_ZOOM = 2;
const TOOLS = 40; // pixels at the bottom, where buttons float

export class Viewport {
  x = 0;
  y = 0;
  zoom = 1;
  /** Whether the view is still as `fit` left it. */
  isFitted = false;
  #frame;
  #world;
  #onChange;

  /**
   * @param {HTMLElement} frame
   * @param {HTMLElement} world
   * @param {(zoom: number) => void} onChange
   */
  constructor(frame, world, onChange) {
    this.#frame = frame;
    this.#world = world;
    this.#onChange = onChange;
  }

  /** @param {{ clientX: number, clientY: number }} pointer */
  toWorld({ clientX, clientY }) {
    const { left, top } = this.#frame.getBoundingClientRect();
    return { x: (clientX - left - this.x) / this.zoom, y: (clientY - top - this.y) / this.zoom };
  }

  /** @returns {Box} The part of the canvas that is on show. */
  get visible() {
    const { clientWidth, clientHeight } = this.#frame;
    const { x, y, zoom } = this;
    return { x: -x / zoom, y: -y / zoom, width: clientWidth / zoom, height: clientHeight / zoom };
  }

  get #margin() {
    return Math.min(28, this.#frame.clientWidth / 30);
  }

  /**
   * @param {number} dx
   * @param {number} dy
   */
  panBy(dx, dy) {
    this.#set(this.x + dx, this.y + dy, this.zoom);
  }

  /**
   * @param {number} factor
   * @param {Point} [around] The point of the canvas that stays where it is.
   */
  zoomBy(factor, around = middle(this.visible)) {
    const zoom = Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, this.zoom * factor));
    const shrink = this.zoom - zoom;
    this.#set(this.x + around.x * shrink, this.y + around.y * shrink, zoom);
  }

  /** @param {Box | undefined} box */
  fit(box) {
    if (!box) return this.#set(0, 0, 1);
    const [clientWidth, clientHeight] = [this.#frame.clientWidth, this.#frame.clientHeight - TOOLS];
    const margin = this.#margin;
    const fitting = Math.min((clientWidth - 2 * margin) / box.width, (clientHeight - 2 * margin) / box.height);
    const zoom = Math.min(1, Math.max(MIN_ZOOM, fitting));
    const { x, y } = middle(box);
    this.#set(Math.round(clientWidth / 2 - x * zoom), Math.round(clientHeight / 2 - y * zoom), zoom);
    this.isFitted = true;
  }

  /**
   * Pans no further than it takes to show the box.
   * @param {Box} box
   */
  reveal(box) {
    const { x, y, width, height } = this.visible;
    const [margin, tools] = [this.#margin / this.zoom, TOOLS / this.zoom];
    const dx = Math.max(0, x + margin - box.x) || Math.min(0, x + width - margin - box.x - box.width);
    const dy = Math.max(0, y + margin - box.y) || Math.min(0, y + height - margin - tools - box.y - box.height);
    if (Math.hypot(dx, dy) * this.zoom > 1) this.panBy(dx * this.zoom, dy * this.zoom);
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} zoom
   */
  #set(x, y, zoom) {
    Object.assign(this, { x, y, zoom, isFitted: false });
    this.#world.style.transform = `translate(${x}px, ${y}px) scale(${zoom})`;
    this.#onChange(zoom);
  }
}
