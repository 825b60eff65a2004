// Views with a call of their own, which is made only while they are in sight.

import { watch } from "../shared/api.js";
import { h, replace, sentence } from "../shared/dom.js";
import { write } from "./parts.js";
import { exact } from "./words.js";

const EVERY_MS = 3000;
const PAGE_ROWS = 25;
const TYPING_MS = 250;

/**
 * Its fieldsets are switched off for an agent that has left this home.
 * @param {() => string} path
 * @param {(answer: any) => void} draw
 * @param {HTMLElement} content
 * @returns {View & {refresh(): Promise<void>}}
 */
export function liveView(path, draw, content) {
  /** @type {ReturnType<typeof watch> | undefined} */
  let watching;
  const problem = h("p", { class: "notice bad", role: "alert", hidden: true });
  content.hidden = true;

  /** @param {unknown} answer */
  function onAnswer(answer) {
    problem.hidden = true;
    content.hidden = false;
    draw(answer);
  }

  /** @param {Error} error */
  function onError(error) {
    if (problem.textContent !== error.message.replaceAll("`", "")) replace(problem, sentence(error.message));
    problem.hidden = false;
  }

  return {
    element: h("div", { class: "stack" }, problem, content),
    show({ status }) {
      for (const controls of content.querySelectorAll("fieldset")) controls.disabled = Boolean(status.stood_down);
    },
    setShown(isShown) {
      watching?.stop();
      watching = isShown ? watch(path, onAnswer, { everyMs: EVERY_MS, onError }) : undefined;
    },
    refresh: async () => watching?.refresh(),
  };
}

/**
 * The search field above a list that may be long, and the buttons under it that turn its pages.
 * @param {string} label of the field
 * @param {() => unknown} refresh
 */
export function pages(label, refresh) {
  let offset = 0;
  let total = 0;
  let timer = 0;
  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(turnTo, TYPING_MS, 0);
  }
  const search = h("input", { type: "search", maxlength: 200, placeholder: label, "aria-label": label, oninput });
  const place = h("span", { class: "note", role: "status" });
  const back = h("button", { class: "quiet", onclick: () => turnBy(-PAGE_ROWS) }, "Previous");
  const on = h("button", { class: "quiet", onclick: () => turnBy(PAGE_ROWS) }, "Next");
  const turner = h("div", { class: "turner", hidden: true }, back, place, on);

  /** @param {number} first */
  function turnTo(first) {
    offset = first;
    return refresh();
  }

  /** @param {number} count */
  async function turnBy(count) {
    if (offset + count < 0 || offset + count >= total) return;
    await turnTo(offset + count);
    search.scrollIntoView({ block: "nearest" });
  }

  return {
    search,
    turner,
    turnTo,
    query: () => new URLSearchParams({ words: search.value, offset: `${offset}`, limit: `${PAGE_ROWS}` }),
    /** @param {number} count of all pages' rows */
    show(count) {
      total = count;
      if (offset && offset >= total) turnTo(Math.max(0, Math.ceil(total / PAGE_ROWS) - 1) * PAGE_ROWS);
      turner.hidden = total <= PAGE_ROWS;
      // They are not disabled outright, which would take the focus away.
      back.ariaDisabled = String(offset === 0);
      on.ariaDisabled = String(offset + PAGE_ROWS >= total);
      write(place, `${exact(offset + 1)} to ${exact(Math.min(offset + PAGE_ROWS, total))} of ${exact(total)}`);
    },
  };
}
