// Tells a drag from a click, for a mouse, a pen or a finger.

const SLACK = 4; // pixels that a click may wander

/**
 * @typedef {object} Gesture
 * @property {(event: PointerEvent) => void} [move]
 * @property {(event: PointerEvent) => void} [drop]
 * @property {() => void} [click]
 * @property {() => void} [cancel] Also after Escape.
 */

/**
 * @param {PointerEvent} down
 * @param {Gesture} gesture
 * @returns {() => void} cancels it, if it is still going on
 */
export function follow(down, gesture) {
  const following = new AbortController();
  const options = { signal: following.signal };
  let hasMoved = false;
  const cancel = () => {
    if (following.signal.aborted) return;
    following.abort();
    gesture.cancel?.();
  };
  /**
   * @param {"pointermove" | "pointerup" | "pointercancel"} type
   * @param {(event: PointerEvent) => void} handle
   */
  const on = (type, handle) =>
    addEventListener(type, (event) => event.pointerId === down.pointerId && handle(event), options);

  on("pointermove", (event) => {
    hasMoved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > SLACK;
    if (hasMoved) gesture.move?.(event);
  });
  on("pointerup", (event) => {
    following.abort();
    if (hasMoved) gesture.drop?.(event);
    else gesture.click?.();
  });
  on("pointercancel", cancel);
  addEventListener("keydown", (event) => event.key === "Escape" && cancel(), options);
  return cancel;
}
