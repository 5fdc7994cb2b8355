// @ts-check
// A topic's heat map: which figure it shows, what that says, and the partition under the cursor.

import { number, perSecond, short, size } from "./format.js";
import { Grid } from "./grid.js";
import { Rates } from "./rates.js";

/**
 * @typedef {object} Heat as topic.go sends it. Each list but placements is by partition, and -1 is unknown.
 * @property {string} topic
 * @property {number} active the partitions from this one on are retired
 * @property {number[]} written
 * @property {number[]} records
 * @property {number[]} bytes
 * @property {number[]} lag
 * @property {number[]} placement
 * @property {{leader: number, replicas: number[], isr: number[], ailing: boolean, silent: number[]}[]} placements
 */
/** @typedef {keyof typeof metrics} Metric */

const metrics = {
  traffic: { label: "Traffic", noun: "traffic", spell: perSecond, unknown: "Measuring the traffic…", zero: "No records are arriving." },
  records: { label: "Records", noun: "records", spell: short, unknown: "No leader has answered.", zero: "The topic is empty." },
  bytes: { label: "On disk", noun: "data", spell: size, unknown: "The sizes are not known.", zero: "The topic is empty." },
  lag: { label: "Lag", noun: "lag", spell: short, unknown: "No group reads this topic, or its lag is not known.", zero: "Nothing is waiting to be read." },
};

// The scale reaches at least this many even shares, so that a topic without skew does not look hot.
const evenFactor = 4;
const skewedFactor = 2;
const highestCount = 5;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(`heat-${id}`));

