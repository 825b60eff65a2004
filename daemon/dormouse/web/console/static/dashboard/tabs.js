// Shows one of an agent's views at a time. A view is made when it is first chosen, and then keeps what was typed.

import { h } from "../shared/dom.js";
import { dropError } from "../shared/toasts.js";

/**
 * The address names the view, so it outlasts a reload and goes along to the next agent.
 * @param {Subject} subject
 * @param {Record<string, (subject: Subject) => View>} makers by title
 * @returns {Panel}
 */
export function tabs(subject, makers) {
  const titles = Object.keys(makers);
  /** @type {Map<string, View>} */
  const made = new Map();
  /** @type {View | undefined} */
  let shown;
  /** @type {Agent | undefined} */
  let latest;

  const links = titles.map((title) => {
    const address = new URL(location.href);
    address.searchParams.set("agent", subject.name);
    address.searchParams.set("view", title.toLowerCase());
    /** @param {MouseEvent} event */
    function onclick(event) {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      if (title !== chosen()) history.pushState(null, "", address);
      follow();
    }
    return h("a", { href: address.search, onclick }, title);
  });
  const element = h("div", { class: "views" }, h("nav", { class: "tabs", "aria-label": "Views" }, links));

  function chosen() {
    const wanted = new URLSearchParams(location.search).get("view");
    return titles.find((title) => title.toLowerCase() === wanted) ?? titles[0];
  }

  function follow() {
    const title = chosen();
    const view = made.get(title) ?? makers[title](subject);
    if (view === shown) return;
    if (!made.has(title)) element.append(view.element);
    made.set(title, view);
    for (const link of links) link.ariaCurrent = link.textContent === title ? "page" : null;
    for (const each of made.values()) each.element.hidden = each !== view;
    if (shown) dropError();
    shown?.setShown?.(false);
    shown = view;
    if (latest) view.show(latest);
    view.setShown?.(true);
  }

  addEventListener("popstate", follow);
  follow();
  return {
    element,
    show(agent) {
      latest = agent;
      shown?.show(agent);
    },
    stop() {
      removeEventListener("popstate", follow);
      shown?.setShown?.(false);
      for (const view of made.values()) view.stop?.();
    },
  };
}
