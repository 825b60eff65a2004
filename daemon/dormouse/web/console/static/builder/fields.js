// The controls that forms are made of.

import { h } from "../shared/dom.js";

/** @import { Attributes } from "../shared/dom.js" */
/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

let count = 0;

/**
 * @param {string} label
 * @param {Control} control
 * @param {string} [help]
 */
export function field(label, control, help) {
  control.id = `field-${++count}`;
  if (help) control.setAttribute("aria-describedby", `${control.id}-help`);
  const parts = [
    h("label", { for: control.id }, label),
    control,
    help && h("small", { id: `${control.id}-help` }, help),
  ];
  return h("div", { class: control.type === "checkbox" ? "field flag" : "field" }, parts);
}

/**
 * @param {"input" | "textarea"} tag
 * @param {Attributes} attributes
 * @param {string} value
 * @param {(value: string) => void} onType
 */
export function textControl(tag, attributes, value, onType) {
  const control = h(tag, { autocomplete: "off", ...attributes });
  control.addEventListener("input", () => onType(control.value));
  control.value = value;
  return control;
}

/**
 * A value that is not among the options, as in an imported file, is shown as it is.
 * @param {string} name
 * @param {string[][]} options each a value and its label
 * @param {string} value
 * @param {(value: string) => void} onChoose
 */
export function choiceControl(name, options, value, onChoose) {
  const all = options.some(([each]) => each === value) ? options : [[value, value || "Choose…"], ...options];
  const choices = all.map(([each, label]) => h("option", { value: each, selected: each === value }, label));
  const control = h("select", { name }, choices);
  control.addEventListener("change", () => onChoose(control.value));
  return control;
}
