// @ts-check
// Keeps a page up to date: asks for it again, and changes only what differs, so that focus and selections stay.

import { perSecond } from "./format.js";
import { HeatMap } from "./heatmap.js";
import { Rates } from "./rates.js";

const firstPauseMs = 600; // a rate takes two looks
const pauseMs = 2000;
// A page that is slow to make is asked for less often.
const pausePerWork = 4;

const main = /** @type {HTMLElement} */ (document.getElementById("main"));
const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));
const toggle = /** @type {HTMLElement} */ (document.getElementById("live"));
const heat = document.getElementById("heat");
const heatMap = heat && new HeatMap(heat);

/** @type {Map<string, Rates>} */
let counters = new Map();
let paused = false;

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

/** @param {string} cause why the page is out of date */
function complain(cause) {
  const text = `${cause}. This page shows how things stood at ${new Date(Number(main.dataset.at)).toLocaleTimeString()}.`;
  if (stale.textContent !== text) {
    stale.replaceChildren(Object.assign(document.createElement("p"), { className: "notice bad", textContent: text }));
  }
}

async function refresh() {
  const html = await fetch(location.href, { signal: AbortSignal.timeout(30_000) }).then((reply) => reply.text(), () => "").catch(() => "");
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("main");
  if (paused) return;
  if (!fresh) {
    complain("The node does not answer");
  } else if (fresh.dataset.page === main.dataset.page) {
    stale.replaceChildren();
    morph(main, fresh);
    draw();
  } else if (fresh.dataset.page === "problem") {
    complain(fresh.querySelector("h1")?.textContent ?? "");
  } else {
    location.reload(); // the login has ended, or the problem has
  }
}

toggle.hidden = false;
toggle.addEventListener("click", () => {
  paused = toggle.classList.toggle("paused");
  toggle.textContent = paused ? "Paused" : "Live";
});
draw();

async function keepLive() {
  for (let pause = firstPauseMs; ; ) {
    await new Promise((wake) => setTimeout(wake, pause));
    const began = performance.now();
    if (!paused && !document.hidden) await refresh();
    pause = Math.max(pauseMs, pausePerWork * Math.min(performance.now() - began, 5000));
  }
}
keepLive();
