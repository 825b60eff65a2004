// How an agent is doing: the panels that its page opens with, all fed from one call.

import { h } from "../shared/dom.js";
import { chat } from "./chat.js";
import { decisions } from "./decisions.js";
import { goals } from "./goals.js";
import { ledger } from "./ledger.js";
import { money } from "./money.js";
import { relays } from "./relays.js";
import { figures } from "./summary.js";
import { ticks } from "./ticks.js";

const PANELS = [figures, money, chat, ticks, ledger, goals, relays, decisions];

/**
 * @param {Subject} subject
 * @returns {View}
 */
export function overview(subject) {
  /** @type {Panel[]} */
  const panels = PANELS.map((make) => make(subject));
  const elements = panels.map((panel) => panel.element);
  return {
    element: h("div", { class: "panels" }, elements),
    show(agent) {
      for (const panel of panels) panel.show(agent);
    },
    stop() {
      for (const panel of panels) panel.stop?.();
    },
  };
}
