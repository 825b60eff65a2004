// Making a link: from one port, by drag, tap or key, to one of those that it fits.

import { curve } from "./geometry.js";
import { blockOf, connect, portOf, reach } from "./graph.js";

/** @import { Canvas } from "./canvas.js" */
/** @import { Session } from "./session.js" */
/** @import { Link, Plug, Point } from "./types.js" */

/**
 * The ports that this one may be linked to: of a fitting type, and making no cycle.
 * @param {Pick<Session, "skill" | "catalog" | "portsOf">} session
 * @param {Plug} plug
 */
export function partnersOf({ skill, catalog, portsOf }, { end, side }) {
  const block = skill.blocks.find(({ id }) => id === blockOf(end));
  const type = block && portsOf(block)[side].find(({ name }) => name === portOf(end))?.type;
  if (!type) return [];
  const isOutput = side === "outputs";
  const barred = reach(skill, block.id, isOutput ? "from" : "to");
  return skill.blocks
    .filter(({ id }) => !barred.has(id))
    .flatMap((other) =>
      portsOf(other)
        [isOutput ? "inputs" : "outputs"].filter((port) =>
          isOutput ? catalog.fits[type].includes(port.type) : catalog.fits[port.type].includes(type),
        )
        .map(({ name }) => `${other.id}.${name}`),
    );
}

/**
 * @param {Plug} plug
 * @param {string} partner
 * @returns {Link}
 */
export function linkOf({ end, side }, partner) {
  return side === "outputs" ? { from: end, to: partner } : { from: partner, to: end };
}

/**
 * @param {EventTarget | null} target
 * @returns {Plug | undefined}
 */
export function plugAt(target) {
  const { end, side } = (target instanceof Element && target.closest("button")?.dataset) || {};
  return end && (side === "inputs" || side === "outputs") ? { end, side } : undefined;
}

export class Linker {
  /** @type {Plug | undefined} */ from;
  /** @type {HTMLButtonElement[]} Those that have no link yet come first. */ #candidates = [];
  #session;
  #canvas;

  /**
   * @param {Session} session
   * @param {Canvas} canvas
   */
  constructor(session, canvas) {
    this.#session = session;
    this.#canvas = canvas;
    let skill = session.skill;
    session.addEventListener("change", () => {
      if (this.from && (skill !== session.skill || !session.isEditable)) this.cancel();
      else if (this.from) queueMicrotask(() => this.#mark()); // after the cards are drawn again
      skill = session.skill;
    });
  }

  /** @param {Plug} plug */
  start(plug) {
    if (!this.#session.mayEdit()) return;
    this.from = plug;
    this.#mark();
  }

  #mark() {
    const { from } = this;
    const partners = new Set(from ? partnersOf(this.#session, from) : []);
    const linked = new Set(this.#session.skill.links.flatMap((link) => [link.from, link.to]));
    const fitting = [];
    for (const button of this.#canvas.world.querySelectorAll("button")) {
      const { end = "", side } = button.dataset;
      const fits = side !== from?.side && partners.has(end);
      button.classList.toggle("fits", fits);
      button.classList.toggle("held", side === from?.side && end === from?.end);
      if (fits) fitting.push(button);
    }
    const isLinked = (/** @type {HTMLElement} */ button) => Number(linked.has(button.dataset.end ?? ""));
    this.#candidates = fitting.sort((a, b) => isLinked(a) - isLinked(b));
  }

  /** @param {Point | undefined} point where the loose end is */
  stretch(point) {
    const fixed = this.from && this.#canvas.locate(this.from.end, this.from.side);
    if (!fixed || !point) return;
    this.#canvas.wires.showLoose(this.from?.side === "outputs" ? curve(fixed, point) : curve(point, fixed));
  }

  /** @param {1 | -1} way */
  focusNext(way) {
    const index = this.#candidates.indexOf(/** @type {HTMLButtonElement} */ (document.activeElement));
    const next = this.#candidates.at(index < 0 ? 0 : (index + way) % this.#candidates.length);
    const plug = plugAt(next ?? null);
    if (!next || !plug) {
      this.cancel();
      return this.#session.refuse("No other block has a port that fits this one. Add one first.");
    }
    next.focus();
    this.stretch(this.#canvas.locate(plug.end, plug.side));
  }

  /**
   * Ends on a port, or anywhere on a block that has a port which fits.
   * @param {Element | null} target
   */
  finish(target) {
    const { from } = this;
    const card = target?.closest(".block");
    const aimed = plugAt(target);
    const area = aimed && aimed.side !== from?.side ? target?.closest("button") : card;
    const partner = this.#candidates.find((button) => area?.contains(button))?.dataset.end;
    this.cancel();
    if (from && partner) {
      this.#session.change(connect(this.#session.skill, linkOf(from, partner)));
    } else if (from && card && card.getAttribute("data-block") !== blockOf(from.end)) {
      this.#session.refuse(
        "Those do not fit. A link goes from an output to an input of its type, and never in a circle.",
      );
    }
  }

  cancel() {
    this.from = undefined;
    this.#mark();
    this.#canvas.wires.showLoose("");
  }
}
