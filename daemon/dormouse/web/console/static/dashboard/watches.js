// An agent's watches and hooks, and what each has handled.

import { api } from "../shared/api.js";
import { h, sentence } from "../shared/dom.js";
import { action } from "../shared/presses.js";
import { toast } from "../shared/shell.js";
import { closeButton, openDialog } from "./fields.js";
import { liveView } from "./live.js";
import { badge, card, copyButton, iconButton, item, PENCIL, removeButton, rows } from "./parts.js";
import { hookForm, watchForm } from "./watch_forms.js";
import { counted, exact, person, unit } from "./words.js";

const KEY = "M8 11a4 4 0 1 0 0 8 4 4 0 0 0 0-8zm3 1 9-8m-3 3 3 3";
const SOURCES_NAMED = 5;
const UNHEARD = "No POST can arrive until the daemon runs with an address, such as `--listen 127.0.0.1:8080`.";
const NO_WATCHES = "No watches. A watch follows hashtags, authors or a feed, and deals with what is new.";
const NO_HOOKS = "No hooks. A hook takes HTTP POSTs, such as a CI's, with a token of its own.";

/**
 * @param {Subject} subject
 * @returns {View}
 */
export function watchesView(subject) {
  /** @type {Watches} */
  let known;
  let money = "sats";

  const watches = shelf("Watches", NO_WATCHES, "Add a watch", (forget) =>
    watchForm(known, async (wanted) => {
      const added = await api("POST", `${subject.path}/watches`, wanted);
      forget();
      await view.refresh();
      if (added.problem) toast(`Added, and the daemon will keep trying. ${added.problem}`, "warn");
    }),
  );
  const hooks = shelf("Hooks", NO_HOOKS, "Add a hook", (forget) =>
    hookForm(known, async (wanted) => {
      const added = await api("POST", `${subject.path}/hooks`, wanted);
      forget();
      await view.refresh();
      showToken(added, known);
    }),
  );
  const unheard = h("p", { class: "notice warn" }, sentence(UNHEARD));
  hooks.list.before(unheard);

  /**
   * @param {string} what
   * @param {string} path
   */
  const remover = (what, path) =>
    removeButton(`Remove ${what}`, `Remove ${what}, and whatever still waits for it?`, async () => {
      await api("DELETE", `${subject.path}/${path}`);
      await view.refresh();
    });

  /**
   * @param {string} what
   * @param {string} path
   * @param {(save: (wanted: object) => Promise<void>) => HTMLFormElement} makeForm
   */
  function editor(what, path, makeForm) {
    /** @param {object} wanted */
    async function save(wanted) {
      await api("PUT", `${subject.path}/${path}`, wanted);
      await view.refresh();
    }
    const open = action(() => openDialog(`Edit ${what}`, makeForm(save)));
    return iconButton(`Edit ${what}`, PENCIL, open);
  }

  const showWatches = rows(watches.list, (/** @type {Watch} */ watch) => {
    const name = h("p", { class: "name" }, sourcesOf(watch), " ", badge(`watch ${watch.id}`));
    const pace = watch.when ?? `at most every ${interval(watch.every_seconds ?? 0)}`;
    const [what, path] = [`watch ${watch.id}`, `watches/${watch.id}`];
    const edit = editor(what, path, (save) => watchForm(known, save, watch));
    return item([name, ...standing(watch, pace, money)], edit, remover(what, path));
  });
  const showHooks = rows(hooks.list, (/** @type {Hook} */ hook) => {
    const [what, path] = [`hook ${hook.name}`, `hooks/${hook.name}`];
    const renew = action(async () => {
      if (!confirm(`Give ${what} a new token? The old one stops working.`)) return;
      showToken(await api("POST", `${subject.path}/${path}/token`), known);
    });
    return item(
      [h("p", { class: "name" }, hook.name), ...standing(hook, `POST ${hook.path}`, money)],
      iconButton(`New token for ${what}`, KEY, renew),
      editor(what, path, (save) => hookForm(known, save, hook)),
      remover(what, path),
    );
  });

  /** @param {Watches} answer */
  function draw(answer) {
    known = answer;
    showWatches(answer.watches.map((each) => ({ ...each, money })));
    showHooks(answer.hooks.map((each) => ({ ...each, money })));
    watches.hint.hidden = answer.watches.length > 0;
    hooks.hint.hidden = answer.hooks.length > 0;
    unheard.hidden = answer.hooks.length === 0 || Boolean(answer.hooks_url);
  }

  const both = h("div", {}, h("fieldset", { class: "halves" }, watches.element, hooks.element));
  const view = liveView(() => `${subject.path}/watches`, draw, both);
  return {
    ...view,
    show(agent) {
      const before = money;
      money = unit(agent.status);
      if (known && money !== before) draw(known);
      view.show(agent);
    },
  };
}

