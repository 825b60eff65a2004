// The forms for a watch and a hook, new or to be edited.

import { h } from "../shared/dom.js";
import { checkbox, dialogForm, labelled, options } from "./fields.js";
import { write } from "./parts.js";

/** @type {Record<string, {label: string, example: string, key: string}>} */
const SOURCES = {
  hashtag: { label: "Hashtags", example: "nostr, bitcoin", key: "hashtags" },
  author: { label: "Authors", example: "npub1…, npub1…", key: "authors" },
  feed: { label: "Feed", example: "example.com/feed.xml", key: "feed" },
};
const ACTS = {
  reply: "Reply",
  react: "React",
  repost: "Repost",
  post: "Post",
  owner: "Tell the owner",
  read: "Read pages and notes",
};
const ON_NOTES = ["reply", "react", "repost"];
const AT_SET_TIMES = "schedule";

/**
 * @param {Watches} known
 * @param {(wanted: object) => Promise<void>} send
 * @param {Watch} [old]
 */
export function watchForm(known, send, old) {
  const kinds = Object.entries(SOURCES).map(([value, { label }]) => h("option", { value }, label));
  const kind = h("select", { onchange: adapt }, kinds);
  const source = h("input", { required: true, autocapitalize: "none", spellcheck: "false" });
  const sourceField = labelled("", source);
  const pace = h("select", { onchange: adapt }, options({ every: "As items come", [AT_SET_TIMES]: "At set times" }));
  const every = h("input", { type: "number", min: 1 });
  const schedule = h("input", { required: true, placeholder: "daily at 08:00" });
  const [everyField, scheduleField] = [labelled("Seconds apart, at least", every), labelled("When", schedule)];
  const task = taskFields(known, old);
  if (old) {
    kind.value = old.kind;
    source.value = old.sources.join(", ");
    pace.value = old.schedule ? AT_SET_TIMES : "every";
    every.value = `${old.every_seconds ?? ""}`;
    schedule.value = old.schedule ?? "";
  }

  function adapt() {
    write(sourceField.children[0], SOURCES[kind.value].label);
    source.placeholder = SOURCES[kind.value].example;
    every.placeholder = `${known.defaults.every_seconds[kind.value]}`;
    offer(everyField, pace.value !== AT_SET_TIMES);
    offer(scheduleField, pace.value === AT_SET_TIMES);
    task.offerNotes(kind.value !== "feed");
  }

  adapt();
  const fields = [
    h("div", { class: "pair" }, labelled("Source", kind), sourceField),
    ...task.elements,
    h("div", { class: "pair" }, labelled("Batches", pace), everyField, scheduleField),
    task.budget,
  ];
  return dialogForm(fields, old ? "Save" : "Add the watch", () =>
    send({
      [SOURCES[kind.value].key]: kind.value === "feed" ? source.value : [source.value],
      ...(pace.value === AT_SET_TIMES ? { schedule: schedule.value } : { every: numberIn(every) }),
      ...task.read(),
    }),
  );
}

/**
 * @param {Watches} known
 * @param {(wanted: object) => Promise<void>} send
 * @param {Hook} [old]
 */
export function hookForm(known, send, old) {
  const name = h("input", { required: true, placeholder: "ci", autocapitalize: "none", spellcheck: "false" });
  const task = taskFields(known, old);
  task.offerNotes(false);
  const fields = [...task.elements, task.budget];
  if (old) return dialogForm(fields, "Save", () => send(task.read()));
  return dialogForm([labelled("Name", name), ...fields], "Add the hook", () =>
    send({ name: name.value, ...task.read() }),
  );
}

/**
 * What is done with new items, with which rights and for how much.
 * @param {Watches} known
 * @param {Watched} [old]
 */
function taskFields(known, old) {
  const skills = [...new Set([...known.skills, ...(old?.skill ? [old.skill] : [])])];
  const instruction = h("textarea", { required: true, rows: 3, placeholder: "What to do with new items" });
  const instructionField = labelled("Instruction", instruction);
  /** @type {HTMLSelectElement} */
  const skill = h(
    "select",
    { onchange: () => offer(instructionField, !skill.value) },
    h("option", { value: "" }, "The model, by an instruction"),
    skills.map((name) => h("option", { value: name }, `The skill /${name}`)),
  );
  const skillField = labelled("Handled by", skill);
  skillField.hidden = skills.length === 0;
  const acts = Object.entries(ACTS).map(([word, label]) => ({ word, ...checkbox(label) }));
  // Reading can carry an item's words out in an address, so it has to be asked for.
  for (const { word, input } of acts) input.checked = old ? old.allow.includes(word) : word !== "read";
  const rights = h(
    "fieldset",
    { class: "rights" },
    h("legend", {}, "It may"),
    acts.map(({ element }) => element),
    h("p", { class: "note" }, "It can never pay or set a goal, and it sees nothing private."),
  );
  const budget = h("input", { type: "number", min: 0, placeholder: known.defaults.daily_sats, value: old?.daily_sats });
  instruction.value = old?.do ?? "";
  skill.value = old?.skill ?? "";
  offer(instructionField, !skill.value);
  return {
    elements: [skillField, instructionField, rights],
    budget: labelled("Sats a day, at most", budget),
    /** @param {boolean} bringsNotes */
    offerNotes(bringsNotes) {
      for (const { word, element } of acts) offer(element, bringsNotes || !ON_NOTES.includes(word));
    },
    read() {
      const allowed = acts.filter(({ input }) => input.checked && !input.disabled).map(({ word }) => word);
      return {
        ...(skill.value ? { skill: skill.value } : { do: instruction.value }),
        allow: allowed.length ? allowed : ["none"],
        daily_sats: numberIn(budget),
      };
    },
  };
}

/**
 * A field that does not apply is hidden, and switched off so that the browser does not ask for it.
 * @param {HTMLElement} field
 * @param {boolean} applies
 */
function offer(field, applies) {
  field.hidden = !applies;
  field.querySelector("input, textarea")?.toggleAttribute("disabled", !applies);
}

/** @param {HTMLInputElement} field empty for the default, which its placeholder shows */
const numberIn = (field) => Number(field.value || field.placeholder);
