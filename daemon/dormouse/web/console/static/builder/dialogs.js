// Modal dialogs. The browser keeps the focus inside one, and gives it back after.

import { h } from "../shared/dom.js";
import { ICONS, iconButton } from "./icons.js";

/** @import { Child } from "../shared/dom.js" */

/**
 * @param {string} title
 * @param {(Child | Child[])[]} content
 */
export function showDialog(title, ...content) {
  const close = iconButton("Close this dialog", ICONS.cross, () => dialog.close());
  const dialog = h(
    "dialog",
    { class: "sheet", "aria-label": title },
    h("header", {}, h("h2", {}, title), close),
    ...content,
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function isConfirmed(question, consequence, verb) {
  const answers = h(
    "form",
    { method: "dialog", class: "row end" },
    h("button", { autofocus: true }, "Keep it"),
    h("button", { class: "danger", value: "yes" }, verb),
  );
  const dialog = showDialog(question, h("p", {}, consequence), answers);
  dialog.classList.add("narrow");
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}