/**
 * A list with a button that opens a form. A form that is closed keeps what was typed, until it is sent.
 * @param {string} title
 * @param {string} ifEmpty
 * @param {string} adding
 * @param {(forget: () => void) => HTMLFormElement} makeForm
 */
function shelf(title, ifEmpty, adding, makeForm) {
  /** @type {HTMLFormElement | undefined} */
  let form;
  const onclick = action(() => {
    form ??= makeForm(() => {
      form = undefined;
    });
    openDialog(adding, form);
  });
  const list = h("ul", { class: "records" });
  const hint = h("p", { class: "empty" }, ifEmpty);
  return { list, hint, element: card(title, h("button", { class: "compact", onclick }, adding), hint, list) };
}

/** @param {Watch} watch */
function sourcesOf({ kind, sources }) {
  const named = sources.slice(0, SOURCES_NAMED).map((each) => (kind === "author" ? person(each) : h("bdi", {}, each)));
  const rest = sources.slice(SOURCES_NAMED);
  const more = rest.length > 0 && h("span", { title: rest.join("\n") }, ` and ${rest.length} more`);
  return [...named.flatMap((each, index) => (index ? [", ", each] : [each])), more];
}

/** @param {number} seconds */
function interval(seconds) {
  if (seconds % 3600 === 0) return counted(seconds / 3600, "hour");
  return seconds % 60 ? counted(seconds, "second") : counted(seconds / 60, "minute");
}

/**
 * @param {Watched} watch
 * @param {string} arrival how or when its items come
 * @param {string} money
 */
function standing(watch, arrival, money) {
  const counts = [
    [watch.handled, "handled"],
    [watch.waiting, "waiting"],
    [watch.skipped, "skipped"],
    [watch.spent_today_sats, `of ${exact(watch.daily_sats)} ${money} today`],
  ].map(([count, noun]) => h("span", {}, h("strong", {}, exact(Number(count))), ` ${noun}`));
  const skip = watch.last_skip && h("p", { class: "note words" }, `It last skipped items because ${watch.last_skip}.`);
  return [
    h("p", { class: "words task" }, watch.do ?? ["Runs ", h("code", {}, `/${watch.skill}`)]),
    h("p", { class: "note words" }, `${arrival} · allowed: ${watch.allow.join(", ") || "none"}`),
    h("p", { class: "note counts" }, counts),
    watch.problem ? h("p", { class: "notice warn words" }, watch.problem) : skip,
  ];
}

/**
 * @param {Hook & {token: string, curl: string}} hook
 * @param {Watches} known
 */
function showToken({ name, token, curl }, { hooks_url }) {
  /** @type {(what: string, text: string) => HTMLElement} */
  const copyable = (what, text) => h("p", { class: "copyable" }, h("code", {}, text), copyButton(what, text));
  const content = h(
    "div",
    { class: "stack" },
    h("p", {}, "Copy it now. It is shown only this once."),
    copyable("token", token),
    h("p", {}, "To try it, paste this into a shell. The agent handles it as it would any POST."),
    copyable("command", curl),
    !hooks_url && h("p", { class: "notice warn" }, sentence(UNHEARD)),
    h("div", { class: "buttons" }, closeButton("Done")),
  );
  openDialog(`The token of hook ${name}`, content);
}
