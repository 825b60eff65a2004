// The shapes that the builder's modules pass around. Those that the server sends are described in docs/reference/builder.md.

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {Point & { width: number, height: number }} Box */

/** @typedef {{ id: string, type: string, name?: string, config?: Record<string, string>, position: Point }} Block */
/** @typedef {{ from: string, to: string }} Link Each end is BLOCK.PORT. */
/**
 * @typedef {object} Skill
 * @property {string} name
 * @property {string} description
 * @property {number} [price_sats]
 * @property {boolean} [private]
 * @property {boolean} [default]
 * @property {string} [schedule]
 * @property {Block[]} blocks
 * @property {Link[]} links
 */

/**
 * @typedef {object} Port
 * @property {string} name
 * @property {string} type
 * @property {string} label
 * @property {boolean} required
 * @property {string} help
 * @property {string} default
 * @property {string[]} choices
 */
/** @typedef {{ inputs: Port[], outputs: Port[] }} Ports */
/** @typedef {"inputs" | "outputs"} Side */
/** @typedef {{ end: string, side: Side }} Plug One port of one block. */
/** @typedef {{ name: string, label: string, kind: string, default: string, help: string, choices: string[] }} Field */
/**
 * @typedef {object} KindAlone
 * @property {string} type
 * @property {string} title
 * @property {string} group
 * @property {string} description
 * @property {boolean} named
 * @property {boolean} paid
 * @property {Field[]} fields
 * @property {Tool | null} tool
 */
/**
 * @typedef {object} Tool A Python function or an MCP tool, which a type of block calls.
 * @property {string} source
 * @property {"stranger" | "heartbeat" | "owner"} trust
 * @property {string} command
 * @property {number} price_sats
 * @property {boolean} is_missing
 */
/** @typedef {KindAlone & Ports} Kind A type of block. */
/**
 * @typedef {object} Catalog
 * @property {Kind[]} blocks
 * @property {{ title: string, skill: Skill }[]} templates
 * @property {Record<string, string[]>} fits The types of input that each type of output may be linked to.
 * @property {Record<"file_bytes" | "name" | "description" | "setting" | "value" | "price_sats", number>} limits
 */

/** @typedef {"initial" | "draft" | "connected" | "saved" | "executing" | "completed" | "error"} State */
/** @typedef {{ message: string, brief: string, block: string | null, port: string | null, link: Link | null }} Problem */
/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} state
 * @property {Record<string, string>} inputs
 * @property {Record<string, string>} blocks
 * @property {Record<string, string>} values
 * @property {Record<string, string>} outputs
 * @property {string | null} error
 * @property {string | null} error_block
 * @property {string} error_detail
 * @property {number} started_at
 * @property {number} cost_msat
 */
/**
 * @typedef {object} Workspace
 * @property {string} id
 * @property {State} state
 * @property {string[]} allowed
 * @property {number} revision
 * @property {string | null} origin
 * @property {Skill} skill
 * @property {Problem[]} problems
 * @property {Record<string, Ports>} ports Of the blocks whose ports depend on their settings.
 * @property {{ name: string, default: string, about: string }[]} inputs
 * @property {string} usage
 * @property {boolean} owner_only
 * @property {string | null} owner_only_reason It follows the word "it".
 * @property {string[]} skills
 * @property {Run | null} run
 * @property {Terms | null} in_force Of the saved version.
 * @property {string | null} price_warning
 * @property {string[]} run_by
 * @property {boolean} may_replace
 * @property {string | null} would_open
 * @property {Record<"save" | "delete", Record<string, string>>} would_break
 * @property {Timetable | null} timetable
 */
/**
 * @typedef {object} Terms
 * @property {string} name
 * @property {number} price_sats
 * @property {boolean} private
 * @property {"anyone" | "follows" | "allowed" | "owner"} audience
 * @property {string | null} broken
 */
/**
 * @typedef {object} Timetable
 * @property {string} when its schedule and next time, in the owner's zone
 * @property {string | null} skipped_while
 * @property {{ at: number, state: string, result: string } | null} last
 */
/** @typedef {{ id: string, name: string, description: string, state: State, blocks: number, in_force: Terms | null }} Entry */

export {};
