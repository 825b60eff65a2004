// What the agent works on at its heartbeats.

import { api } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { errorBeside, refusalIn } from "../shared/forms.js";
import { action } from "../shared/presses.js";
import { checkbox } from "./fields.js";
import { badge, card, item, removeButton, rows } from "./parts.js";
import { exact, time } from "./words.js";

/**
 * @param {Subject} subject
 * @returns {Panel}
 */
export function goals(subject) {
  const list = h("ul", { class: "records" });
  const hint = h("p", { class: "note" }, "No goals, so heartbeats cost nothing. With one, each costs a tick.");
  const show = rows(list, (/** @type {Goal & {isDue: boolean}} */ goal) => {
    const remove = removeButton(`Remove goal ${goal.id}`, `Remove this goal?\n\n${goal.text}`, async () => {
      await api("DELETE", `${subject.path}/goals/${goal.id}`);
      await subject.refresh();
    });
    const isDone = goal.status === "done";
    const when = [isDone ? "Done" : goal.when, goal.priority !== "normal" && ` · ${goal.priority} priority`];
    const lines = [
      h("p", { class: isDone ? "words muted" : "words" }, goal.text),
      h("p", { class: "note" }, goal.private && [badge("private", "info"), " "], when),
      !isDone && h("p", { class: "note" }, turns(goal)),
      goal.budget_sats !== null && h("p", { class: "note" }, spending(goal)),
      goal.progress && h("p", { class: "note words progress" }, goal.progress),
    ];
    return item(lines, remove);
  });

  const text = h("input", { required: true, placeholder: "A new goal", "aria-label": "New goal" });
  const schedule = h("input", { placeholder: "When, such as mon-fri at 9", "aria-label": "When it is due" });
  const privately = checkbox("Private", "It sees your notes, and can write only to you.");
  const budget = h("input", { placeholder: "Budget in sats, if any", "aria-label": "Budget", inputmode: "numeric" });
  const errors = { text: errorBeside(text), schedule: errorBeside(schedule), budget_sats: errorBeside(budget) };
  const onsubmit = action(async () => {
    const goal = { text: text.value, schedule: schedule.value, private: privately.input.checked };
    await api("POST", `${subject.path}/goals`, { ...goal, budget_sats: budget.value.trim() });
    for (const error of Object.values(errors)) error.show("");
    if (text.value === goal.text) form.reset(); // and not the next goal, typed meanwhile
    await subject.refresh();
  }, refusalIn(errors));
  // Once shown it stays, since the page would otherwise move under the next click.
  const terms = [schedule, errors.schedule.element, budget, errors.budget_sats.element, privately.element];
  const details = h("div", { class: "when", hidden: true }, terms);
  const form = h(
    "form",
    { class: "entry", onsubmit, onfocusin: () => details.toggleAttribute("hidden", false) },
    text,
    h("button", {}, "Add"),
    errors.text.element,
    details,
  );
  const controls = h("fieldset", {}, h("div", { class: "scroll" }, hint, list), form);
  return {
    element: card("Goals", null, controls),
    show(agent) {
      controls.disabled = Boolean(agent.status.stood_down);
      hint.hidden = agent.goals.length > 0;
      const dated = agent.goals.map((goal) => ({ ...goal, isDue: !goal.used_up && goal.due_at * 1000 <= Date.now() }));
      show(dated.toSorted((one, other) => Number(one.status === "done") - Number(other.status === "done")));
    },
  };
}

/** @param {Goal} goal */
function spending({ budget_sats, spent_sats, used_up }) {
  const words = `${exact(spent_sats)} of ${exact(budget_sats ?? 0)} sats spent`;
  return used_up ? [badge("used up", "warn"), " ", words] : words;
}

/** @param {Goal & {isDue: boolean}} goal */
function turns({ schedule, isDue, worked_at }) {
  const last = worked_at ? ["Last worked on ", time(worked_at)] : ["Not worked on yet"];
  return schedule && isDue ? ["Due now · ", ...last] : last;
}
