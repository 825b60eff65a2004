// Strokes on a grid of 24 by 24. A type of block that has none here gets the plain one.

import { h, icon } from "../shared/dom.js";
import { own } from "./graph.js";

/** @import { Kind } from "./types.js" */

/** @type {Record<string, string>} */
const BLOCKS = {
  input: "M3 12h11m-4-4 4 4-4 4m5-11h5v14h-5",
  output: "M10 12h11m-4-4 4 4-4 4M9 5H4v14h5",
  ai_text: "M10 6l2 5.5 5.5 2-5.5 2-2 5.5-2-5.5-5.5-2 5.5-2zM19 3v4m-2-2h4",
  calculator: "M7 4v6M4 7h6m4 0h6M5 15l4 4m0-4-4 4m9-3.5h6m-6 3.5h6",
  template: "M9 4Q6.5 4 6.5 7v2q0 3-2.5 3 2.5 0 2.5 3v2q0 3 2.5 3m6-16q2.5 0 2.5 3v2q0 3 2.5 3-2.5 0-2.5 3v2q0 3-2.5 3",
  condition: "M3 12h6l5-6h7M9 12l5 6h7",
  either: "M21 12h-6l-5-6H3m12 6-5 6H3",
  run_skill: "M4 4h16v16H4zm6 5 5 3-5 3z",
  read_page: "M6 3h8l5 5v13H6zm4 9h5m-5 4h5",
  recall: "M10 4a6 6 0 1 0 0 12 6 6 0 0 0 0-12zm5 11 5 5",
  search_documents: "M10 21H5V3h13v6M8 8h6M16 12a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zm2.5 6 3 3",
  remember: "M7 4h10v17l-5-4-5 4z",
  post: "M4 5h16v11h-9l-4 4v-4H4z",
  buy: "M5 8h14l-1 12H6zm4 0V7a3 3 0 0 1 6 0v1",
};
const TOOL = "M9 3v5m6-5v5M6 8h12v3a6 6 0 0 1-12 0zm6 9v4";
const PLAIN = "M5 5h14v14H5z";

export const ICONS = {
  library: "M4 6h16M4 12h16M4 18h16",
  more: "M5 11v2m7-2v2m7-2v2",
  undo: "M8 5 4 9l4 4M4 9h10a5 5 0 0 1 0 10h-4",
  redo: "m16 5 4 4-4 4m4-4H10a5 5 0 0 0 0 10h4",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5m6 0h5v5m0 6v5h-5m-6 0H4v-5",
  tidy: "M3 4h6v6H3zm0 10h6v6H3zm12-5h6v6h-6z",
  keys: "M3 6h18v12H3zm4 4h1m3.5 0h1m3.5 0h1m-9 4h8",
  cross: "m6 6 12 12M18 6 6 18",
  run: "M7 5v14l12-7z",
};

/** @param {Kind} kind */
export function emblem(kind) {
  if (kind.tool) return h("span", { class: "emblem", "data-group": "Act" }, icon(TOOL));
  return h("span", { class: "emblem", "data-group": kind.group }, icon(own(BLOCKS, kind.type) ?? PLAIN));
}

/**
 * @param {string} label
 * @param {string} path
 * @param {() => unknown} onclick
 */
export function iconButton(label, path, onclick) {
  return h("button", { class: "quiet small", type: "button", title: label, "aria-label": label, onclick }, icon(path));
}
