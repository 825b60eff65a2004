// Finds places for blocks: all of them in columns by their links, or one in the nearest gap.

import { heightOf, overlaps, snap, WIDTH } from "./geometry.js";
import { neighbours } from "./graph.js";

/** @import { Block, Box, Point, Ports, Skill } from "./types.js" */

export const COLUMN = WIDTH + 114;
const GAP = 58; // room for the reason under a block

/**
 * @param {Skill} skill
 * @param {(block: Block) => Ports} portsOf
 * @returns {Skill}
 */
export function arrange(skill, portsOf) {
  const depths = depthsOf(skill);
  const sources = neighbours(skill.links, "from");
  /** @type {Map<string, Point>} */
  const places = new Map();
  const wantedY = (/** @type {Block} */ { id }) => {
    const above = (sources.get(id) ?? []).flatMap((source) => places.get(source)?.y ?? []);
    return above.reduce((sum, y) => sum + y, 0) / (above.length || 1);
  };
  /** @type {Block[][]} */
  const columns = [];
  for (const block of skill.blocks) {
    const depth = depths.get(block.id) ?? 0;
    columns[depth] = [...(columns[depth] ?? []), block];
  }
  columns.forEach((column, depth) => {
    let floor = -Infinity;
    const stacked = column
      .toSorted((a, b) => wantedY(a) - wantedY(b))
      .map((block) => {
        const y = Math.max(floor, wantedY(block));
        floor = y + heightOf(portsOf(block)) + GAP;
        return { id: block.id, y, pushed: y - wantedY(block) };
      });
    // Stacking only ever pushes down, so without this each column would sag below the last.
    const sag = stacked.reduce((sum, { pushed }) => sum + pushed, 0) / stacked.length;
    for (const { id, y } of stacked) places.set(id, snap({ x: depth * COLUMN, y: y - sag }));
  });
  return {
    ...skill,
    blocks: skill.blocks.map((block) => ({ ...block, position: places.get(block.id) ?? block.position })),
  };
}

/**
 * The longest way to each block. Those in a cycle stay as deep as they were found.
 * @param {Skill} skill
 */
function depthsOf(skill) {
  const targets = neighbours(skill.links, "to");
  const waiting = new Map([...neighbours(skill.links, "from")].map(([id, sources]) => [id, sources.length]));
  const ready = skill.blocks.map(({ id }) => id).filter((id) => !waiting.has(id));
  /** @type {Map<string, number>} */
  const depths = new Map();
  for (const id of ready) {
    for (const target of targets.get(id) ?? []) {
      depths.set(target, Math.max(depths.get(target) ?? 0, (depths.get(id) ?? 0) + 1));
      waiting.set(target, (waiting.get(target) ?? 0) - 1);
      if (waiting.get(target) === 0) ready.push(target);
    }
  }
  return depths;
}

/**
 * The first place, from `wanted` down, where the box touches no other.
 * @param {Box} wanted
 * @param {Box[]} others
 */
export function gapFor(wanted, others) {
  const box = { ...wanted };
  for (const other of others.toSorted((a, b) => a.y - b.y)) {
    if (overlaps(box, { ...other, height: other.height + GAP })) box.y = other.y + other.height + GAP;
  }
  return snap(box);
}
