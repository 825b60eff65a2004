// The list of agents, and beside it the chosen one.

import { watch } from "../shared/api.js";
import { h, replace, sentence } from "../shared/dom.js";
import { chooseAgent, chosenAgent, start } from "../shared/shell.js";
import { dropError } from "../shared/toasts.js";
import { agentPage } from "./agent.js";
import { NOBODY, roster } from "./roster.js";

const LIST_MS = 2000;

start((main) => {
  const stage = h("div", { class: "stage", tabindex: -1 });
  const list = roster(choose, () => watching.refresh());
  /** @type {ReturnType<typeof agentPage> | undefined} */
  let page;
  let shown = NOBODY;

  /** @param {string} name */
  function choose(name) {
    if (name !== chosenAgent()) chooseAgent(name, { remember: true });
    follow();
  }

  function follow() {
    const name = chosenAgent() || shown.agents[0]?.name;
    if (name && !chosenAgent()) chooseAgent(name);
    list.show(shown, name);
    const waiting = shown.approvals;
    document.title = `${waiting ? `(${waiting}) ` : ""}${name ?? "Dashboard"} · Dormouse`;
    if (page && page.name === name) return;
    dropError();
    page?.stop();
    page = name ? agentPage(name, () => watching.refresh()) : undefined;
    replace(stage, page?.element ?? welcome());
    main.scrollTop = 0;
  }

  const watching = watch(
    () => `/roster?${list.query()}`,
    (found) => {
      shown = found;
      follow();
    },
    { everyMs: LIST_MS },
  );
  addEventListener("popstate", follow);
  const skip = h("button", { class: "skip", onclick: () => stage.focus() }, "Skip the list of agents");
  replace(main, skip, list.element, stage);
});

function welcome() {
  const advice =
    "Make one with `dormouse spawn NAME`, and it will show up here. With `--play-money` it needs no wallet.";
  return h("div", { class: "welcome" }, h("h1", {}, "No agents yet"), h("p", { class: "muted" }, sentence(advice)));
}
