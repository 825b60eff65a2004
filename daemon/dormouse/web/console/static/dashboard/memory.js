// The notes that an agent keeps, for its owner to read, correct and delete.

import { api } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { errorBeside, refusalIn } from "../shared/forms.js";
import { action } from "../shared/presses.js";
import { checkbox, dialogForm, labelled, openDialog } from "./fields.js";
import { liveView, pages } from "./live.js";
import { badge, card, iconButton, item, PENCIL, removeButton, rows, write } from "./parts.js";
import { counted, person, time } from "./words.js";

const NO_NOTES = "No notes. The agent makes one when it is told something worth remembering.";

/**
 * @param {Subject} subject
 * @returns {View}
 */
export function memoryView(subject) {
  const paging = pages("Search the notes", () => view.refresh());
  const own = checkbox("Leave out other people's");
  own.input.onchange = () => paging.turnTo(0);
  const finder = h("div", { class: "narrowing" }, paging.search, own.element);
  const count = h("span", { class: "note" });
  const hint = h("p", { class: "empty" });
  const list = h("ul", { class: "records" });
  const show = rows(list, (/** @type {Note} */ note) => {
    const path = `${subject.path}/notes/${encodeURIComponent(note.id)}`;
    const correct = action(() =>
      openCorrection(note, async (text) => {
        await api("PUT", path, { text });
        await view.refresh();
      }),
    );
    const remove = removeButton(`Delete note ${note.id}`, `Delete this note?\n\n${note.text}`, async () => {
      await api("DELETE", path);
      await view.refresh();
    });
    return item(lines(note), iconButton(`Correct note ${note.id}`, PENCIL, correct), remove);
  });

  const text = h("textarea", { required: true, rows: 3, "aria-label": "New note", placeholder: "Something to know" });
  const error = errorBeside(text);
  const onsubmit = action(
    async () => {
      const sent = text.value;
      await api("POST", `${subject.path}/notes`, { text: sent });
      if (text.value === sent) text.value = "";
      paging.search.value = "";
      await paging.turnTo(0);
    },
    refusalIn({ text: error }),
  );
  const reach = h("p", { class: "note" }, "It goes to the owner's private conversation. Strangers never see it.");
  const submit = h("button", { class: "primary" }, "Add the note");
  const form = h("form", { class: "stack", onsubmit }, text, error.element, reach, submit);

  /** @param {{notes: Note[], total: number}} answer */
  function draw({ notes, total }) {
    const isNarrowed = Boolean(paging.search.value) || own.input.checked;
    show(notes);
    paging.show(total);
    write(count, total ? counted(total, "note") : "");
    write(hint, isNarrowed ? "No note matches." : NO_NOTES);
    hint.hidden = total > 0;
    finder.hidden = total === 0 && !isNarrowed;
  }

  const content = h(
    "div",
    { class: "split" },
    card("Add to its notes", null, h("fieldset", {}, form)),
    card("Memory", count, finder, hint, h("fieldset", {}, list), paging.turner),
  );
  const view = liveView(() => `${subject.path}/notes?${paging.query()}&own=${own.input.checked}`, draw, content);
  return view;
}

/** @param {Note} note */
function lines(note) {
  const facts = h(
    "p",
    { class: "note" },
    note.untrusted && [badge("untrusted", "warn", "It was made after reading others' words"), " "],
    time(note.at),
    " · from ",
    origin(note.whose),
    note.public && ", in public",
    note.expires_at !== null && [" · until ", time(note.expires_at)],
    ` · ${note.id}`,
  );
  return [h("p", { class: "words" }, note.text), facts];
}

/** @param {string} whose */
function origin(whose) {
  if (whose === "owner") return "the owner's conversation";
  return whose.startsWith("goal") ? `work on ${whose}` : person(whose);
}

/**
 * @param {Note} note
 * @param {(text: string) => Promise<void>} save
 */
function openCorrection(note, save) {
  const text = h("textarea", { required: true, rows: 5 });
  text.value = note.text;
  const effect = h("p", { class: "note" }, "It gets today's date, and counts as the owner's own words.");
  openDialog(
    `Correct note ${note.id}`,
    dialogForm([labelled("Text", text), effect], "Save", () => save(text.value)),
  );
}
