// Undo and redo. Documents are immutable and share what did not change, so a step costs little.

const MAX_STEPS = 200;

/** @template T */
export class History {
  /** @type {T[]} */ #past = [];
  /** @type {T[]} */ #future = [];
  /** @type {string | undefined} */ #group;

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  /**
   * @param {T} before
   * @param {string} [group] Steps in a row with the same group, such as typing in one field, undo as one.
   */
  record(before, group) {
    if (group === undefined || group !== this.#group) this.#past.push(before);
    if (this.#past.length > MAX_STEPS) this.#past.shift();
    this.#group = group;
    this.#future = [];
  }

  /** @param {T} now */
  undo(now) {
    return this.#travel(this.#past, this.#future, now);
  }

  /** @param {T} now */
  redo(now) {
    return this.#travel(this.#future, this.#past, now);
  }

  /**
   * @param {T[]} from
   * @param {T[]} to
   * @param {T} now
   */
  #travel(from, to, now) {
    const then = from.pop();
    if (then !== undefined) to.push(now);
    this.#group = undefined;
    return then;
  }
}
