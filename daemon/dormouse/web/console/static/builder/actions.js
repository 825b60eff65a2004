// What the buttons and keys ask of the server, and where the focus goes next.

import { ApiError, api } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { toast } from "../shared/shell.js";
import { isConfirmed } from "./dialogs.js";
import { own } from "./graph.js";
import { newDraftId } from "./session.js";
import { focusOn } from "./slot.js";

/** @import { Editor } from "./editing.js" */
/** @typedef {ReturnType<typeof actionsOf>} Actions */

/** @param {Editor} editor */
export function actionsOf({ session, canvas }) {
  const toInputs = () => focusOn(document, ".run-form :is(textarea, button)");
  /**
   * @param {string} action
   * @param {() => unknown} [then]
   */
  const plain =
    (action, then = () => canvas.element.focus()) =>
    async () =>
      (await session.act(action)) && then();
  const discard = plain("discard", toInputs);
  const remove = plain("delete");

  return {
    edit: plain("edit"),
    clone: plain("clone", () => focusOn(document, '[name="skill-name"]')),
    close: plain("close"),
    cancel: plain("cancel", toInputs),
    back: plain("back", toInputs),
    acknowledge: plain("acknowledge", toInputs),
    clear: plain("clear", () => toast("Cleared. Undo brings it back.", "info")),
    startNew: () => session.open(newDraftId()),

    async save() {
      // The skill still has the last good value, and nobody means to sell at that.
      const unreadable = document.querySelector(".panel input:invalid");
      if (unreadable instanceof HTMLInputElement) return unreadable.reportValidity();
      const { origin } = session.workspace;
      if (!(await session.act("save"))) return session.can("save") && focusOn(document, '[name="skill-name"]');
      if (origin && origin !== session.workspace.origin) toast(`Renamed: it no longer answers to /${origin}.`);
      session.select([]);
      return toInputs();
    },

    async run() {
      const given = session.workspace.inputs.map(({ name }) => [name, own(session.inputs, name) ?? ""]);
      const isRunning = await session.act("run", { inputs: Object.fromEntries(given) });
      if (!isRunning) focusOn(document, ".run-form textarea:invalid");
    },

    async discard() {
      const consequence = `${session.workspace.origin} goes back to how it was last saved.`;
      const isUntouched = session.workspace.state === "draft" && !session.workspace.problems.length;
      if (isUntouched || (await isConfirmed("Discard your changes?", consequence, "Discard"))) await discard();
    },

    async delete() {
      const consequence = `${session.agent} will no longer offer it. This cannot be undone, so export it first if in doubt.`;
      if (await isConfirmed(`Delete ${session.workspace.origin}?`, consequence, "Delete")) await remove();
    },

    async export() {
      if (!(await session.catchUp())) return;
      try {
        const { filename, text } = await api("GET", `${session.path}/${session.workspace.id}/file`);
        const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
        h("a", { href, download: filename }).click();
        URL.revokeObjectURL(href);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        session.refuse(error.message);
      }
    },

    import() {
      const picker = h("input", { type: "file", accept: ".json,application/json" });
      picker.addEventListener("change", async () => {
        const file = picker.files?.[0];
        // One byte past the limit is enough for the server to say that it is too large.
        if (file) await session.import(await base64Of(file.slice(0, session.catalog.limits.file_bytes + 1)));
      });
      picker.click();
    },
  };
}

/**
 * The server reads the bytes, as it does for `dormouse skill add`.
 * @param {Blob} blob
 */
async function base64Of(blob) {
  return btoa(Array.from(new Uint8Array(await blob.arrayBuffer()), (byte) => String.fromCharCode(byte)).join(""));
}
