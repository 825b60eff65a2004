// The open workspace. The server decides its state; edits show at once and follow to the server in the background.

import { ApiError, api, watch } from "../shared/api.js";
import { toast } from "../shared/shell.js";
import { keyOf, own } from "./graph.js";
import { History } from "./history.js";
import { arrange } from "./layout.js";

/** @import { Block, Catalog, Kind, Skill, Workspace } from "./types.js" */

const RETRY_MS = 2000;
const PROGRESS_MS = 200;

/** @type {Kind} */
const UNKNOWN = {
  type: "",
  title: "Unknown block",
  group: "",
  description: "",
  named: false,
  paid: false,
  fields: [],
  inputs: [],
  outputs: [],
};

/** Fires "change" whenever there is something new to draw, and "open" when it shows another skill. */
export class Session extends EventTarget {
  /** @type {History<Skill>} */
  history = new History();
  /** @type {Set<string>} */
  selected = new Set();
  /** @type {string | undefined} */
  selectedLink;
  /** Why the last thing asked for was not done. */
  refusal = "";
  /** Rises when the skill is replaced other than by typing, so that forms show it afresh. */
  generation = 0;
  /** @type {Record<string, string>} What has been typed for the next run. */
  inputs = {};
  isActing = false;
  /** What the agent's money is called. */
  unit = "sats";
  #kinds;
  /** The skill as the server has it. */
  #kept;
  /** @type {Promise<void> | undefined} */
  #sending;
  /** @type {(() => void) | undefined} */
  #stopWatching;

  /**
   * @param {string} agent
   * @param {Catalog} catalog
   * @param {Workspace} workspace
   */
  constructor(agent, catalog, workspace) {
    super();
    this.path = `/agents/${encodeURIComponent(agent)}/workspaces`;
    this.agent = agent;
    this.catalog = catalog;
    this.#kinds = new Map(catalog.blocks.map((kind) => [kind.type, kind]));
    this.workspace = workspace;
    this.skill = workspace.skill;
    this.#kept = this.skill;
    this.#show(workspace, true);
  }

  get isEditable() {
    return this.can("change");
  }

  get hasUnsent() {
    return this.skill !== this.#kept;
  }

  /** The run to draw on the canvas. */
  get run() {
    return ["executing", "completed", "error"].includes(this.workspace.state) ? this.workspace.run : null;
  }

  /** @param {string} action */
  can(action) {
    return this.workspace.allowed.includes(action);
  }

  /** @param {Block} block */
  kindOf = (block) => this.#kinds.get(block.type) ?? UNKNOWN;

  /** @param {Block} block */
  portsOf = (block) => own(this.workspace.ports, block.id) ?? this.kindOf(block);

  /** @param {string | null | undefined} id */
  block(id) {
    return this.skill.blocks.find((block) => block.id === id);
  }

  /**
   * @param {Iterable<string>} ids
   * @param {string} [link]
   */
  select(ids, link) {
    this.selected = new Set(ids);
    this.selectedLink = link;
    this.#announce();
  }

  /** @param {string} reason */
  refuse(reason) {
    this.refusal = reason;
    this.#announce();
  }

  /** Whether the skill may be changed now. If not, the page says why. */
  mayEdit() {
    if (!this.isEditable) {
      const way = this.can("edit") ? "Choose Edit" : this.can("back") ? "Go back, then choose Edit" : "Cancel the run";
      this.refuse(`${way} to change this skill.`);
    }
    return this.isEditable && !this.isActing;
  }

  /**
   * @param {Skill} skill
   * @param {string} [group] See History.
   */
  change(skill, group) {
    if (this.mayEdit()) {
      this.history.record(this.skill, group);
      this.#edit(skill);
    } else {
      this.generation++; // a field must not go on showing what was not taken
      this.#announce();
    }
  }

  /** @param {"undo" | "redo"} way */
  travel(way) {
    const skill = this.mayEdit() && this.history[way](this.skill);
    if (!skill) return;
    this.generation++;
    this.#edit(skill);
  }

  /** @param {string} id */
  async open(id) {
    await this.#ask(async () => this.#show(await api("GET", `${this.path}/${id}`), true));
  }

  /**
   * Opens the file as a new draft.
   * @param {string} base64
   */
  async import(base64) {
    await this.#ask(async () => this.#show(await api("POST", `${this.path}/${newDraftId()}/change`, { base64 }), true));
  }

