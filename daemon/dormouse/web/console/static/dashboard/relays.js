// How each of the agent's relays is doing.

import { h } from "../shared/dom.js";
import { card, rows, write } from "./parts.js";
import { counted, moment } from "./words.js";

/** @type {Record<string, string>} */
const TONES = { listening: "good", connected: "warn", connecting: "warn", down: "bad", auth_refused: "bad" };

/** @returns {Panel} */
export function relays() {
  const list = h("ul", { class: "records" });
  const saved = h("p", { class: "note" });
  const show = rows(list, (/** @type {Status["relays"][0]} */ relay) =>
    h(
      "li",
      { class: "record" },
      h("span", { title: relay.url }, relay.url),
      h("span", { class: `badge ${TONES[relay.state] ?? "plain"}` }, relay.state.replace("_", " ")),
      relay.words && h("p", { class: "note words" }, relay.words),
    ),
  );
  return {
    element: card("Relays", null, list, saved),
    show({ status }) {
      show(status.relays);
      const state = status.saved_at ? `State saved ${moment(status.saved_at)}` : "State not saved yet";
      write(saved, status.outbox ? `${state} · ${counted(status.outbox, "event")} to send` : state);
    },
  };
}
