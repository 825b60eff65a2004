// One job's trace: its prompts, the model's answers, tool calls, cost and events.

import { watch } from "../shared/api.js";
import { h, replace, sentence } from "../shared/dom.js";
import { closeButton, openDialog } from "./fields.js";
import { badge, rows } from "./parts.js";
import { capitalized, counted, exact, person, TONES, time, titleOf } from "./words.js";

const EVERY_MS = 3000;

/** @typedef {import("../shared/dom.js").Child} Child */

/**
 * It follows a job that is still running, and is emptied if the trace is erased meanwhile.
 * @param {Subject} subject
 * @param {string} id
 * @param {string} money
 */
export function openTrace(subject, id, money) {
  const facts = h("div", {}, h("p", { class: "muted" }, "Loading…"));
  const list = h("ol", { class: "entries", "aria-label": "Steps" });
  const show = rows(list, (/** @type {TraceEntry} */ entry) => {
    const [title, ...body] = told(entry, money);
    return h("li", {}, h("h3", {}, title, h("span", { class: "note" }, `+${entry.at.toFixed(2)} s`)), body.flat());
  });
  const content = h(
    "div",
    { class: "stack" },
    h("div", { class: "scroll", tabindex: 0 }, facts, list),
    h("div", { class: "buttons" }, closeButton("Close")),
  );
  const watching = watch(
    `${subject.path}/traces/${encodeURIComponent(id)}`,
    (/** @type {Trace} */ trace) => {
      replace(facts, summary(trace, money));
      show(withoutRepeats(trace.entries));
    },
    {
      everyMs: EVERY_MS,
      onError(error) {
        replace(facts, h("p", { class: "notice warn" }, sentence(error.message)));
        show([]);
      },
    },
  );
  openDialog(`Trace ${id}`, content, "trace").addEventListener("close", watching.stop);
}

/**
 * @param {Trace} trace
 * @param {string} money
 */
function summary(trace, money) {
  const outcome = (["done", "parked"].includes(trace.state) && trace.outcome) || "not done yet";
  const paid = trace.paid_msat > 0 && `, and ${exact(trace.paid_msat / 1000)} in payments`;
  const who = trace.sender && [" from ", person(trace.sender)];
  return [
    h("p", { class: "name" }, titleOf(trace.trigger), who, " ", badge(outcome, TONES[outcome])),
    h("p", { class: "words" }, trace.detail),
    h(
      "p",
      { class: "note" },
      [time(trace.began_at), ` · took ${exact(trace.seconds)} s · cost ${exact(trace.cost_msat / 1000)} ${money}`],
      [paid, " · kept until ", time(trace.expires_at)],
    ),
    trace.entries_left_out > 0 &&
      h("p", { class: "notice warn" }, `The trace was full. Entries left out: ${exact(trace.entries_left_out)}.`),
  ];
}

/**
 * Times count from the start, and a prompt holds only the messages that it adds to the one before.
 * @param {TraceEntry[]} entries
 */
function withoutRepeats(entries) {
  /** @type {unknown[]} */
  let known = [];
  return entries.map((entry) => {
    const at = entry.at - entries[0].at;
    if (entry.type !== "prompt") return { ...entry, at };
    const same = JSON.stringify(entry.messages.slice(0, known.length)) === JSON.stringify(known) ? known.length : 0;
    known = entry.messages;
    return { ...entry, at, same, messages: entry.messages.slice(same) };
  });
}

/**
 * @param {TraceEntry} entry
 * @param {string} money
 * @returns {(Child | Child[])[]} its title, and then its body
 */
function told(entry, money) {
  const { at, type, ...fields } = entry;
  switch (entry.type) {
    case "prompt":
      return [`Prompt to ${entry.model}`, ...promptOf(entry)];
    case "answer":
      return ["Model's answer", note(measures(entry, money)), quote("text", entry.text), calls(entry.tool_calls)];
    case "tool":
      return [
        ["Tool ", h("code", {}, entry.name), badge(entry.outcome, TONES[entry.outcome])],
        note([`${exact(entry.seconds)} s`, entry.reason]),
        quote("arguments", entry.arguments),
        quote(entry.untrusted ? "result, untrusted" : "result", entry.result),
      ];
    case "event":
      return [[`Event of kind ${entry.kind}`, entry.to && [" for ", person(entry.to)]].flat(), note([entry.id])];
    case "attempt":
      return [`Attempt ${entry.trace_id}`];
    case "end":
      return [`End: ${entry.outcome || "passed on"}`, quote("answer", entry.text)];
    default:
      return [capitalized(type), Object.entries(fields).map(([name, value]) => quote(name, `${value}`))];
  }
}

/** @param {Prompt} prompt */
function promptOf({ same = 0, messages, tools }) {
  const described = tools.map((each) => quote(each.name, `${each.description}\n${JSON.stringify(each.parameters)}`));
  return [
    same > 0 && note([`The ${counted(same, "message")} of the last prompt, and then:`]),
    ...messages.map(message),
    tools.length > 0 && fold(`${counted(tools.length, "tool")} offered`, described),
  ];
}

/** @param {PromptMessage} one */
function message({ role, content, tool_calls, pictures }) {
  if (role === "system") return fold(`System prompt, ${counted(content.length, "character")}`, [quote(role, content)]);
  const shown = pictures.map((each) => note([`A picture: ${each.media_type}, ${counted(each.bytes, "byte")}`]));
  return [quote(role, content), ...calls(tool_calls), ...shown];
}

/**
 * @param {ModelAnswer} answer
 * @param {string} money
 */
function measures({ seconds, prompt_tokens, completion_tokens, cost_msat, cut_off }, money) {
  return [
    `${exact(seconds)} s`,
    prompt_tokens > 0 && `${exact(prompt_tokens)} + ${exact(completion_tokens)} tokens`,
    cost_msat !== null && `${exact(cost_msat / 1000)} ${money}`,
    cut_off && "cut off",
  ];
}

/** @param {ToolCall[]} made */
const calls = (made) => made.map((call) => quote(`calls ${call.name}`, call.arguments || "{}"));

/** @param {Child[]} facts */
const note = (facts) => h("p", { class: "note words" }, facts.filter(Boolean).join(" · "));

/** @type {(title: string, body: Child[]) => HTMLElement} */
const fold = (title, body) => h("details", {}, h("summary", {}, title), body);

/**
 * In a box, so that no line of it can pass for the trace's own.
 * @param {string} label
 * @param {string} text
 */
function quote(label, text) {
  return (
    Boolean(text) && h("figure", {}, h("figcaption", { class: "note words" }, label), h("p", { class: "words" }, text))
  );
}