  /** Whether the server now has every edit. */
  catchUp() {
    return this.#ask(async () => {});
  }

  /**
   * @param {string} action
   * @param {object} [body]
   * @returns {Promise<boolean>} whether it was done
   */
  act(action, body = {}) {
    return this.#ask(async () => {
      const before = this.skill;
      const workspace = await this.#post(action, body);
      const isAnother = workspace.id !== this.workspace.id && action !== "save";
      if (action === "clear") this.history.record(before);
      else if (action === "discard") this.history = new History();
      this.#show(workspace, isAnother);
    });
  }

  /** @param {() => Promise<void>} work */
  async #ask(work) {
    if (this.isActing) return false;
    this.isActing = true;
    this.refuse("");
    try {
      await this.#send();
      if (this.hasUnsent) throw new ApiError("Your last changes have not reached the daemon yet.", 0);
      await work();
      return true;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error.body?.workspace) this.#show(error.body.workspace);
      this.refusal = error.message;
      return false;
    } finally {
      this.isActing = false;
      this.#announce();
    }
  }

  /**
   * @param {string} action
   * @param {object} body
   * @returns {Promise<Workspace>}
   */
  #post(action, body) {
    return api("POST", `${this.path}/${this.workspace.id}/${action}`, { revision: this.workspace.revision, ...body });
  }

  /** @param {Skill} skill */
  #edit(skill) {
    this.skill = skill;
    this.refusal = "";
    this.#announce();
    this.#send();
  }

  /** One request at a time, each with the newest skill, however many edits came meanwhile. */
  #send() {
    this.#sending ??= this.#sendAll().finally(() => {
      this.#sending = undefined;
    });
    return this.#sending;
  }

  async #sendAll() {
    while (this.hasUnsent) {
      const skill = this.skill;
      try {
        this.workspace = await this.#post("change", { skill });
        this.#kept = skill;
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (error.status === 0 || error.status >= 500) {
          if (error.status) this.refuse(error.message);
          setTimeout(() => this.#send(), RETRY_MS);
          return;
        }
        this.#takeBack(error);
      }
      this.#announce();
    }
  }

  /** @param {ApiError} error */
  #takeBack(error) {
    if (error.body?.workspace) {
      this.history.record(this.skill);
      this.#show(error.body.workspace);
      toast("Undo brings back your version.", "info");
    } else {
      this.skill = this.#kept;
      this.generation++;
    }
    this.refusal = error.message;
  }

  /**
   * @param {Workspace} workspace
   * @param {boolean} [isAnother]
   */
  #show(workspace, isAnother = false) {
    const isSame = !isAnother && !this.hasUnsent && sameJson(workspace.skill, this.workspace.skill);
    this.workspace = workspace;
    if (!isSame) {
      const { skill } = workspace;
      this.skill = skill.blocks.every((block) => block.position) ? skill : arrange(skill, this.portsOf);
      this.#kept = this.skill;
      this.generation++;
    }
    if (isAnother) {
      this.history = new History();
      this.selected = new Set();
      this.inputs = { ...workspace.run?.inputs };
    }
    this.#followRun();
    this.#announce();
    if (isAnother) this.dispatchEvent(new Event("open"));
  }

  #followRun() {
    this.#stopWatching?.();
    this.#stopWatching = undefined;
    if (this.workspace.state !== "executing") return;
    const show = (/** @type {Workspace} */ workspace) => {
      if (workspace.state !== "executing") return this.#show(workspace);
      this.workspace = workspace;
      this.#announce();
    };
    const onError = (/** @type {ApiError} */ error) => this.refuse(error.message);
    this.#stopWatching = watch(`${this.path}/${this.workspace.id}`, show, { everyMs: PROGRESS_MS, onError }).stop;
  }

  #announce() {
    const present = new Set(this.skill.blocks.map(({ id }) => id));
    this.selected = new Set([...this.selected].filter((id) => present.has(id)));
    if (this.selectedLink && !this.skill.links.some((link) => keyOf(link) === this.selectedLink)) {
      this.selectedLink = undefined;
    }
    this.dispatchEvent(new Event("change"));
  }
}

/**
 * @param {unknown} a
 * @param {unknown} b
 */
const sameJson = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** Drafts are numbered, since a skill's name never starts with a digit. */
export const newDraftId = () => String(Date.now());
