// What the dashboard's forms are made of.

import { h, replace, sentence } from "../shared/dom.js";
import { action } from "../shared/presses.js";

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const labelled = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {string} label
 * @param {string} [hint]
 */
export function checkbox(label, hint) {
  const input = h("input", { type: "checkbox" });
  const words = h("span", {}, label, hint && [" ", h("span", { class: "note" }, hint)]);
  return { input, element: h("label", { class: "choice" }, input, words) };
}

/** @param {Record<string, string>} labels by value */
export const options = (labels) => Object.entries(labels).map(([value, label]) => h("option", { value }, label));

/**
 * Opens a dialog, which is out of the way of the page's live updates.
 * @param {string} title
 * @param {HTMLElement} content
 * @param {string} [kind] a class
 */
export function openDialog(title, content, kind = "") {
  const attributes = { class: `sheet ${kind}`, "aria-label": title, onclose: () => dialog.remove() };
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", attributes, h("h2", {}, title), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {string} label */
export function closeButton(label) {
  const button = h("button", { type: "button" }, label);
  button.onclick = action(() => button.closest("dialog")?.close());
  return button;
}

/**
 * A dialog's form. The dialog closes once `submit` has succeeded; a refusal shows in it, and leaves what was typed.
 * @param {HTMLElement[]} fields
 * @param {string} verb on its button
 * @param {() => Promise<unknown>} submit
 */
export function dialogForm(fields, verb, submit) {
  const error = h("p", { class: "notice bad", role: "alert", hidden: true });
  const onsubmit = action(
    async () => {
      error.hidden = true;
      await submit();
      form.closest("dialog")?.close();
    },
    (message) => {
      replace(error, sentence(message));
      error.hidden = false;
      buttons.scrollIntoView({ block: "nearest" });
    },
  );
  const buttons = h("div", { class: "buttons" }, closeButton("Cancel"), h("button", { class: "primary" }, verb));
  /** @type {HTMLFormElement} */
  const form = h("form", { class: "stack", onsubmit }, fields, error, buttons);
  return form;
}
