// Sends files as documents, one after another, and says what became of each.

import { ApiError, api } from "../shared/api.js";
import { h, replace } from "../shared/dom.js";
import { action } from "../shared/presses.js";
import { checkbox } from "./fields.js";
import { card, write } from "./parts.js";
import { capitalized, exact } from "./words.js";

const MIB = 2 ** 20;

/**
 * @param {Subject} subject
 * @param {() => Promise<void>} onChange
 */
export function uploads(subject, onChange) {
  let maxBytes = 0;
  const picker = h("input", { type: "file", multiple: true, required: true, "aria-label": "Files" });
  const kinds = h("p", { class: "note" });
  const forAll = checkbox("Public", "Strangers' answers draw on them too.");
  const trusted = checkbox("Trusted", "You wrote them, so they count as your own words.");
  const progress = h("p", { class: "note words", role: "status" });
  const report = h("ul", { class: "report", "aria-label": "What became of each file" });

  /**
   * @param {File} file
   * @param {Record<string, string>} terms
   * @returns {Promise<{outcome: string, text: string}>}
   */
  async function send(file, terms) {
    /** @param {string} reason */
    const skipped = (reason) => ({ outcome: "skipped", text: `${file.name} was not added. ${reason}` });
    if (file.size > maxBytes) return skipped(`It is over ${maxBytes / MIB} MiB. Try dormouse docs add.`);
    // Else a file that has gone since it was chosen would look like a daemon that is away.
    const bytes = await file.arrayBuffer().catch(() => null);
    if (!bytes) return skipped("The browser cannot read it. Choose it again.");
    try {
      const query = new URLSearchParams({ name: file.name, ...terms });
      const taken = await api("POST", `${subject.path}/documents?${query}`, new Blob([bytes]));
      const text = [`${capitalized(taken.outcome)} ${taken.source}.`, ...taken.remarks].join(" ");
      return { outcome: taken.outcome, text };
    } catch (error) {
      if (error instanceof ApiError && error.status === 400) return { outcome: "skipped", text: error.message };
      throw error;
    }
  }

  const onsubmit = action(async () => {
    const chosen = picker.files?.[0];
    const files = [...(picker.files ?? [])];
    const terms = { public: `${forAll.input.checked}`, trusted: `${trusted.input.checked}` };
    /** @type {Map<string, number>} */
    const counts = new Map();
    replace(report);
    try {
      for (const [index, file] of files.entries()) {
        write(progress, `Reading ${exact(index + 1)} of ${exact(files.length)}: ${file.name}`);
        const { outcome, text } = await send(file, terms);
        counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
        if (outcome === "skipped") report.prepend(h("li", { class: "notice warn words" }, text));
        else report.append(h("li", { class: "words" }, text));
      }
      // The next files are private again unless the operator says otherwise.
      if (picker.files?.[0] === chosen) form.reset();
    } finally {
      write(progress, [...counts].map(([outcome, count]) => `${exact(count)} ${outcome}`).join(", "));
      await onChange();
    }
  });
  const submit = h("button", { class: "primary" }, "Upload");
  const form = h("form", { class: "stack", onsubmit }, picker, kinds, forAll.element, trusted.element, submit);
  return {
    element: card("Add files", null, h("fieldset", {}, form), progress, report),
    /** @param {number} bytes */
    setLimit(bytes) {
      maxBytes = bytes;
      write(kinds, `Markdown, text, HTML or PDF, up to ${bytes / MIB} MiB each. They are private unless you say so.`);
    },
  };
}
