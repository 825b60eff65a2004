import { watch } from "../shared/api.js";
import { h, replace } from "../shared/dom.js";
import { start } from "../shared/shell.js";

start((main) =>
  watch("/agents", (/** @type {{name: string}[]} */ agents) =>
    replace(
      main,
      agents.map((agent) => h("h1", {}, agent.name)),
    ),
  ),
);
