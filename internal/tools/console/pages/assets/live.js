// @ts-check
// Keeps a page up to date: asks for it again, and changes only what differs, so that focus and selections stay.

import { perSecond } from "./format.js";
import { HeatMap } from "./heatmap.js";
import { Rates } from "./rates.js";

const firstPauseMs = 600; // a rate takes two looks
const pauseMs = 2000;
// A page that is slow to make is asked for less often. In between it asks only whether the same nodes answer.
const pausePerWork = 4;
// An answer is late after twice the time of the last, within these bounds. The page is then out of date.
const leastPatienceMs = 1500, mostPatienceMs = 4000;

const main = /** @type {HTMLElement} */ (document.getElementById("main"));
const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
const toggle = /** @type {HTMLElement} */ (document.getElementById("live"));
const heat = document.getElementById("heat");
const heatMap = heat && new HeatMap(heat);

/** @type {Map<string, Rates>} */
let counters = new Map();
let paused = false;
let workMs = performance.now(); // that the node took to make the page
let dueAt = 0; // when it is to be asked for again

/**
 * Makes a node like another. Scripts own what is inside an element with data-own.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.parentNode?.replaceChild(fresh, old);
  } else if (old instanceof Element && fresh instanceof Element) {
    const owned = old.hasAttribute("data-own") && fresh.hasAttribute("data-own");
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    if (owned) return;
    const olds = [...old.childNodes], freshes = [...fresh.childNodes];
    freshes.forEach((child, i) => (i < olds.length ? morph(olds[i], child) : old.append(child)));
    olds.slice(freshes.length).forEach((child) => child.remove());
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/** Fills in what takes more than one look at the cluster. */
function draw() {
  const at = Number(main.dataset.at), earlier = counters;
  counters = new Map();
  for (const element of main.querySelectorAll("[data-counter]")) {
    const name = element.getAttribute("data-counter") ?? "", rates = earlier.get(name) ?? new Rates();
    counters.set(name, rates);
    element.textContent = perSecond(rates.add(at, [Number(element.getAttribute("data-count"))])[0]);
  }
  heatMap?.update(at);
}

/**
 * Says that the page is out of date, and takes back what it called good. The next refresh restores that.
 * @param {string} cause a sentence or more
 */
function complain(cause) {
  const text = `${cause} This page shows how things stood at ${new Date(Number(main.dataset.at)).toLocaleTimeString()}.`;
  if (stale.textContent !== text) {
    stale.replaceChildren(Object.assign(document.createElement("p"), { className: "notice bad", textContent: text }));
  }
  for (const badge of main.querySelectorAll(".badge.good")) {
    badge.classList.remove("good");
    badge.textContent = "Not known";
  }
  dueAt = 0;
}

/**
 * @param {string} address
 * @returns {Promise<HTMLElement | null>} the main part of a page, unless the node does not answer
 */
async function ask(address) {
  const patience = Math.min(Math.max(2 * workMs, leastPatienceMs), Math.max(mostPatienceMs, 1.25 * workMs));
  const late = setTimeout(() => paused || stale.hasChildNodes() || complain("The node does not answer in time."), patience);
  const html = await fetch(address, { signal: AbortSignal.timeout(30_000) }).then((reply) => reply.text()).catch(() => "");
  clearTimeout(late);
  return new DOMParser().parseFromString(html, "text/html").getElementById("main");
}

async function refresh() {
  const began = performance.now(), fresh = await ask(location.href);
  if (paused) return;
  if (!fresh) {
    complain("The node does not answer.");
  } else if (fresh.dataset.page === main.dataset.page) {
    const wasLate = stale.hasChildNodes(), tookMs = performance.now() - began;
    stale.replaceChildren();
    morph(main, fresh);
    draw();
    // One long wait, as for a node that was frozen, says little of the next.
    workMs = wasLate ? Math.min(tookMs, 2 * Math.max(workMs, leastPatienceMs)) : tookMs;
    dueAt = performance.now() + (fresh.dataset.absent ? 1 : pausePerWork) * workMs;
  } else if (fresh.dataset.page === "problem") {
    complain(`${fresh.querySelector("h1")?.textContent}. ${fresh.querySelector("h1 + p")?.textContent}`);
  } else {
    location.reload(); // the login has ended, or the problem has
  }
}

async function callRoll() {
  const roll = await ask("/roll");
  if (!paused && (roll?.dataset.page !== "roll" || roll.dataset.absent !== main.dataset.absent)) {
    complain(roll?.dataset.page === "roll" ? "A broker has gone or come back." : "The cluster does not answer as it did.");
  }
}

toggle.hidden = false;
toggle.addEventListener("click", () => {
  paused = toggle.classList.toggle("paused");
  toggle.textContent = paused ? "Paused" : "Live";
});
// A page that was out of sight has not been kept up.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !paused && performance.now() > Math.max(dueAt, workMs) + 2 * pauseMs) complain("The page is catching up.");
});
draw();

async function keepLive() {
  for (let pause = firstPauseMs; ; pause = pauseMs) {
    await new Promise((wake) => setTimeout(wake, pause));
    if (paused || document.hidden) continue;
    if (performance.now() < dueAt) await callRoll();
    if (performance.now() >= dueAt) await refresh();
  }
}
keepLive();
