// What the mouse and fingers do on the canvas.

import { h } from "../shared/dom.js";
import { follow } from "./drag.js";
import { around, overlaps, snap } from "./geometry.js";
import { moveBlocks } from "./graph.js";
import { plugAt } from "./linker.js";

/** @import { Gesture } from "./drag.js" */
/** @import { Editor } from "./editing.js" */
/** @import { Plug } from "./types.js" */

const WHEEL_ZOOM = 0.004;
const LINE_PIXELS = 16;

/** @param {Editor} editor */
export function listenToPointer(editor) {
  const { canvas, linker } = editor;
  const { element, viewport } = canvas;
  /** @type {PointerEvent | undefined} */
  let firstFinger;
  let cancel = () => {};

  element.addEventListener("pointerdown", (down) => {
    if (down.button > 1) return;
    cancel();
    if (down.isPrimary) {
      firstFinger = down;
      cancel = follow(down, gestureFor(editor, down));
    } else if (firstFinger) {
      cancel = pinch(editor, [firstFinger, down]);
    }
  });
  element.addEventListener("pointermove", (event) => {
    if (event.isPrimary) firstFinger = event;
    if (linker.from) linker.stretch(viewport.toWorld(event));
  });
  element.addEventListener("dblclick", () => editor.openForm());
  element.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const unit = event.deltaMode ? LINE_PIXELS : 1;
      const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
      if (event.ctrlKey || event.metaKey) viewport.zoomBy(2 ** (-dy * WHEEL_ZOOM), viewport.toWorld(event));
      else viewport.panBy(-dx, -dy);
    },
    { passive: false },
  );
}

/**
 * @param {Editor} editor
 * @param {PointerEvent} down
 * @returns {Gesture}
 */
function gestureFor(editor, down) {
  const { session, linker } = editor;
  const target = /** @type {Element} */ (down.target);
  if (down.button === 1) return pan(editor, down);
  if (linker.from) return { ...pan(editor, down), click: () => linker.finish(target) };
  const plug = plugAt(target);
  if (plug && session.isEditable) return link(editor, plug);
  const id = target.closest("[data-block]")?.getAttribute("data-block");
  if (id) return move(editor, down, id);
  if (down.shiftKey) return lasso(editor, down);
  const key = target.closest("[data-link]")?.getAttribute("data-link") ?? undefined;
  return { ...pan(editor, down), click: () => session.select([], key) };
}

/**
 * @param {Editor} editor
 * @param {PointerEvent} down
 * @returns {Gesture}
 */
function pan({ canvas }, down) {
  let last = down;
  return {
    move(event) {
      canvas.viewport.panBy(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    },
  };
}

/**
 * After a click the link stays in hand, and a second click ends it.
 * @param {Editor} editor
 * @param {Plug} plug
 * @returns {Gesture}
 */
function link({ linker }, plug) {
  linker.start(plug);
  return {
    drop: (event) => linker.finish(document.elementFromPoint(event.clientX, event.clientY)),
    cancel: () => linker.cancel(),
  };
}

/**
 * @param {Editor} editor
 * @param {PointerEvent} down
 * @param {string} id
 * @returns {Gesture}
 */
function move(editor, down, id) {
  const { session, canvas } = editor;
  const others = [...session.selected].filter((each) => each !== id);
  if (down.shiftKey) return { click: () => session.select(session.selected.has(id) ? others : [...others, id]) };
  const click = () => session.select([id]);
  if (!session.isEditable) return { ...pan(editor, down), click };
  if (!session.selected.has(id)) click();
  const start = canvas.viewport.toWorld(down);
  const movedTo = (/** @type {PointerEvent} */ event) => {
    const { x, y } = canvas.viewport.toWorld(event);
    return moveBlocks(session.skill, session.selected, snap({ x: x - start.x, y: y - start.y }));
  };
  return {
    move: (event) => canvas.place(movedTo(event)),
    drop: (event) => session.change(movedTo(event)),
    cancel: () => canvas.place(session.skill),
    click,
  };
}

/**
 * @param {Editor} editor
 * @param {PointerEvent} down
 * @returns {Gesture}
 */
function lasso({ session, canvas }, down) {
  const outline = h("div", { class: "lasso" });
  const corner = (/** @type {PointerEvent} */ event) => ({ ...canvas.viewport.toWorld(event), width: 0, height: 0 });
  const start = corner(down);
  let box = start;
  return {
    move(event) {
      box = around([start, corner(event)]) ?? start;
      Object.assign(outline.style, {
        translate: `${box.x}px ${box.y}px`,
        width: `${box.width}px`,
        height: `${box.height}px`,
      });
      canvas.world.append(outline);
    },
    drop() {
      outline.remove();
      session.select(session.skill.blocks.filter((block) => overlaps(box, canvas.boxOf(block))).map(({ id }) => id));
    },
    cancel: () => outline.remove(),
  };
}

/**
 * Each finger's move scales the canvas around the other finger.
 * @param {Editor} editor
 * @param {PointerEvent[]} fingers
 */
function pinch({ canvas: { viewport } }, fingers) {
  const spread = () =>
    Math.hypot(fingers[0].clientX - fingers[1].clientX, fingers[0].clientY - fingers[1].clientY) || 1;
  const cancels = fingers.map((finger, index) =>
    follow(finger, {
      move(event) {
        const before = spread();
        fingers[index] = event;
        viewport.zoomBy(spread() / before, viewport.toWorld(fingers[1 - index]));
      },
      drop: () => cancel(),
      click: () => cancel(),
    }),
  );
  const cancel = () => {
    for (const each of cancels) each();
  };
  return cancel;
}
