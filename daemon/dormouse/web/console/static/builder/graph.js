// Edits to a skill. Each gives a new skill that shares what did not change, so the canvas redraws by identity.

/** @import { Block, Kind, Link, Point, Skill } from "./types.js" */

/** @param {string} end */
export const blockOf = (end) => end.slice(0, end.indexOf("."));

/** @param {string} end */
export const portOf = (end) => end.slice(end.indexOf(".") + 1);

/** @param {Link} link */
export const keyOf = (link) => `${link.from} ${link.to}`;

/**
 * Users choose these keys, and "constructor" is a fair name for a port.
 * @template T
 * @param {Record<string, T> | undefined} record
 * @param {string} key
 */
export const own = (record, key) => (record && Object.hasOwn(record, key) ? record[key] : undefined);

/**
 * @param {string} wanted
 * @param {Iterable<string | undefined>} taken
 */
export function unused(wanted, taken) {
  const names = new Set(taken);
  const stem = wanted.replace(/-\d+$/, "");
  let name = wanted;
  for (let number = 2; names.has(name); number++) name = `${stem}-${number}`;
  return name;
}

/**
 * @param {Skill} skill
 * @param {Kind} kind
 * @param {Point} position
 */
export function addBlock(skill, kind, position) {
  return addLike(skill, { id: kind.type, type: kind.type, name: kind.named ? kind.type : undefined, position });
}

/**
 * The new block is the last one.
 * @param {Skill} skill
 * @param {Block} model
 * @returns {Skill}
 */
function addLike(skill, model) {
  const ids = skill.blocks.map((block) => block.id);
  const names = skill.blocks.filter((block) => block.type === model.type).map((block) => block.name);
  const block = { ...model, id: unused(model.id.slice(0, 56), ids), name: model.name && unused(model.name, names) };
  return { ...skill, blocks: [...skill.blocks, block] };
}

/**
 * Copies of the blocks, with the links among them, come last.
 * @param {Skill} skill
 * @param {Set<string>} ids
 * @param {Point} offset
 * @returns {Skill}
 */
export function duplicate(skill, ids, offset) {
  const copies = new Map();
  let grown = skill;
  for (const block of skill.blocks.filter(({ id }) => ids.has(id))) {
    grown = addLike(grown, moved(block, offset));
    copies.set(block.id, grown.blocks.at(-1)?.id);
  }
  const copied = (/** @type {string} */ end) => `${copies.get(blockOf(end))}.${portOf(end)}`;
  const inner = skill.links.filter(({ from, to }) => ids.has(blockOf(from)) && ids.has(blockOf(to)));
  return {
    ...grown,
    links: [...skill.links, ...inner.map(({ from, to }) => ({ from: copied(from), to: copied(to) }))],
  };
}

/**
 * @param {Skill} skill
 * @param {Set<string>} ids
 * @returns {Skill}
 */
export function removeBlocks(skill, ids) {
  return {
    ...skill,
    blocks: skill.blocks.filter(({ id }) => !ids.has(id)),
    links: skill.links.filter(({ from, to }) => !ids.has(blockOf(from)) && !ids.has(blockOf(to))),
  };
}

/**
 * @param {Skill} skill
 * @param {Set<string>} ids
 * @param {Point} offset
 * @returns {Skill}
 */
export function moveBlocks(skill, ids, offset) {
  return { ...skill, blocks: skill.blocks.map((block) => (ids.has(block.id) ? moved(block, offset) : block)) };
}

/**
 * @param {Block} block
 * @param {Point} offset
 */
function moved(block, { x, y }) {
  return { ...block, position: { x: block.position.x + x, y: block.position.y + y } };
}

/**
 * @param {Skill} skill
 * @param {string} id
 * @param {Partial<Block>} changes Its settings are added to those of the block.
 * @returns {Skill}
 */
export function changeBlock(skill, id, changes) {
  const change = (/** @type {Block} */ block) => {
    const settings = Object.entries({ ...block.config, ...changes.config }).filter(([, value]) => value);
    return { ...block, ...changes, config: Object.fromEntries(settings) };
  };
  return { ...skill, blocks: skill.blocks.map((block) => (block.id === id ? change(block) : block)) };
}

/**
 * An input takes one link, so this replaces any that it has.
 * @param {Skill} skill
 * @param {Link} link
 * @returns {Skill}
 */
export function connect(skill, link) {
  return { ...skill, links: [...skill.links.filter(({ to }) => to !== link.to), link] };
}

/**
 * @param {Skill} skill
 * @param {(link: Link) => boolean} isUnwanted
 * @returns {Skill}
 */
export function disconnect(skill, isUnwanted) {
  return { ...skill, links: skill.links.filter((link) => !isUnwanted(link)) };
}

/**
 * For each block, those that its links lead to.
 * @param {Link[]} links
 * @param {"from" | "to"} toward
 */
export function neighbours(links, toward) {
  /** @type {Map<string, string[]>} */
  const next = new Map();
  for (const link of links) {
    const start = blockOf(toward === "to" ? link.from : link.to);
    const found = next.get(start) ?? [];
    found.push(blockOf(link[toward]));
    next.set(start, found);
  }
  return next;
}

/**
 * The block, and all that are downstream ("to") or upstream ("from") of it.
 * @param {Skill} skill
 * @param {string} id
 * @param {"from" | "to"} toward
 */
export function reach(skill, id, toward) {
  const next = neighbours(skill.links, toward);
  const reached = new Set([id]);
  for (const each of reached) for (const other of next.get(each) ?? []) reached.add(other);
  return reached;
}
