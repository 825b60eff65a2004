// What every page has: logging in, the theme, short messages, and the notice that the daemon is away.

import { ApiError, api, daemon } from "./api.js";
import { h, icon, replace, sentence } from "./dom.js";

const RETRY_MS = 2000;
const TOAST_MS = 6000;
const TOKEN = /^(?:.*#token=)?([\w-]+)$/;
const HALF_MOON = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zm0 0v18m0-13h4m-4 4h5m-5 4h4";
const DOOR = "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4m6-12 4 4-4 4m4-4H10";

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Calls `render` with the page's empty main element once the daemon has accepted the token.
 * @param {(main: HTMLElement) => unknown} render
 */
export async function start(render) {
  takeTokenFromLink();
  addEventListener("hashchange", () => takeTokenFromLink() && location.reload());
  part("tools").append(tool("Switch between light and dark", HALF_MOON, switchTheme));
  noticeAbsence();
  if (!(await logIn())) return;
  part("tools").append(tool("Log out", DOOR, logOut));
  daemon.addEventListener("refused", () => location.reload(), { once: true });
  linkPages();
  replace(part("main"));
  await render(part("main"));
}

/**
 * @param {string} text
 * @param {"good" | "warn" | "bad" | "info"} [tone]
 */
export function toast(text, tone = "good") {
  const notice = h("p", { class: `notice ${tone}` }, sentence(text));
  replace(part("toasts"), notice);
  setTimeout(() => notice.remove(), tone === "bad" ? 2 * TOAST_MS : TOAST_MS);
}

/** The agent that the address names. It goes along from page to page. */
export function chosenAgent() {
  return new URLSearchParams(location.search).get("agent");
}

/**
 * @param {string} name
 * @param {{remember?: boolean}} [options] whether Back returns to the agent before
 */
export function chooseAgent(name, { remember = false } = {}) {
  const url = new URL(location.href);
  url.searchParams.set("agent", name);
  history[remember ? "pushState" : "replaceState"](null, "", url);
  linkPages();
}

function linkPages() {
  const name = chosenAgent();
  for (const link of part("top").querySelectorAll("a")) link.search = name ? `agent=${encodeURIComponent(name)}` : "";
}

function takeTokenFromLink() {
  const token = TOKEN.exec(location.hash)?.[1];
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  return Boolean(token);
}

async function logIn() {
  while (localStorage.getItem("token")) {
    try {
      await api("GET", "/login");
      return true;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error.status) {
        showLogin(error.status === 401 ? "That token is wrong, or has been replaced." : error.message);
        return false;
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  showLogin("");
  return false;
}

/** @param {string} problem */
function showLogin(problem) {
  const field = h("input", { type: "password", required: true, autocomplete: "current-password" });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    localStorage.setItem("token", TOKEN.exec(field.value.trim())?.[1] ?? "unreadable");
    location.reload();
  }
  replace(
    part("main"),
    h(
      "form",
      { class: "card login", onsubmit },
      h("h1", {}, "Log in"),
      h(
        "p",
        { class: "muted" },
        sentence("Run `dormouse console` where the daemon runs, and open its link or paste it here."),
      ),
      problem && h("p", { class: "notice bad", role: "alert" }, problem),
      h("label", {}, "Link or token", field),
      h("button", { class: "primary" }, "Log in"),
    ),
  );
  field.focus();
}

function logOut() {
  localStorage.removeItem("token");
  location.reload();
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  // Choosing what the system has is choosing to follow it again.
  document.documentElement.dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", document.documentElement.dataset.theme);
}

function noticeAbsence() {
  const notice = part("away");
  let heardAt = new Date();
  let timer = 0;
  daemon.addEventListener("here", () => {
    heardAt = new Date();
    document.body.classList.remove("away");
    if (notice.hasChildNodes()) replace(notice);
  });
  daemon.addEventListener("away", () => {
    clearTimeout(timer);
    timer = setTimeout(() => api("GET", "/login").catch(() => {}), RETRY_MS);
    if (notice.hasChildNodes()) return;
    document.body.classList.add("away");
    const since = `What you see is from ${heardAt.toLocaleTimeString()}. The page carries on when it is back.`;
    replace(notice, h("strong", {}, "The daemon is not answering. "), since);
  });
}

/**
 * @param {string} label
 * @param {string} path
 * @param {() => void} onclick
 */
function tool(label, path, onclick) {
  return h("button", { class: "quiet", type: "button", title: label, "aria-label": label, onclick }, icon(path));
}
