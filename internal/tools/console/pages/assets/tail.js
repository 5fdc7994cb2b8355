// @ts-check
// Polls for a topic's new records, and keeps the newest of them.

import { complain, part, renew, rowsOf, step } from "./steps.js";

const maxRows = 200;
const pauseMs = 1000;
const lateMs = 2500; // a poll that takes longer is not live
// A topic that is slow to poll is asked less often, but before the node gives its place away.
const pausePerWork = 2, longestPauseMs = 4000;

let polling = new AbortController(); // aborted while paused
let shown = 0, skipped = 0;

/** @param {number} n */
const records = (n) => `${n.toLocaleString("en")} record${n === 1 ? "" : "s"}`;

/**
 * @param {string} text
 * @param {string} tone
 */
function setState(text, tone) {
  if (part("state").textContent !== text) Object.assign(part("state"), { textContent: text, className: `badge ${tone}`, hidden: false });
}

/** @param {string} state */
function pause(state, tone = "") {
  polling.abort();
  setState(state, tone);
  part("pause").textContent = "Resume";
}

/** @param {Document} page */
function take(page) {
  const fresh = rowsOf(page), missed = Number(page.getElementById("outcome")?.dataset.skipped), rows = part("rows");
  shown += fresh.length;
  skipped += missed;
  rows.prepend(...fresh);
  if (missed > 0) {
    const gap = Object.assign(document.createElement("tr"), { className: "gap" });
    Object.assign(gap.insertCell(), { colSpan: 6, textContent: `Skipped up to ${records(missed)} here, to keep up` });
    rows.prepend(gap);
  }
  while (rows.childElementCount > maxRows) rows.lastElementChild?.remove();
  renew(page, "more");
  renew(page, "outcome");
  part("tally").textContent = `${records(shown)} since this page was opened` +
    (skipped > 0 ? `, and up to ${skipped.toLocaleString("en")} skipped` : "") +
    (shown > maxRows ? `. The newest ${maxRows} rows are kept.` : ".");
  const whole = !part("outcome").querySelector(".notice");
  setState(whole ? "Live" : "Live in part", whole ? "good" : "warn");
}

async function follow() {
  const { signal } = (polling = new AbortController());
  part("pause").textContent = "Pause";
  setState("Connecting", "");
  while (!signal.aborted) {
    const began = performance.now();
    if (!document.hidden) {
      const late = setTimeout(() => setState("Waiting for the node", "warn"), lateMs);
      const reply = await step(signal);
      clearTimeout(late);
      if (signal.aborted) return;
      complain("trouble" in reply ? reply.trouble : "");
      if ("page" in reply) take(reply.page);
      else if (reply.passing) setState("Not live: trying again", "bad");
      else pause("Stopped", "bad");
    }
    await new Promise((wake) => setTimeout(wake, Math.min(Math.max(pauseMs, pausePerWork * (performance.now() - began)), longestPauseMs)));
  }
}

if (part("more")) {
  part("pause").hidden = false;
  part("pause").addEventListener("click", () => (polling.signal.aborted ? follow() : pause("Paused")));
  follow();
}
