// One block on the canvas.

import { h, replace } from "../shared/dom.js";
import { own } from "./graph.js";
import { emblem } from "./icons.js";

/** @import { Block, Kind, Port, Ports, Problem, Side } from "./types.js" */

/**
 * @typedef {object} Look All that a card shows, except its place.
 * @property {Kind} kind
 * @property {Ports} ports
 * @property {Set<string>} linked The inputs that have a link.
 * @property {Pick<Problem, "brief" | "port">[]} problems
 * @property {string | undefined} progress
 * @property {string | null | undefined} error
 */

/**
 * @param {Block} block
 * @param {Kind} kind
 */
export function labelOf(block, kind) {
  return block.name || block.id !== kind.type ? `${kind.title} "${block.name || block.id}"` : `${kind.title} block`;
}

export class Card {
  /** @type {Block | undefined} */ #block;
  /** @type {unknown[]} */ #shown = [];

  /** @param {string} id */
  constructor(id) {
    this.element = h("div", { class: "block", role: "group", "data-block": id, tabindex: -1 });
  }

  /** @param {Block} block */
  place(block) {
    if (block.position !== this.#block?.position) {
      // Not a transform: the compositor would look at each block's in every frame.
      Object.assign(this.element.style, { left: `${block.position.x}px`, top: `${block.position.y}px` });
    }
    this.#block = block;
  }

  /**
   * @param {Block} block
   * @param {Look} look
   */
  draw(block, look) {
    const { kind, ports, linked, problems, progress, error } = look;
    const fed = ports.inputs.map(({ name }) => linked.has(`${block.id}.${name}`));
    const ownPorts = ports === kind ? kind : JSON.stringify(ports);
    const shown = [block.name, block.config, ownPorts, fed.join(), JSON.stringify(problems), kind, progress, error];
    if (shown.every((each, index) => each === this.#shown[index])) return;
    this.#shown = shown;
    const hadFocus = this.element.contains(document.activeElement);
    const more = problems.length > 1 ? ` (+${problems.length - 1})` : "";
    const reason = error || (problems.length > 0 && problems[0].brief + more);
    const column = (/** @type {Side} */ side) =>
      h(
        "div",
        { class: side },
        ports[side].map((port) => portButton(block, port, side, look)),
      );
    this.element.setAttribute("aria-label", [labelOf(block, kind), progress, reason].filter(Boolean).join(", "));
    this.element.dataset.progress = progress ?? "";
    replace(
      this.element,
      h(
        "div",
        { class: "head" },
        emblem(kind),
        h("strong", {}, block.name || kind.title),
        h("small", {}, summary(block, kind)),
      ),
      h("div", { class: "ports" }, column("inputs"), column("outputs")),
      progress && h("span", { class: "progress-mark", "data-progress": progress, title: progress }),
      reason && h("p", { class: `reason ${error ? "bad" : "warn"}` }, reason),
    );
    this.setTabbable(this.element.tabIndex === 0);
    if (hadFocus) this.element.focus();
  }

  /**
   * Only one card is in the tab order, or a large skill would take hundreds of presses to get past.
   * @param {boolean} isTabbable
   */
  setTabbable(isTabbable) {
    for (const each of [this.element, ...this.element.querySelectorAll("button")]) each.tabIndex = isTabbable ? 0 : -1;
  }
}

/**
 * @param {Block} block
 * @param {Kind} kind
 */
function summary(block, kind) {
  if (kind.named) return kind.title;
  const settings = kind.fields.map((field) => own(block.config, field.name) || field.default);
  const id = block.id === kind.type ? "" : block.id;
  return settings.find(Boolean)?.slice(0, 80) ?? (block.name ? kind.title : id);
}

/**
 * @param {Block} block
 * @param {Port} port
 * @param {Side} side
 * @param {Look} look
 */
function portButton(block, port, side, { kind, linked, problems }) {
  const end = `${block.id}.${port.name}`;
  const fixed = side === "inputs" && !linked.has(end) && own(block.config, port.name);
  return h(
    "button",
    {
      type: "button",
      class: problems.some((problem) => problem.port === port.name) ? "port wanting" : "port",
      "data-end": end,
      "data-side": side,
      "aria-label": `${side === "inputs" ? "Input" : "Output"} ${port.name} of ${labelOf(block, kind)}`,
      title: `${port.name}: ${port.type === "any" ? "text or a number" : port.type}`,
    },
    h("span", {}, port.name, fixed && h("b", {}, ` = ${fixed.slice(0, 40)}`)),
  );
}
