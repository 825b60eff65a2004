// Figures, times and states, as people read them.

import { h } from "../shared/dom.js";

const DAY = 86_400;
const EXACT = new Intl.NumberFormat(undefined, { maximumFractionDigits: 3 });
const SIGNED = new Intl.NumberFormat(undefined, { maximumFractionDigits: 3, signDisplay: "exceptZero" });
const ROUGH = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const DATE = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const YEAR = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric" });

export const STATES = {
  active: { label: "Active", tone: "good" },
  low_balance: { label: "Low balance", tone: "warn" },
  hibernating: { label: "Hibernating", tone: "info" },
  dormant: { label: "Dormant", tone: "bad" },
  spawning: { label: "Spawning", tone: "plain" },
};

/** @type {Record<Fate["outcome"], {label: string, tone: "good" | "warn" | "bad" | "info"}>} */
export const OUTCOMES = {
  queued: { label: "Approved", tone: "info" },
  pending: { label: "Not confirmed", tone: "warn" },
  paid: { label: "Paid", tone: "good" },
  failed: { label: "Payment failed", tone: "bad" },
  done: { label: "Done", tone: "good" },
  denied: { label: "Denied", tone: "info" },
  expired: { label: "Expired", tone: "warn" },
};

/** @type {Record<string, string>} by the outcome of a job or a tool call */
export const TONES = {
  answered: "good",
  acted: "good",
  done: "good",
  settled: "good",
  "needs approval": "warn",
  open: "warn",
  skipped: "warn",
  refused: "warn",
  ignored: "warn",
  delayed: "warn",
  dropped: "bad",
  failed: "bad",
  parked: "bad",
  undelivered: "bad",
};

/** @type {Record<string, string>} */
const TRIGGERS = { dm: "DM", oversize: "Oversize DM", lifecycle: "New state" };

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} trigger */
export const titleOf = (trigger) => TRIGGERS[trigger] ?? capitalized(trigger);

export const exact = EXACT.format;
export const signed = SIGNED.format;
export const compact = COMPACT.format;

/** @param {number} amount */
export const rough = (amount) => ROUGH.format(Math.abs(amount) < 10 ? amount : Math.round(amount));

/** @param {{play_money: boolean}} agent */
export const unit = (agent) => (agent.play_money ? "play sats" : "sats");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | null} days */
export function runway(days) {
  if (days === null) return "Endless";
  return days > 0 && days < 1
    ? counted(Math.round(days * 240) / 10, "hour")
    : counted(days < 100 ? Math.round(days * 10) / 10 : Math.round(days), "day");
}

/** @param {AgentLine} agent */
export function untilSleep(agent) {
  const days = agent.days_to_sleep;
  if (!isAwake(agent)) return "asleep";
  if (days === null) return "never sleeps";
  return days < 1 / 24 ? "sleeps within the hour" : `sleeps in ${runway(days)}`;
}

/**
 * Why this home no longer runs it, if so.
 * @param {AgentLine} agent
 */
export const departure = (agent) => agent.stood_down && (agent.handed_over ? "Handed over" : "Stood down");

/**
 * A request's description quotes others' words as JSON, on one line, so that they cannot pass for the daemon's.
 * @param {string} description
 */
export function withLineEnds(description) {
  return description.replace(/\\./g, (escaped) => (escaped === "\\n" ? "↵ " : escaped));
}

/** @param {AgentLine} agent */
export const isAwake = (agent) => agent.state === "active" || agent.state === "low_balance";

/** @param {number} at in seconds, as all times are */
export const clock = (at) => CLOCK.format(at * 1000);

/** @param {number} at */
export const date = (at) => (Math.abs(at - Date.now() / 1000) < 300 * DAY ? DATE : YEAR).format(at * 1000);

/** @param {number} at */
export const moment = (at) => `${date(at)}, ${clock(at)}`;

/** @param {number} at */
export function time(at) {
  const when = new Date(at * 1000);
  return h("time", { datetime: when.toISOString(), title: when.toLocaleString() }, moment(at));
}

/** @param {string} who an npub, an address, a watch or "operator" */
export function person(who) {
  const shown =
    who === "operator" ? "you" : who.replace(/^(npub1\w{4})\w{50}(\w{4})$/, "$1…$2").replace(/^watch:/, "watch ");
  return h("bdi", { title: who }, shown);
}
