// @ts-check

const windowMs = 10_000;

/** Tells how fast some counts rise, over the last few looks. The node keeps no history for it. */
export class Rates {
  /** @type {{at: number, counts: number[]}[]} */
  #looks = [];

  /**
   * @param {number} at the node's time, in milliseconds
   * @param {number[]} counts each is -1 if it is unknown
   * @returns {number[]} the rise of each in a second, or -1
   */
  add(at, counts) {
    const latest = this.#looks.at(-1);
    this.#looks = this.#looks.filter((look) => look.at < at && (look === latest || at - look.at <= windowMs));
    const rates = counts.map((count, i) => {
      // A count falls if its topic is created anew.
      const first = this.#looks.find((look) => look.counts[i] >= 0 && look.counts[i] <= count);
      return first ? ((count - first.counts[i]) * 1000) / (at - first.at) : -1;
    });
    this.#looks.push({ at, counts });
    return rates;
  }
}
