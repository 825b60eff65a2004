// What the dashboard's panels are made of.

import { h, icon, replace } from "../shared/dom.js";
import { action } from "../shared/presses.js";
import { toast } from "../shared/shell.js";

const MORE_ROWS = 100;
export const MOST_ROWS = 1000;
const CROSS = "M6 6l12 12M18 6 6 18";
export const PENCIL = "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3";
const COPY = "M9 9h11v11H9zM5 15H4V4h11v1";

/**
 * @param {string} title
 * @param {import("../shared/dom.js").Child} aside beside the title
 * @param {Node[]} content
 */
export function card(title, aside, ...content) {
  const attributes = { class: `card panel ${title.toLowerCase().split(" ").at(-1)}`, "aria-label": title };
  return h("section", attributes, h("header", {}, h("h2", {}, title), aside), content);
}

/**
 * Gives a function that shows items in `parent`. What has not changed is left alone, so that a live update takes
 * away no selection, focus or open row.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => HTMLElement} render
 * @returns {(items: Item[]) => void}
 */
export function rows(parent, render) {
  /** @type {Map<string, HTMLElement>} */
  let shown = new Map();
  return (items) => {
    const focusedId = parent.contains(document.activeElement) && document.activeElement?.id;
    const before = shown;
    shown = new Map();
    for (const item of items) {
      let key = JSON.stringify(item);
      while (shown.has(key)) key += "+";
      shown.set(key, before.get(key) ?? render(item));
    }
    for (const [key, element] of before) if (!shown.has(key)) element.remove();
    let next = parent.firstElementChild;
    for (const element of shown.values()) {
      if (element === next) next = next.nextElementSibling;
      else parent.insertBefore(element, next);
    }
    if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
  };
}

/**
 * Leaves the same text alone, and so keeps a selection in it.
 * @param {Element} element
 * @param {string} text
 */
export function write(element, text) {
  if (element.textContent !== text) replace(element, text);
}

/**
 * @param {string} what
 * @param {string} text
 */
export function copyButton(what, text) {
  async function onclick() {
    try {
      await navigator.clipboard.writeText(text);
      toast(`Copied the ${what}.`);
    } catch {
      prompt(`Copy the ${what}:`, text); // a page served over plain HTTP from another machine has no clipboard
    }
  }
  const label = `Copy the ${what}`;
  return h("button", { class: "quiet small", type: "button", title: label, "aria-label": label, onclick }, icon(COPY));
}

/**
 * @param {string} label
 * @param {string} question
 * @param {() => unknown} remove called if the operator says yes
 */
export function removeButton(label, question, remove) {
  const onclick = action(() => confirm(question) && remove());
  return iconButton(label, CROSS, onclick);
}

/**
 * Its label is also its id, by which `rows` gives it back the focus.
 * @param {string} label
 * @param {string} path
 * @param {(event: Event) => unknown} onclick
 */
export function iconButton(label, path, onclick) {
  const id = encodeURIComponent(label);
  return h("button", { id, class: "quiet small", title: label, "aria-label": label, onclick }, icon(path));
}

/**
 * A row of a list: its lines, and its buttons beside them.
 * @param {import("../shared/dom.js").Child[]} lines
 * @param {HTMLElement[]} buttons
 */
export const item = (lines, ...buttons) => h("li", { class: "item" }, h("div", {}, lines), buttons);

/**
 * @param {string} text
 * @param {string} [tone]
 * @param {string} [title]
 */
export const badge = (text, tone = "plain", title) => h("span", { class: `badge ${tone}`, title }, text);

/**
 * The end of a list of records: a word if it is empty, a button if there may be more.
 * @param {Subject} subject
 * @param {keyof Subject["rows"]} which
 * @param {string} ifEmpty
 * @param {string} [ifCut] what is said when no more can be shown
 */
export function listEnd(
  subject,
  which,
  ifEmpty,
  ifCut = `For older rows, run: dormouse ${which} ${subject.name} --limit N`,
) {
  function onclick() {
    subject.rows[which] = Math.min(subject.rows[which] + MORE_ROWS, MOST_ROWS);
    subject.refresh();
  }
  const more = h("button", { class: "quiet more", onclick }, "Show older");
  const word = h("p", { class: "empty" });
  return {
    element: h("div", {}, more, word),
    /** @param {number} count */
    show(count) {
      more.hidden = count < subject.rows[which] || count >= MOST_ROWS;
      word.hidden = count > 0 && count < MOST_ROWS;
      write(word, count ? ifCut : ifEmpty);
    },
  };
}
