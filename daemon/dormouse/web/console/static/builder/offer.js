// What the skill is offered as: its description, its price and who may run it.

import { h } from "../shared/dom.js";
import { field, textControl } from "./fields.js";
import { slot } from "./slot.js";

/** @import { Session } from "./session.js" */
/** @import { Entry, Skill } from "./types.js" */

/**
 * @param {Entry | Skill} skill
 * @param {string} unit
 */
export function terms(skill, unit) {
  const price = skill.price_sats ? `${skill.price_sats.toLocaleString()} ${unit}` : "Free";
  return h(
    "span",
    { class: skill.price_sats && !skill.private ? "badge good" : "badge" },
    skill.private ? "Private" : price,
  );
}

/** @param {Session} session */
export function offer(session) {
  const fields = h("div", { class: "stack" });
  const warning = h("p", { class: "notice warn" }, "It posts, so it is not offered to strangers at any price.");
  const element = h("section", { class: "stack", "aria-label": "This skill" }, fields, warning);
  const show = slot(fields);
  function draw() {
    const { isEditable, generation, skill, workspace } = session;
    show([isEditable, generation], () => (isEditable ? form(session) : summary(session)));
    warning.hidden = !workspace.owner_only || Boolean(skill.private);
  }
  return { element, draw };
}

/** @param {Session} session */
function summary({ skill, workspace, agent, unit }) {
  return [
    h("h2", { class: "row apart" }, "On Nostr", terms(skill, unit)),
    skill.description && h("p", { class: "words" }, skill.description),
    h(
      "p",
      { class: "muted" },
      `${skill.private || workspace.owner_only ? "Only the owner" : "Anyone"} can run it in a DM to ${agent}:`,
    ),
    h("p", {}, h("code", {}, workspace.usage)),
    skill.default && h("p", { class: "muted" }, "It also answers plain DMs."),
    skill.schedule && h("p", { class: "muted words" }, `Schedule: ${skill.schedule}`),
  ];
}

/** @param {Session} session */
function form(session) {
  const { skill, catalog } = session;
  /**
   * @param {keyof Skill} key
   * @param {unknown} value
   */
  const set = (key, value) => session.change({ ...session.skill, [key]: value }, `skill ${key}`);
  /**
   * @param {"description" | "schedule"} name
   * @param {number} maxlength
   */
  const line = (name, maxlength) =>
    textControl("input", { name, maxlength }, skill[name] ?? "", (text) => set(name, text));
  const flag = (/** @type {"private" | "default"} */ name) => {
    const box = h("input", { type: "checkbox", name, checked: skill[name] });
    box.addEventListener("change", () => set(name, box.checked));
    return box;
  };
  const bounds = { name: "price", type: "number", min: 0, max: catalog.limits.price_sats, placeholder: "Free" };
  const price = textControl("input", bounds, String(skill.price_sats || ""), (text) => {
    if (price.reportValidity()) set("price_sats", Number(text));
  });
  return [
    h("h2", {}, "This skill"),
    field("Description", line("description", catalog.limits.description), "Shown in /help, and to the model."),
    field(`Price in ${session.unit}`, price, "What a stranger pays for each run."),
    field("Private", flag("private"), "Only for the owner and the heartbeat."),
    field("Answers plain DMs", flag("default"), "In place of the model."),
    field("Schedule", line("schedule", 200), "Runs by itself, such as: every 6 hours."),
  ];
}
