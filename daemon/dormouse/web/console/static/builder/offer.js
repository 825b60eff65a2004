// What the skill is offered as: its description, its price and who may run it.

import { h } from "../shared/dom.js";
import { field, textControl } from "./fields.js";
import { moment } from "./results.js";
import { slot } from "./slot.js";

/** @import { Session } from "./session.js" */
/** @import { Skill, Terms, Timetable } from "./types.js" */

/** As the commands read an amount. A point is left out: it marks thousands for some, and decimals for others. */
const AMOUNT = /^(\d+|\d{1,3}(?:[,_\s]\d{3})+)\s*(?:(?:play )?sats?)?$/i;

const AUDIENCES = {
  anyone: "Anyone",
  follows: "Only the owner, those whom the owner or the agent follows, and access.allow",
  allowed: "Only the owner and those in access.allow",
  owner: "Only the owner",
};

/**
 * @param {Terms | null} inForce
 * @param {string} unit
 */
export function terms(inForce, unit) {
  const badge = (/** @type {string} */ text, tone = "") => h("span", { class: `badge ${tone}` }, text);
  if (!inForce) return badge("Not saved");
  if (inForce.broken) return badge("Broken", "bad");
  if (inForce.audience === "owner") return badge(inForce.private ? "Private" : "Owner only");
  return inForce.price_sats ? badge(`${inForce.price_sats.toLocaleString()} ${unit}`, "good") : badge("Free");
}

/** @param {Session} session */
export function offer(session) {
  const parts = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const [fields, remarks] = parts.map(slot);
  const element = h("section", { class: "stack", "aria-label": "This skill" }, parts);
  const warning = (/** @type {string} */ text) => h("p", { class: "notice warn" }, text);
  let drawnPrice = session.skill.price_sats;
  let drawnHistory = session.history;

  function draw() {
    const { isEditable, generation, skill, workspace } = session;
    const { in_force, timetable, price_warning, owner_only_reason } = workspace;
    // A price that cannot be read outlasts a redrawing. Else "10.000" would turn into the 10 that was typed first.
    const isSamePrice = drawnHistory === session.history && drawnPrice === skill.price_sats;
    const unread = isSamePrice ? element.querySelector("input:invalid") : null;
    [drawnPrice, drawnHistory] = [skill.price_sats, session.history];
    fields([generation, isEditable || [in_force, timetable]], () =>
      isEditable ? form(session, unread) : summary(session),
    );
    const isUnreadable = Boolean(element.querySelector(":invalid"));
    const closed = !skill.private && owner_only_reason;
    remarks([isEditable, closed, isUnreadable, price_warning, in_force], () => [
      !isUnreadable && price_warning && warning(price_warning),
      closed && warning(`It ${closed}, so it is not offered to strangers at any price.`),
      isEditable &&
        in_force &&
        h("p", { class: "row apart muted" }, "In force until you save", terms(in_force, session.unit)),
    ]);
  }
  return { element, draw };
}

/** @param {Session} session */
function summary({ skill, workspace, agent, unit }) {
  const { in_force, timetable, usage } = workspace;
  return [
    h("h2", { class: "row apart" }, "On Nostr", terms(in_force, unit)),
    skill.description && h("p", { class: "words" }, skill.description),
    in_force?.broken
      ? h("p", { class: "notice bad" }, `It is not on offer until this is mended. ${in_force.broken}`)
      : h("p", { class: "muted" }, `${AUDIENCES[in_force?.audience ?? "owner"]} can run it in a DM to ${agent}:`),
    !in_force?.broken && h("p", {}, h("code", {}, usage)),
    skill.default && h("p", { class: "muted" }, "It also answers plain DMs."),
    timetable && schedule(timetable),
  ];
}

/** @param {Timetable} timetable */
function schedule({ when, skipped_while, last }) {
  const hasFailed = last?.state === "error";
  return h(
    "div",
    { class: "stack timetable" },
    h("h3", { class: "words" }, `Runs ${when}`),
    skipped_while && h("p", { class: "notice warn" }, `Its turns are skipped while the agent is ${skipped_while}.`),
    h(
      "p",
      {},
      last ? `Last: ${moment(last.at)}, ${hasFailed ? "failed" : last.state}` : "It has not run on its schedule yet.",
    ),
    last?.result && h("p", { class: `notice words ${hasFailed ? "bad" : "good"}` }, last.result),
  );
}

/**
 * @param {string} text
 * @param {number} most
 * @returns {number | string} the price, or what is wrong with it
 */
function readPrice(text, most) {
  const digits = text.trim() ? AMOUNT.exec(text.trim())?.[1].replace(/\D/g, "") : "0";
  if (digits === undefined) return "Write a whole number with no point, such as 21 or 10000.";
  return Number(digits) > most ? `A price is at most ${most.toLocaleString()}.` : Number(digits);
}

/**
 * @param {Session} session
 * @param {Element | null} unreadPrice the field to keep
 */
function form(session, unreadPrice) {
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
  const attributes = { name: "price", inputmode: "numeric", placeholder: "Free" };
  const price = textControl("input", attributes, String(skill.price_sats || ""), (text) => {
    const read = readPrice(text, catalog.limits.price_sats);
    price.setCustomValidity(typeof read === "string" ? read : "");
    if (typeof read === "number") set("price_sats", read);
    else session.refuse("");
  });
  return [
    h("h2", {}, "This skill"),
    field("Description", line("description", catalog.limits.description), "Shown in /help, and to the model."),
    field(
      `Price in ${session.unit}`,
      unreadPrice instanceof HTMLInputElement ? unreadPrice : price,
      "What a stranger pays for each run.",
    ),
    field("Private", flag("private"), "Only for the owner and the heartbeat."),
    field("Answers plain DMs", flag("default"), "In place of the model."),
    field("Schedule", line("schedule", 200), "Runs by itself, such as: every 6 hours."),
  ];
}
