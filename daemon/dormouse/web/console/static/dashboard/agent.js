// One agent's page: its panels, all fed from one call.

import { watch } from "../shared/api.js";
import { h, replace, sentence } from "../shared/dom.js";
import { approvals } from "./approvals.js";
import { chat } from "./chat.js";
import { goals } from "./goals.js";
import { ledger } from "./ledger.js";
import { money } from "./money.js";
import { relays } from "./relays.js";
import { figures, heading, warnings } from "./summary.js";
import { ticks } from "./ticks.js";

const FIRST_ROWS = 50;

/**
 * @param {string} name
 * @param {() => void} onChange called when the operator has changed something
 */
export function agentPage(name, onChange) {
  /** @type {Subject} */
  const subject = {
    name,
    path: `/agents/${encodeURIComponent(name)}`,
    rows: { history: FIRST_ROWS, ledger: FIRST_ROWS },
    refresh() {
      onChange();
      return watching.refresh();
    },
  };
  /** @type {Panel[]} */
  const panels = [heading, warnings, approvals, figures, money, chat, ticks, ledger, goals, relays].map((make) =>
    make(subject),
  );
  const problem = h("p", { class: "notice bad", role: "alert", hidden: true });
  const grid = h(
    "div",
    { class: "panels", hidden: true },
    panels.map((panel) => panel.element),
  );

  const watching = watch(
    () => `${subject.path}?history=${subject.rows.history}&ledger=${subject.rows.ledger}`,
    (/** @type {Agent} */ agent) => {
      problem.hidden = true;
      grid.hidden = false;
      document.title = `${agent.approvals.length ? `(${agent.approvals.length}) ` : ""}${agent.status.name} · Dormouse`;
      for (const panel of panels) panel.show(agent);
    },
    {
      onError(error) {
        if (problem.hidden) replace(problem, sentence(error.message));
        problem.hidden = false;
        grid.hidden ||= error.status === 404;
      },
    },
  );
  return {
    name,
    element: h("div", { class: "agent" }, problem, grid),
    stop() {
      watching.stop();
      for (const panel of panels) panel.stop?.();
    },
  };
}
