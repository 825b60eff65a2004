// Every agent's state and time until sleep. Only a page of them is fetched, however many there are.

import { h } from "../shared/dom.js";
import { rows, write } from "./parts.js";
import { compact, counted, departure, exact, STATES, unit, untilSleep } from "./words.js";

const PAGE = 100;
const MOST = 1000; // that the API gives at once
const TYPING_MS = 150;
const FEW = 6; // these need no search
const FULL_DAYS = 30;

const ORDERS = ["Name", "Sleep", "Approvals"];

/** @type {Roster} */
export const NOBODY = { agents: [], found: 0, total: 0, approvals: 0, most_approvals: null };

/**
 * The approvals of an agent that has left cannot be answered here.
 * @param {AgentLine} agent
 */
const answerable = (agent) => (agent.stood_down ? 0 : agent.approvals);

/**
 * @param {(name: string) => void} choose
 * @param {() => Promise<void>} refresh
 */
export function roster(choose, refresh) {
  let shown = NOBODY;
  /** @type {string | undefined} */
  let chosen;
  let limit = PAGE;
  let timer = 0;

  const count = h("span", { class: "muted" });
  const search = h("input", {
    type: "search",
    placeholder: "Search",
    title: "By name or state",
    "aria-label": "Find agents",
    maxlength: 200,
    oninput,
  });
  const options = ORDERS.map((name) => h("option", {}, name));
  const order = h("select", { "aria-label": "Sort by", onchange: anew }, options);
  const finder = h("div", { class: "finder" }, search, order);
  const list = h("ul");
  const more = h("button", { class: "quiet more", onclick: showMore }, "Show more");
  const rest = h("p", { class: "note" }, "Search to find the others.");
  const lines = h("div", { class: "lines" }, list, more, rest);
  const waiting = h("button", { class: "waiting warn", onclick: showWaiting });
  const showLines = rows(list, line);

  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(anew, TYPING_MS);
  }

  async function anew() {
    limit = PAGE;
    await refresh();
    lines.scrollTo(0, 0);
  }

  function showWaiting() {
    search.value = "";
    order.value = "Approvals";
    anew();
    if (shown.most_approvals) choose(shown.most_approvals);
  }

  function showMore() {
    limit = Math.min(limit + PAGE, MOST);
    refresh();
  }

  function draw() {
    const { agents, found, total, approvals } = shown;
    const wanted = search.value.trim();
    showLines(agents.map((agent) => ({ ...agent, isChosen: agent.name === chosen })));
    write(count, wanted ? `${exact(found)} of ${exact(total)}` : exact(total));
    write(waiting, `${counted(approvals, "approval")} waiting`);
    waiting.hidden = approvals === 0 || total === 1;
    finder.hidden = total <= FEW && !wanted && order.value === "Name";
    more.hidden = found <= agents.length || agents.length >= MOST;
    rest.hidden = found <= agents.length || agents.length < MOST;
    element.hidden = total === 0;
    element.classList.toggle("lone", total === 1 && agents[0]?.name === chosen);
  }

  /** @param {AgentLine & {isChosen: boolean}} agent */
  function line(agent) {
    /** @param {MouseEvent} event */
    function onclick(event) {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      choose(agent.name);
    }
    const gauge = h("span", { class: "gauge" });
    gauge.style.setProperty("--full", `${Math.min(1, (agent.days_to_sleep ?? FULL_DAYS) / FULL_DAYS) * 100}%`);
    const link = h(
      "a",
      {
        id: `agent-${agent.name}`,
        class: agent.running ? STATES[agent.state].tone : "plain",
        href: `?agent=${encodeURIComponent(agent.name)}`,
        "aria-current": String(agent.isChosen),
        onclick,
      },
      h("strong", {}, agent.name),
      h("span", { class: "state" }, standing(agent)),
      h("span", { class: "muted" }, `${compact(agent.balance_sats)} ${unit(agent)}`),
      h("span", { class: "muted" }, !agent.stood_down && untilSleep(agent)),
      gauge,
      answerable(agent) > 0 && h("span", { class: "badge warn" }, `${counted(agent.approvals, "approval")} waiting`),
    );
    return h("li", {}, link);
  }

  const heading = h("header", {}, h("h2", {}, "Agents"), count);
  const element = h("nav", { class: "roster", "aria-label": "Agents", hidden: true }, heading, waiting, finder, lines);
  return {
    element,
    query: () => new URLSearchParams({ words: search.value, order: order.value.toLowerCase(), limit: `${limit}` }),
    /**
     * @param {Roster} answer
     * @param {string | undefined} name of the chosen one
     */
    show(answer, name) {
      const isNew = name !== chosen;
      shown = answer;
      chosen = name;
      draw();
      if (isNew) list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
    },
  };
}

/** @param {AgentLine} agent */
function standing(agent) {
  return (
    departure(agent) || STATES[agent.state].label + (agent.running ? (agent.paused ? ", paused" : "") : ", stopped")
  );
}
