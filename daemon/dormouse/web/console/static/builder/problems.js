// The list of reasons why the graph is incomplete. Each leads to its block or link.

import { h } from "../shared/dom.js";
import { keyOf } from "./graph.js";
import { slot } from "./slot.js";

/** @import { Editor } from "./editing.js" */
/** @import { Problem } from "./types.js" */

const SHOWN = 8;

/** @param {Editor} editor */
export function problemList({ session, canvas }) {
  const element = h("section", { class: "stack problems", "aria-label": "Still to do" });
  const show = slot(element);

  /** @param {Problem} problem */
  function item({ message, block, link }) {
    const onclick = () => {
      if (block) canvas.goTo(block);
      if (link) session.select([], keyOf(link));
    };
    return h("li", {}, block || link ? h("button", { type: "button", onclick }, message) : h("p", {}, message));
  }

  function draw() {
    const { problems } = session.workspace;
    element.hidden = !problems.length;
    show([problems.length, problems.slice(0, SHOWN)], () => [
      h("h2", { class: "row apart" }, "Still to do", h("span", { class: "badge warn" }, problems.length)),
      h("ul", {}, problems.slice(0, SHOWN).map(item)),
      problems.length > SHOWN && h("p", { class: "muted" }, `and ${problems.length - SHOWN} more`),
    ]);
  }
  return { element, draw };
}
