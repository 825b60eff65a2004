// The documents that an agent answers from, and a search of them as the agent would make it.

import { api } from "../shared/api.js";
import { h, replace } from "../shared/dom.js";
import { action } from "../shared/presses.js";
import { checkbox } from "./fields.js";
import { liveView, pages } from "./live.js";
import { badge, card, item, removeButton, rows, write } from "./parts.js";
import { uploads } from "./uploads.js";
import { counted, exact, time } from "./words.js";

/**
 * @param {Subject} subject
 * @returns {View}
 */
export function documentsView(subject) {
  const paging = pages("Find by name", () => view.refresh());
  const count = h("span", { class: "note" });
  const hint = h("p", { class: "empty" });
  const list = h("ul", { class: "records" });
  const search = passageSearch(subject);

  function changed() {
    search.clear();
    return view.refresh();
  }

  const adding = uploads(subject, changed);
  const show = rows(list, (/** @type {HeldDocument} */ held) => {
    const question = `Remove ${held.source}? The agent will no longer answer from it.`;
    const remove = removeButton(`Remove ${held.source}`, question, async () => {
      await api("DELETE", `${subject.path}/documents?${new URLSearchParams({ source: held.source })}`);
      await changed();
    });
    return item(lines(held), remove);
  });

  /** @param {{documents: HeldDocument[], total: number, max_upload_bytes: number}} answer */
  function draw({ documents, total, max_upload_bytes }) {
    const isNarrowed = Boolean(paging.search.value);
    show(documents);
    paging.show(total);
    adding.setLimit(max_upload_bytes);
    write(count, total ? exact(total) : "");
    write(hint, isNarrowed ? "No document has such a name." : "No documents. Add some, and answers draw on them.");
    hint.hidden = total > 0;
    paging.search.hidden = search.element.hidden = total === 0 && !isNarrowed;
  }

  const held = card("Documents", count, paging.search, hint, h("fieldset", {}, list), paging.turner);
  const content = h("div", { class: "split" }, adding.element, h("div", { class: "stack" }, search.element, held));
  const view = liveView(() => `${subject.path}/documents?${paging.query()}`, draw, content);
  return view;
}

/** @param {HeldDocument} held */
function lines(held) {
  const marks = [
    held.missing && badge("missing", "bad"),
    held.public ? badge("public", "warn", "Anyone's answers draw on it") : badge("private"),
    held.trusted && badge("trusted", "info", "It counts as the owner's own words"),
  ];
  const size = held.missing ? "Add it again: a revival brings only its name" : counted(held.passages, "passage");
  return [
    h("p", { class: "name marked" }, h("bdi", {}, held.source), marks),
    h("p", { class: "note words" }, `${size} · `, time(held.added_at), " · ", h("bdi", {}, held.path ?? "an upload")),
  ];
}

/** @param {Subject} subject */
function passageSearch(subject) {
  const words = h("input", { required: true, maxlength: 1000, placeholder: "A question", "aria-label": "Words" });
  const asStranger = checkbox("Only what a stranger would get");
  const results = h("div", { role: "status" });
  const onsubmit = action(async () => {
    const query = new URLSearchParams({ words: words.value, public: `${asStranger.input.checked}` });
    /** @type {{source: string, place: string, text: string}[]} */
    const found = await api("GET", `${subject.path}/passages?${query}`);
    const passages = found.map(({ source, place, text }) =>
      item([
        h(
          "p",
          { class: "name" },
          h("bdi", {}, source),
          place && h("span", { class: "note" }, " · ", h("bdi", {}, place)),
        ),
        h("p", { class: "words passage", tabindex: 0 }, text),
      ]),
    );
    replace(
      results,
      found.length ? h("ol", { class: "records" }, passages) : h("p", { class: "muted" }, "No passage matches."),
    );
  });
  const entry = h("div", { class: "entry" }, words, h("button", {}, "Search"));
  const form = h("form", { class: "stack", onsubmit }, entry, asStranger.element);
  return { element: card("Search", null, form, results), clear: () => replace(results) };
}
