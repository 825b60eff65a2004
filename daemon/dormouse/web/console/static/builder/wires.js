// The links on the canvas, and the values that they carried.

import { h, svg } from "../shared/dom.js";
import { curve } from "./geometry.js";
import { keyOf, own } from "./graph.js";

/** @import { Link, Point, Side } from "./types.js" */
/** @typedef {{ group: SVGGElement, chip: HTMLElement, path: string }} Wire */

export class Wires {
  #loose = svg("path", { class: "loose" });
  lines = svg("svg", { class: "wires", "aria-hidden": "true" }, this.#loose);
  chips = h("div", { class: "chips" });
  /** @type {Map<string, Wire>} */
  #wires = new Map();

  /**
   * @param {Link[]} links
   * @param {(end: string, side: Side) => Point | undefined} locate
   */
  place(links, locate) {
    const gone = new Map(this.#wires);
    for (const link of links) {
      const [from, to] = [locate(link.from, "outputs"), locate(link.to, "inputs")];
      if (!from || !to) continue;
      const wire = this.#wireFor(keyOf(link));
      gone.delete(keyOf(link));
      const path = curve(from, to);
      if (path === wire.path) continue;
      wire.path = path;
      for (const line of wire.group.children) line.setAttribute("d", path);
      wire.chip.style.translate = `${(from.x + to.x) / 2}px ${(from.y + to.y) / 2}px`;
    }
    for (const [key, wire] of gone) {
      wire.group.remove();
      wire.chip.remove();
      this.#wires.delete(key);
    }
  }

  /**
   * @param {Link[]} links
   * @param {{ selected?: string, faulty: Set<string>, values?: Record<string, string> }} look
   */
  draw(links, { selected, faulty, values }) {
    for (const link of links) {
      const key = keyOf(link);
      const wire = this.#wires.get(key);
      if (!wire) continue;
      const value = own(values, link.from);
      wire.group.classList.toggle("selected", key === selected);
      wire.group.classList.toggle("faulty", faulty.has(key));
      wire.group.classList.toggle("carried", value !== undefined);
      if (value === undefined) {
        wire.chip.remove();
      } else if (!wire.chip.isConnected || wire.chip.title !== value) {
        wire.chip.title = value;
        wire.chip.textContent = value.trim() || "(empty)";
        this.chips.append(wire.chip);
      }
    }
  }

  /** @param {string} path of the link that is being drawn, or "" */
  showLoose(path) {
    this.#loose.setAttribute("d", path);
  }

  /** @param {string} key */
  #wireFor(key) {
    let wire = this.#wires.get(key);
    if (!wire) {
      const group = svg("g", { "data-link": key }, svg("path", { class: "grip" }), svg("path", { class: "line" }));
      wire = { group, chip: h("span", { class: "chip", "data-link": key }), path: "" };
      this.#wires.set(key, wire);
      this.#loose.before(group);
    }
    return wire;
  }
}
