// One agent's page: its heading, and under it one view at a time.

import { watch } from "../shared/api.js";
import { h, replace, sentence } from "../shared/dom.js";
import { approvals } from "./approvals.js";
import { booksView } from "./books.js";
import { documentsView } from "./documents.js";
import { memoryView } from "./memory.js";
import { overview } from "./overview.js";
import { remindersView } from "./reminders.js";
import { heading, warnings } from "./summary.js";
import { tabs } from "./tabs.js";
import { watchesView } from "./watches.js";

const FIRST_ROWS = { history: 50, ledger: 50, chat: 100 };
const VIEWS = {
  Overview: overview,
  Books: booksView,
  Watches: watchesView,
  Documents: documentsView,
  Memory: memoryView,
  Reminders: remindersView,
};

/**
 * @param {string} name
 * @param {() => void} onChange called when the operator has changed something
 */
export function agentPage(name, onChange) {
  /** @type {Subject} */
  const subject = {
    name,
    path: `/agents/${encodeURIComponent(name)}`,
    rows: { ...FIRST_ROWS },
    refresh() {
      onChange();
      return watching.refresh();
    },
  };
  /** @type {Panel[]} */
  const panels = [heading(subject), warnings(), approvals(subject), tabs(subject, VIEWS)];
  const problem = h("p", { class: "notice bad", role: "alert", hidden: true });
  const grid = h(
    "div",
    { class: "panels", hidden: true },
    panels.map((panel) => panel.element),
  );

  const watching = watch(
    () => `${subject.path}?history=${subject.rows.history}&ledger=${subject.rows.ledger}&chat=${subject.rows.chat}`,
    (/** @type {Agent} */ agent) => {
      problem.hidden = true;
      grid.hidden = false;
      for (const panel of panels) panel.show(agent);
    },
    {
      onError(error) {
        if (problem.textContent !== error.message.replaceAll("`", "")) replace(problem, sentence(error.message));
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
