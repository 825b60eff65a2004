// The top of an agent's page: who it is, what is wrong, and its main figures.

import { api } from "../shared/api.js";
import { h, icon, replace, sentence } from "../shared/dom.js";
import { action } from "../shared/presses.js";
import { openFunding } from "./funding.js";
import { copyButton, rows } from "./parts.js";
import { counted, departure, exact, isAwake, person, rough, runway, STATES, unit, untilSleep } from "./words.js";

const BOLT = "M13 2 4 14h7l-1 8 9-12h-7z";
const PAUSE = "M8 5v14m8-14v14";
const PLAY = "M7 4v16l13-8z";

/**
 * @param {Subject} subject
 * @returns {Panel}
 */
export function heading(subject) {
  /** @type {Status} */
  let status;
  const title = h("div", { class: "title" });
  const showTitle = rows(title, (/** @type {{text: string, tone?: string}} */ { text, tone }) =>
    tone ? h("span", { class: `badge ${tone}` }, text) : h("h1", {}, text),
  );
  const facts = h("div");
  const showFacts = rows(facts, (/** @type {{npub: string, model: string}} */ { npub, model }) =>
    h(
      "p",
      { class: "facts muted" },
      person(npub),
      copyButton("npub", npub),
      h("span", {}, model === "builtin" ? "Built-in model: rules, not an AI" : `Model: ${model}`),
    ),
  );
  const toggle = h("button", {
    onclick: action(async () => {
      await api("POST", `${subject.path}/${status.paused ? "resume" : "pause"}`);
      await subject.refresh();
    }),
  });
  const fund = h(
    "button",
    { class: "primary", onclick: action(() => openFunding(subject, status)) },
    icon(BOLT),
    "Fund",
  );
  return {
    element: h(
      "header",
      { class: "heading" },
      h("div", {}, title, facts),
      h("div", { class: "buttons" }, toggle, fund),
    ),
    show(agent) {
      if (status?.paused !== agent.status.paused) {
        replace(toggle, agent.status.paused ? [icon(PLAY), "Resume"] : [icon(PAUSE), "Pause"]);
      }
      status = agent.status;
      toggle.disabled = fund.disabled = Boolean(status.stood_down);
      const { label, tone } = STATES[status.state];
      const marks = [
        { text: status.name },
        { text: label, tone },
        status.paused && { text: "Paused", tone: "warn" },
        !status.running && { text: departure(status) || "Not running", tone: "bad" },
        status.play_money && { text: "Play money", tone: "play" },
      ];
      showTitle(marks.filter((mark) => mark !== false));
      showFacts([{ npub: status.npub, model: status.model }]);
    },
  };
}

/** @returns {Panel} */
export function warnings() {
  const element = h("ul", { class: "warnings", "aria-label": "Warnings" });
  const show = rows(element, (/** @type {string} */ text) => h("li", { class: "notice warn words" }, sentence(text)));
  // Approvals have a panel of their own.
  return {
    element,
    show: ({ status }) => show(status.warnings.filter((text) => !text.startsWith("Waiting for approval"))),
  };
}

/** @returns {Panel} */
export function figures() {
  const element = h("dl", { class: "figures" });
  const show = rows(element, (/** @type {string[]} */ [label, value, suffix, note]) =>
    h(
      "div",
      { class: "card" },
      h("dt", {}, label),
      h("dd", { class: "value" }, value, " ", h("small", {}, suffix)),
      h("dd", { class: "muted" }, note),
    ),
  );
  return {
    element,
    show({ status }) {
      const days = Math.round(status.measured_days * 10) / 10;
      // Under a day nothing is averaged: the figures are plain sums.
      const [per, measured] = days > 1 ? [" a day", `average over ${counted(days, "day")}`] : ["", "last 24 hours"];
      const [length, lengthUnit = ""] = runway(status.days_remaining).split(" ");
      show([
        ["Balance", exact(status.balance_sats), unit(status), balanceNote(status)],
        ["Runway", length, lengthUnit, runwayNote(status)],
        [`Earned${per}`, rough(status.measured_daily_income_sats), unit(status), measured],
        [`Spent${per}`, rough(status.measured_daily_burn_sats), unit(status), measured],
      ]);
    },
  };
}

/** @param {Status} status */
function balanceNote(status) {
  const terms = [
    status.provider_credit_sats && `${exact(status.provider_credit_sats)} at the provider`,
    status.owed_sats && `${exact(status.owed_sats)} owed`,
    status.reserved_sats && `${exact(status.reserved_sats)} reserved`,
  ].filter(Boolean);
  const where = terms.length ? [`${exact(status.wallet_sats)} in wallet`, ...terms].join(", ") : "all in the wallet";
  return status.customer_credit_sats
    ? `${where}; customers have ${exact(status.customer_credit_sats)} of credit`
    : where;
}

/** @param {Status} status */
function runwayNote(status) {
  if (status.sats_to_wake) return `${exact(status.sats_to_wake)} more to wake`;
  const pace = status.sats_to_active
    ? `${exact(status.sats_to_active)} more to be Active`
    : `at ${rough(status.daily_burn_sats)} a day`;
  return isAwake(status) ? `${untilSleep(status)}; ${pace}` : pace;
}
