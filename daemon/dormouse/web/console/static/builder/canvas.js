// Draws the session's skill, touching only what changed.

import { h } from "../shared/dom.js";
import { Card } from "./card.js";
import { around, boxOf, portAt } from "./geometry.js";
import { blockOf, keyOf, own, portOf } from "./graph.js";
import { Viewport } from "./viewport.js";
import { Wires } from "./wires.js";

/** @import { Session } from "./session.js" */
/** @import { Block, Problem, Side, Skill } from "./types.js" */

const REASON = 40; // room under a block for what is wrong with it
const SMALL_ZOOM = 0.62; // below it the words that matter most are set larger
const FAR_ZOOM = 0.3; // below it small print cannot be read, and only slows the drawing

export class Canvas {
  wires = new Wires();
  zoomLabel = h("span", { class: "zoom" }, "100%");
  #blocks = h("div");
  world = h("div", { class: "world" }, this.wires.lines, this.#blocks, this.wires.chips);
  element = h(
    "div",
    { class: "canvas", role: "application", "aria-label": "Canvas. Press ? for its keys.", tabindex: 0 },
    this.world,
  );
  viewport = new Viewport(this.element, this.world, (zoom) => {
    this.zoomLabel.textContent = `${Math.round(zoom * 100)}%`;
    this.element.classList.toggle("small", zoom < SMALL_ZOOM);
    this.element.classList.toggle("far", zoom < FAR_ZOOM);
  });
  /** @type {Map<string, Card>} */ #cards = new Map();
  /** @type {Map<string, Block>} */ #placed = new Map();
  /** @type {Card | undefined} */ #tabbable;
  #session;

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
    // On a phone the canvas changes size with the state.
    new ResizeObserver(() => {
      if (this.viewport.isFitted || !session.isEditable) this.fit();
      else this.reveal([...session.selected][0]);
    }).observe(this.element);
  }

  draw() {
    const { skill, workspace, run, selected, selectedLink, kindOf, portsOf } = this.#session;
    this.place(skill);
    const linked = new Set(skill.links.map(({ to }) => to));
    /** @type {Map<string | null, Problem[]>} */
    const problems = new Map();
    for (const each of workspace.problems) problems.set(each.block, [...(problems.get(each.block) ?? []), each]);
    for (const block of skill.blocks) {
      const card = this.#cardFor(block.id);
      card.element.classList.toggle("selected", selected.has(block.id));
      card.draw(block, {
        kind: kindOf(block),
        ports: portsOf(block),
        linked,
        problems: problems.get(block.id) ?? [],
        progress: own(run?.blocks, block.id),
        error: run?.error_block === block.id ? run.error : undefined,
      });
    }
    const faulty = new Set(workspace.problems.flatMap(({ link }) => (link ? keyOf(link) : [])));
    this.wires.draw(skill.links, { selected: selectedLink, faulty, values: run?.values });
    const tabbable = this.#cards.get([...selected].at(-1) ?? skill.blocks[0]?.id);
    if (tabbable !== this.#tabbable) {
      this.#tabbable?.setTabbable(false);
      tabbable?.setTabbable(true);
      this.#tabbable = tabbable;
    }
  }

  /**
   * Positions alone, which is all that a drag changes from frame to frame.
   * @param {Skill} skill
   */
  place(skill) {
    this.#placed = new Map(skill.blocks.map((block) => [block.id, block]));
    for (const [id, card] of this.#cards) {
      if (this.#placed.has(id)) continue;
      if (card.element.contains(document.activeElement)) this.element.focus();
      card.element.remove();
      this.#cards.delete(id);
    }
    for (const block of skill.blocks) this.#cardFor(block.id).place(block);
    this.wires.place(skill.links, this.locate);
  }

  /**
   * @param {string} end
   * @param {Side} side
   */
  locate = (end, side) => {
    const block = this.#placed.get(blockOf(end));
    return block && portAt(block, this.#session.portsOf(block), side, portOf(end));
  };

  /** @param {Block} block */
  boxOf = (block) => boxOf(block, this.#session.portsOf(block));

  fit() {
    this.viewport.fit(around(this.#session.skill.blocks.map(this.boxOf)));
  }

  /** @param {string} id */
  reveal(id) {
    const block = this.#placed.get(id);
    if (!block) return;
    const box = this.boxOf(block);
    this.viewport.reveal({ ...box, height: box.height + REASON });
  }

  /**
   * Selects the block and brings it into view.
   * @param {string} id
   */
  goTo(id) {
    this.#session.select([id]);
    this.reveal(id);
    this.#cards.get(id)?.element.focus();
  }

  /** @param {string} id */
  #cardFor(id) {
    let card = this.#cards.get(id);
    if (!card) {
      card = new Card(id);
      this.#cards.set(id, card);
      this.#blocks.append(card.element);
    }
    return card;
  }
}