/**
 * @param {string} tag
 * @param {...(string | Node)} children
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export class HeatMap {
  #root;
  #canvas = /** @type {HTMLCanvasElement} */ (part("map"));
  #grid = new Grid(this.#canvas);
  #rates = new Rates();
  /** @type {Heat & {traffic: number[]}} */
  #data = { topic: "", active: 0, written: [], records: [], bytes: [], lag: [], placement: [], placements: [], traffic: [] };
  /** @type {number[]} the partitions with the highest figures */
  #highest = [];
  /** @type {number | undefined} until the visitor chooses a partition, the cursor follows the highest */
  #chosen;
  /** @type {number | undefined} */
  #hovered;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    const draw = () => this.#draw();
    root.addEventListener("change", draw);
    addEventListener("resize", draw);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
    this.#canvas.addEventListener("keydown", (event) => this.#press(event));
    this.#canvas.addEventListener("click", (event) => this.#choose(this.#grid.cellAt(event) ?? this.#cursor));
    this.#canvas.addEventListener("dblclick", () => part("link").click());
    this.#canvas.addEventListener("mousemove", (event) => this.#hover(this.#grid.cellAt(event)));
    this.#canvas.addEventListener("mouseleave", () => this.#hover(undefined));
    for (let rank = 0; rank < highestCount; rank++) {
      const button = element("button");
      button.addEventListener("click", () => this.#choose(this.#highest[rank]));
      part("highest").append(element("li", button));
    }
  }

  /** @param {number} at the node's time when it made the figures that the page has now */
  update(at) {
    /** @type {Heat} */
    const heat = JSON.parse(this.#root.dataset.heat ?? "");
    this.#data = { ...heat, traffic: this.#rates.add(at, heat.written) };
    this.#draw();
  }

  get #metric() {
    return /** @type {Metric} */ (this.#root.querySelector(":checked")?.getAttribute("value"));
  }

  get #cursor() {
    return Math.min(this.#chosen ?? this.#highest[0] ?? 0, this.#data.written.length - 1);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const row = this.#grid.columns, count = this.#data.written.length, from = this.#cursor;
    /** @type {Record<string, number | undefined>} */
    const targets = {
      ArrowLeft: from - 1, ArrowRight: from + 1, ArrowUp: from - row, ArrowDown: from + row,
      PageUp: Math.max(from - 10 * row, 0), PageDown: Math.min(from + 10 * row, count - 1), Home: 0, End: count - 1,
    };
    const target = targets[event.key];
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    if (event.key === "Enter") part("link").click();
    if (target === undefined) return;
    event.preventDefault();
    this.#choose(target >= 0 && target < count ? target : from);
  }

  /** @param {number} partition */
  #choose(partition) {
    this.#chosen = partition;
    this.#hovered = undefined;
    this.#draw();
    part("spoken").textContent = `Partition ${partition}. ${this.#facts(partition).map((fact) => fact.join(" ")).join(". ")}`;
  }

  /** @param {number | undefined} partition */
  #hover(partition) {
    this.#hovered = partition;
    this.#describe();
  }

  #draw() {
    const data = this.#data, values = data[this.#metric], { spell } = metrics[this.#metric];
    const total = values.reduce((sum, value) => sum + Math.max(value, 0), 0);
    this.#highest = [...values.keys()].filter((p) => values[p] > 0).sort((a, b) => values[b] - values[a]).slice(0, highestCount);
    const top = Math.max(values[this.#highest[0]] ?? 0, (evenFactor * total) / this.#sharers(values));
    // The square root keeps the others apart when one partition dwarfs them.
    const cells = values.map((value, p) => ({ heat: value > 0 ? Math.sqrt(value / top) : value, ailing: data.placements[data.placement[p]].ailing }));
    this.#grid.draw(cells, this.#cursor, (p) => spell(values[p]));
    part("middle").textContent = top ? spell(top / 4) : "";
    part("top").textContent = top ? spell(top) : "";
    part("verdict").replaceChildren(...this.#verdict(values, total), cells.some((cell) => cell.ailing) ? " A corner marks a partition that lacks a replica." : "");
    part("highest").querySelectorAll("button").forEach((button, rank) => {
      const p = this.#highest[rank], swatch = element("i");
      button.hidden = p === undefined;
      if (button.hidden) return;
      swatch.style.background = `rgb(${this.#grid.colour(cells[p].heat)})`;
      button.replaceChildren(swatch, `Partition ${p}`, element("span", spell(values[p])));
    });
    this.#describe();
  }

  /**
   * @param {number[]} values
   * @param {number} total
   */
  #verdict(values, total) {
    const { noun, unknown, zero } = metrics[this.#metric];
    const first = this.#highest[0], missing = [...values.keys()].filter((p) => values[p] < 0);
    const unanswered = this.#data.written.every((end) => end < 0);
    if (missing.length === values.length) return [unanswered ? metrics.records.unknown : unknown];
    if (missing.length > 0) {
      // The hot partition may be one of these, so the others say nothing of the skew.
      const which = missing.length === 1 ? `partition ${missing[0]}` : `${number(missing.length)} partitions`;
      const others = total > 0 ? ` Of the others, partition ${first} has most.` : "";
      return [element("strong", `The spread of the ${noun} is not known`), `: the figure is missing for ${which}, which ${missing.length === 1 ? "is" : "are"} hatched.${others}`];
    }
    if (total === 0) return [zero];
    const share = values[first] / total, times = share * this.#sharers(values);
    if (times < skewedFactor) return [`No partition has ${skewedFactor} times its even share of the ${noun}.`];
    return [element("strong", `Partition ${first} has ${number(share * 100)}% of the ${noun}`), `, ${number(times)} times an even share.`];
  }

  /**
   * A retired partition has a share only of what it still has, so that it makes no other look hot.
   * @param {number[]} values
   */
  #sharers(values) {
    return values.filter((value, p) => p < this.#data.active || value > 0).length;
  }

  /** @param {number} p */
  #facts(p) {
    const data = this.#data, { leader, replicas, isr, silent } = data.placements[data.placement[p]];
    const behind = replicas.filter((id) => !isr.includes(id)), heard = isr.filter((id) => !silent.includes(id));
    return [
      ...Object.entries(metrics).map(([metric, { label, spell }]) => [label, spell(data[/** @type {Metric} */ (metric)][p])]),
      ["Leader", leader < 0 ? "none" : `broker ${leader}`],
      ["In sync", (heard.join(", ") || "none") + (behind.length > 0 ? ` (not ${behind.join(", ")})` : "")],
      ...(silent.length > 0 ? [["No answer", silent.join(", ")]] : []),
    ];
  }

  #describe() {
    const p = Math.min(this.#hovered ?? this.#cursor, this.#data.written.length - 1);
    part("name").textContent = `Partition ${p}${p < this.#data.active ? "" : ", retired"}`;
    part("link").setAttribute("href", `/topics/${this.#data.topic}/records?partition=${p}`);
    part("facts").replaceChildren(...this.#facts(p).flatMap(([label, value]) => [element("dt", label), element("dd", value)]));
  }
}
