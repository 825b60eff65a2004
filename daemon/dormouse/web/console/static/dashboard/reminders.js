// The fixed texts that an agent sends its owner at set times.

import { api } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { errorBeside, refusalIn } from "../shared/forms.js";
import { action } from "../shared/presses.js";
import { toast } from "../shared/shell.js";
import { labelled } from "./fields.js";
import { liveView } from "./live.js";
import { badge, card, item, removeButton, rows, write } from "./parts.js";

/**
 * @param {Subject} subject
 * @returns {View}
 */
export function remindersView(subject) {
  const hint = h("p", { class: "empty" }, "No reminders. One calls no model, and costs nothing.");
  const list = h("ul", { class: "records" });
  const show = rows(list, (/** @type {Reminder} */ { id, text, when, untrusted }) => {
    const cancel = removeButton(`Cancel reminder ${id}`, `Cancel this reminder?\n\n${text}`, async () => {
      await api("DELETE", `${subject.path}/reminders/${id}`);
      await view.refresh();
    });
    const mark = untrusted && [badge("untrusted", "warn", "It was set after reading others' words"), " "];
    return item([h("p", { class: "words" }, text), h("p", { class: "note" }, mark, when)], cancel);
  });

  const text = h("input", { required: true, placeholder: "Water the plants" });
  const schedule = h("input", { required: true, placeholder: "tomorrow at 9" });
  const errors = { text: errorBeside(text), schedule: errorBeside(schedule) };
  const advice = h("p", { class: "note" });
  const onsubmit = action(async () => {
    const wanted = { text: text.value, schedule: schedule.value };
    const added = await api("POST", `${subject.path}/reminders`, wanted);
    for (const error of Object.values(errors)) error.show("");
    if (text.value === wanted.text) form.reset();
    toast(`The reminder is set: ${added.when}.`);
    await view.refresh();
  }, refusalIn(errors));
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { class: "stack", onsubmit },
    labelled("Text", text),
    errors.text.element,
    labelled("When", schedule),
    errors.schedule.element,
    advice,
    h("button", { class: "primary" }, "Set the reminder"),
  );

  /** @param {{reminders: Reminder[], timezone: string, has_owner: boolean}} answer */
  function draw({ reminders, timezone, has_owner }) {
    show(reminders);
    hint.hidden = reminders.length > 0;
    const delivery = has_owner ? "The owner gets it as a DM." : "The agent has no owner, so it comes in the chat.";
    write(advice, `Also "in 90 minutes", "mon-fri at 9" or cron. Times are in ${timezone}. ${delivery}`);
  }

  const content = h(
    "div",
    { class: "split" },
    card("Set a reminder", null, h("fieldset", {}, form)),
    card("Reminders", null, hint, h("fieldset", {}, list)),
  );
  const view = liveView(() => `${subject.path}/reminders`, draw, content);
  return view;
}
