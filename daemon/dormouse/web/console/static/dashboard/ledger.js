// Every sat that came, went or is owed, newest first.

import { h } from "../shared/dom.js";
import { card, listEnd, rows, write } from "./parts.js";
import { exact, person, signed, time, unit } from "./words.js";

/** @type {Record<string, string>} */
const KINDS = {
  opening: "Opening balance",
  income: "Received",
  outflow: "Paid",
  thinking: "Thinking",
  write_off: "Written off",
  credit: "Provider's credit",
};

/**
 * @param {Subject} subject
 * @returns {Panel}
 */
export function ledger(subject) {
  const money = h("span", { class: "note" });
  const list = h("ul", { class: "records" });
  const end = listEnd(subject, "ledger", "No money has moved yet.");
  const show = rows(list, row);
  return {
    element: card("Ledger", money, h("div", { class: "scroll", tabindex: 0 }, list, end.element)),
    show({ ledger, status, watch_labels }) {
      write(money, `in ${unit(status)}`);
      show(ledger.toReversed().map((entry) => ({ ...entry, who: watch_labels[entry.who] ?? entry.who })));
      end.show(ledger.length);
    },
  };
}

/** @param {Entry} entry */
function row(entry) {
  const sats = (entry.wallet_msat || entry.credit_msat - entry.owed_msat) / 1000;
  const word = { income: " from ", outflow: " to " }[entry.kind] ?? " for ";
  const aside = entry.fee_msat ? `with ${exact(entry.fee_msat / 1000)} in fees` : entry.owed_msat > 0 && "owed";
  return h(
    "li",
    { class: "record" },
    h("span", {}, KINDS[entry.kind] ?? entry.kind, entry.who && [word, person(entry.who)]),
    h("span", { class: sats > 0 ? "amount gain" : "amount" }, signed(sats)),
    h("span", { class: "note" }, time(entry.at), entry.why && [" · ", h("bdi", {}, entry.why)]),
    h("span", { class: "note" }, aside),
  );
}
