// A month's report, and who has credit.

import { h, sentence } from "../shared/dom.js";
import { liveView, pages } from "./live.js";
import { card, copyButton, rows, write } from "./parts.js";
import { counted, exact, person } from "./words.js";

const MONTH = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "long", timeZone: "UTC" });

/**
 * @param {Subject} subject
 * @returns {View}
 */
export function booksView(subject) {
  let file = { name: "", text: "" };
  const month = h("select", { "aria-label": "Month", onchange: () => view.refresh() });
  const showMonths = rows(month, (/** @type {string} */ value) =>
    h("option", { value }, MONTH.format(new Date(value))),
  );
  const download = h("button", { onclick: save }, "Download CSV");
  const span = h("p", { class: "note" });
  const profit = table();
  const balance = table();
  const notes = h("div", { class: "stack" });
  const showNotes = rows(notes, (/** @type {string} */ text) => h("p", { class: "note" }, text));
  const skills = table("Skill", "Sales", "Revenue", "Courtesy");
  const noSales = h("p", { class: "empty" }, "Nothing was sold in this month.");
  const credits = table("Customer", "Bought", "Courtesy");
  const noCredit = h("p", { class: "empty" });
  const paging = pages("Find by a whole npub", () => view.refresh());
  const advice = `Bought credit can be paid back: \`dormouse credit refund ${subject.name} NPUB\`. A zap or a grant gives courtesy credit, which cannot.`;

  function save() {
    const href = URL.createObjectURL(new Blob([file.text], { type: "text/csv" }));
    h("a", { href, download: file.name }).click();
    URL.revokeObjectURL(href);
  }

  /** @param {Books} answer */
  function draw({ report, csv, months, credits: held, total }) {
    file = { name: `${report.agent}-${report.from.slice(0, 7)}.csv`, text: csv };
    showMonths(months);
    month.value ||= months[0];
    write(span, `${report.from} to ${report.to}, UTC, in ${report.play_money ? "play sats" : "sats"}`);
    /** @param {string[]} sections */
    const lines = (...sections) =>
      report.lines
        .filter((line) => sections.includes(line.section))
        .map((line) => ({ name: line.label, figures: [exact(line.sats)], isTotal: line.is_total }));
    profit.show(lines("revenue", "costs", "profit"));
    balance.show(lines("balance", "customers"));
    showNotes(report.notes);
    skills.show(
      report.revenue_by_skill.map((each) => ({
        name: each.skill,
        figures: [each.sales ? exact(each.sales) : "?", exact(each.sats), exact(each.courtesy_sats)],
      })),
    );
    noSales.hidden = report.revenue_by_skill.length > 0;
    credits.show(held.map((each) => ({ npub: each.npub, figures: [each.bought_sats, each.courtesy_sats].map(exact) })));
    noCredit.hidden = held.length > 0;
    write(noCredit, paging.search.value.trim() ? "No customer with that npub has credit." : "No customer has credit.");
    write(count, counted(total, "customer"));
    paging.show(total);
  }

  const count = h("span", { class: "note" });
  const content = h(
    "div",
    { class: "stack" },
    h("div", { class: "narrowing" }, month, download, span),
    h(
      "div",
      { class: "halves" },
      card("Profit", null, profit.element),
      card("From profit to balance", null, balance.element, notes),
      card("Sales by skill", null, noSales, skills.element),
      card(
        "Customers' credit today",
        count,
        paging.search,
        noCredit,
        credits.element,
        paging.turner,
        h("p", { class: "note words" }, sentence(advice)),
      ),
    ),
  );
  const path = () => `${subject.path}/books?${paging.query()}${month.value && `&month=${month.value}`}`;
  const view = liveView(path, draw, content);
  return view;
}

/**
 * Each row is a name or an npub, and then figures. With no rows it is hidden.
 * @param {string[]} headings
 */
function table(...headings) {
  /** @typedef {{name?: string, npub?: string, figures: string[], isTotal?: boolean}} Row */
  const body = h("tbody");
  const head = headings.map((text) => h("th", { scope: "col" }, text));
  const element = h("table", { class: "sums" }, head.length > 0 && h("thead", {}, h("tr", {}, head)), body);
  const show = rows(body, (/** @type {Row} */ { name, npub, figures, isTotal }) =>
    h(
      "tr",
      { class: isTotal && "total" },
      h("th", { scope: "row" }, npub ? [person(npub), copyButton("npub", npub)] : name),
      figures.map((text) => h("td", {}, text)),
    ),
  );
  return {
    element,
    /** @param {Row[]} items */
    show(items) {
      show(items);
      element.hidden = items.length === 0;
    },
  };
}
