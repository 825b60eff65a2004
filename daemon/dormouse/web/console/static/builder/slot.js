// A part of the page that is rebuilt only when what it shows changes, so that typing and focus are left alone.

import { replace } from "../shared/dom.js";

/** @import { Child } from "../shared/dom.js" */

/**
 * If a rebuild removes the focused control, the new one of the same `name` takes the focus.
 * @param {HTMLElement} element
 * @returns {(shown: unknown, build: () => Child | Child[]) => void} `shown` is compared as JSON
 */
export function slot(element) {
  /** @type {string | undefined} */
  let last;
  return (shown, build) => {
    const now = JSON.stringify(shown ?? null);
    if (now === last) return;
    last = now;
    const name = element.contains(document.activeElement) && document.activeElement?.getAttribute("name");
    replace(element, build());
    if (name) focusOn(element, `[name="${CSS.escape(name)}"]`);
  };
}

/**
 * @param {ParentNode} within
 * @param {string} selector
 * @returns {boolean} whether there was such an element
 */
export function focusOn(within, selector) {
  const found = within.querySelector(selector);
  if (found instanceof HTMLElement) found.focus();
  return Boolean(found);
}
