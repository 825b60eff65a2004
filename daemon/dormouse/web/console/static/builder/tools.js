// The small buttons that float on the canvas.

import { h } from "../shared/dom.js";
import { ICONS, iconButton } from "./icons.js";
import { showKeys, ZOOM_STEP } from "./keys.js";

/** @import { Editor } from "./editing.js" */

/** @param {Editor} editor */
export function tools(editor) {
  const { session, canvas } = editor;
  const undo = iconButton("Undo", ICONS.undo, () => session.travel("undo"));
  const redo = iconButton("Redo", ICONS.redo, () => session.travel("redo"));
  const tidy = iconButton("Tidy up", ICONS.tidy, () => editor.tidy());
  const keys = iconButton("Keys", ICONS.keys, showKeys);
  keys.classList.add("wide");
  const editing = h("div", {}, undo, redo, tidy);
  const viewing = h(
    "div",
    {},
    iconButton("Zoom out", ICONS.minus, () => canvas.viewport.zoomBy(1 / ZOOM_STEP)),
    canvas.zoomLabel,
    iconButton("Zoom in", ICONS.plus, () => canvas.viewport.zoomBy(ZOOM_STEP)),
    iconButton("Fit to view", ICONS.fit, () => canvas.fit()),
    keys,
  );

  function draw() {
    editing.hidden = !session.isEditable;
    undo.setAttribute("aria-disabled", String(!session.history.canUndo));
    redo.setAttribute("aria-disabled", String(!session.history.canRedo));
  }
  return { element: h("div", { class: "tools" }, editing, viewing), draw };
}
