// @ts-check
// Takes a search from step to step, until it has found a screenful, has used its share, or is stopped.

import { complain, part, renew, rowsOf, step } from "./steps.js";

// One run. A step reads at most 64 MiB.
const maxSteps = 16, maxMs = 60_000, enoughRows = 50;
// With more on the page, going on begins a new page.
const maxRows = 500;

/** @type {AbortController | null} */
let running = null;

const button = () => /** @type {HTMLElement | null} */ (document.querySelector("#more button"));
const isCut = () => document.querySelector("#more[data-cut]") !== null;

/** @param {number} rowsBefore those that do not count as found by this run */
async function run(rowsBefore) {
  const { signal } = (running = new AbortController()), began = performance.now();
  complain("");
  for (let steps = 1; ; steps++) {
    const label = button()?.textContent ?? "";
    button()?.replaceChildren("Stop");
    const reply = await step(signal), focused = document.activeElement === button();
    button()?.replaceChildren(label);
    if (signal.aborted) break;
    if ("trouble" in reply) {
      complain(`The search has stopped. ${reply.trouble}`);
      break;
    }
    part("rows").append(...rowsOf(reply.page));
    renew(reply.page, "outcome");
    if (focused) button()?.focus();
    const enough = part("rows").childElementCount - rowsBefore >= enoughRows;
    if (!isCut() || enough || steps === maxSteps || performance.now() - began > maxMs) break;
  }
  running = null;
}

document.addEventListener("submit", (event) => {
  if (event.target !== part("more")) return;
  const rows = part("rows").childElementCount;
  if (running) running.abort();
  else if (rows < maxRows) run(rows);
  else return;
  event.preventDefault();
});

if (isCut() && part("rows").childElementCount < enoughRows) run(0);
