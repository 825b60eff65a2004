// What became of each job, newest first. A row opens to show its steps.

import { h, sentence } from "../shared/dom.js";
import { action } from "../shared/presses.js";
import { badge, card, listEnd, rows, write } from "./parts.js";
import { openTrace } from "./trace.js";
import { capitalized, counted, exact, person, STATES, TONES, time, titleOf, unit } from "./words.js";

/** @typedef {HistoryEntry & {money: string, label?: string, tracing: boolean}} Row */

/**
 * @param {Subject} subject
 * @returns {Panel}
 */
export function ticks(subject) {
  const total = h("span", { class: "note" });
  const list = h("div", { class: "records" });
  const end = listEnd(subject, "history", "Nothing has happened yet.");
  const show = rows(list, (/** @type {Row} */ tick) => row(subject, tick));
  return {
    element: card("Ticks", total, h("div", { class: "scroll" }, list, end.element)),
    show({ history, status, traces, watch_labels }) {
      write(total, `${exact(status.tick_count)} with the model`);
      const shared = { money: unit(status), tracing: traces };
      show(folded(history).map((each) => ({ ...each, ...shared, label: watch_labels[each.sender] })));
      end.show(history.length);
    },
  };
}

/**
 * Free entries that repeat, as idle heartbeats do, take one row.
 * @param {HistoryEntry[]} history
 */
function folded(history) {
  /** @param {HistoryEntry} each */
  const kind = (each) => JSON.stringify([each.trigger, each.sender, each.outcome, each.detail, each.tools]);
  /** @type {HistoryEntry[]} */
  const found = [];
  for (const each of history.toReversed()) {
    const later = found.at(-1);
    const isPlain = !each.steps && !each.cost_msat && (!each.has_trace || each.outcome === "idle");
    if (later && isPlain && kind(later) === kind(each)) later.times += each.times;
    else found.push({ ...each });
  }
  return found;
}

/**
 * @param {Subject} subject
 * @param {Row} tick
 */
function row(subject, tick) {
  const state = tick.trigger === "lifecycle" ? STATES[/** @type {Status["state"]} */ (tick.outcome)] : undefined;
  const isWatch = tick.sender.startsWith("watch:");
  const title = isWatch ? capitalized(tick.label ?? tick.sender.replace(":", " ")) : titleOf(tick.trigger);
  const gist = tick.steps ? counted(tick.steps, "step") : tick.detail;
  const reasons = new Set(tick.tools.flatMap(({ name, reason }) => (reason ? [`${name}: ${reason}`] : [])));
  const cost = `${exact(tick.cost_msat / 1000)} ${tick.money}`;
  // The tick itself ends well when the model reports a payment that did not.
  const mishap = tick.tools.find(({ outcome }) => outcome === "failed");
  const [outcome, tone] = mishap
    ? [`${mishap.name} failed`, "bad"]
    : [state?.label ?? tick.outcome, state?.tone ?? TONES[tick.outcome] ?? "plain"];
  const summary = h(
    "summary",
    { class: "record" },
    h(
      "span",
      {},
      title,
      tick.sender && !isWatch && [tick.trigger === "outbox" ? " to " : " from ", person(tick.sender)],
      tick.times > 1 && ` × ${exact(tick.times)}`,
    ),
    badge(outcome, tone),
    h("span", { class: "note", title: gist }, time(tick.at), gist && [" · ", h("bdi", {}, gist)]),
    h("span", { class: "note" }, tick.cost_msat > 0 && cost),
    [...reasons].map((reason) => h("span", { class: "note reason" }, reason)),
  );
  const calls = tick.tools.map(({ name, outcome, reason }) =>
    h(
      "li",
      {},
      h("code", {}, name),
      " ",
      badge(outcome, TONES[outcome]),
      reason && h("p", { class: "note words" }, reason),
    ),
  );
  const steps = h(
    "div",
    { class: "steps" },
    h("p", { class: "words" }, tick.detail),
    calls.length > 0 && h("ol", { "aria-label": "Tool calls" }, calls),
    tick.trace_id && h("p", { class: "note" }, "In the log: trace ", h("code", {}, tick.trace_id)),
    tick.job_id && traceOffer(subject, tick),
  );
  return h("details", {}, summary, steps);
}

/**
 * @param {Subject} subject
 * @param {Row} tick
 */
function traceOffer(subject, { has_trace, tracing, trace_id, money }) {
  if (has_trace) {
    const onclick = action(() => openTrace(subject, trace_id, money));
    return h("button", { class: "compact", onclick }, "Open the trace");
  }
  const advice = tracing
    ? "It has no trace: it did not run while traces were on, or its trace has expired or been erased."
    : `To see the prompts and results of later jobs, run \`dormouse config ${subject.name} log.traces=true\`.`;
  return h("p", { class: "note" }, sentence(advice));
}
