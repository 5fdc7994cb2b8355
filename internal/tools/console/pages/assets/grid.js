// @ts-check
// Draws cells on a canvas, from one large one to a hundred thousand small ones.

/** @typedef {[number, number, number]} Colour */
/**
 * @typedef {object} Cell
 * @property {number} heat from 0 to 1, or negative if it is unknown
 * @property {boolean} ailing
 */

const idealHeight = 360;
const maxStep = 132;
const minStep = 4;
const maxHeight = 4000;
const margin = 3; // room for the cursor

/**
 * The fill of a cell whose figure is not known.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} ground
 * @param {string} ink
 */
function hatch(pen, ground, ink) {
  const tile = new OffscreenCanvas(8, 8), brush = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  brush.fillStyle = ground;
  brush.fillRect(0, 0, 8, 8);
  brush.strokeStyle = ink;
  brush.stroke(new Path2D("M0 8L8 0"));
  return /** @type {CanvasPattern} */ (pen.createPattern(tile, "repeat"));
}

export class Grid {
  columns = 1;
  #step = 1;
  #rowStep = 1;
  #count = 0;
  #canvas;
  /** @type {Colour[]} */
  #ramp = [];

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
  }

  /**
   * @param {number} heat from 0 to 1
   * @returns {Colour}
   */
  colour(heat) {
    const at = heat * (this.#ramp.length - 1), low = this.#ramp[Math.floor(at)], high = this.#ramp[Math.ceil(at)];
    return /** @type {Colour} */ (low.map((channel, i) => Math.round(channel + (high[i] - channel) * (at % 1))));
  }

  /**
   * @param {MouseEvent} event
   * @returns {number | undefined} the cell under the pointer
   */
  cellAt(event) {
    const column = Math.floor((event.offsetX - margin) / this.#step), row = Math.floor((event.offsetY - margin) / this.#rowStep);
    const cell = row * this.columns + column;
    return column >= 0 && column < this.columns && cell >= 0 && cell < this.#count ? cell : undefined;
  }

  /**
   * Chooses the largest cells that fit, and full rows if a few more columns give those.
   * @param {number} count
   * @param {number} width
   */
  #layOut(count, width) {
    let columns = Math.ceil(width / maxStep);
    const height = () => (Math.ceil(count / columns) * width) / columns;
    while (height() > maxHeight || (height() > idealHeight * 1.15 && width / columns > minStep)) columns++;
    if (columns > 40) {
      columns = Math.ceil(columns / 10) * 10;
    } else if (count > columns) {
      columns += [0, 1, -1, 2, 3].find((more) => count % (columns + more) === 0) ?? 0;
    } else {
      columns = Math.max(count, Math.min(columns, 4));
    }
    const rows = Math.ceil(count / columns);
    this.columns = columns;
    this.#count = count;
    this.#step = width / columns;
    this.#rowStep = this.#step > 40 ? Math.min(this.#step, Math.max(idealHeight / rows, 40)) : this.#step;
    return Math.ceil(rows * this.#rowStep);
  }

  /**
   * @param {Cell[]} cells
   * @param {number} cursor
   * @param {(cell: number) => string} caption for cells that have room
   */
  draw(cells, cursor, caption) {
    const canvas = this.#canvas, style = getComputedStyle(canvas), ratio = devicePixelRatio;
    /** @param {string} name */
    const themed = (name) => style.getPropertyValue(`--${name}`).trim();
    this.#ramp = [0, 1, 2, 3, 4, 5, 6].map((i) => /** @type {Colour} */ ([1, 3, 5].map((at) => parseInt(themed(`heat${i}`).slice(at, at + 2), 16))));
    const width = Math.max(canvas.clientWidth, 100), height = this.#layOut(cells.length, width - 2 * margin) + 2 * margin;
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(width * ratio);
    canvas.height = Math.round(height * ratio);
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(ratio, ratio);

    const step = this.#step, gap = step > 40 ? 5 : step > 14 ? 2 : step >= minStep ? 1 : 0, radius = Math.min(step / 7, 9);
    /** @param {number} length */
    const snap = (length) => Math.round(length * ratio) / ratio;
    /** @param {number} cell */
    const box = (cell) => {
      const left = margin + (cell % this.columns) * step + gap / 2, top = margin + Math.floor(cell / this.columns) * this.#rowStep + gap / 2;
      return [snap(left), snap(top), snap(left + step - gap) - snap(left), snap(top + this.#rowStep - gap) - snap(top)];
    };
    const blank = themed("sunk"), muted = themed("muted"), text = themed("text"), font = style.fontFamily;
    const hatching = hatch(pen, blank, themed("faint"));
    cells.forEach(({ heat, ailing }, cell) => {
      const [x, y, w, h] = box(cell), colour = heat > 0 ? this.colour(heat) : undefined;
      const ink = !colour ? muted : 0.2126 * colour[0] + 0.7152 * colour[1] + 0.0722 * colour[2] > 112 ? "#1d1029" : "#fff";
      pen.fillStyle = colour ? `rgb(${colour})` : heat < 0 ? hatching : blank;
      if (step > 14) {
        pen.beginPath();
        pen.roundRect(x, y, w, h, radius);
        pen.fill();
      } else {
        pen.fillRect(x, y, w, h);
      }
      pen.fillStyle = ink;
      if (ailing) {
        const side = Math.max(Math.min(w / 3, 12), 2), inset = step > 40 ? 6 : 0;
        pen.fill(new Path2D(`M${x + w - inset} ${y + inset}v${side}l${-side} ${-side}z`));
      }
      if (w >= 58 && h >= 44) {
        const inset = w > 90 ? 12 : 8;
        pen.textAlign = "left";
        pen.font = `500 12px ${font}`;
        pen.fillText(String(cell), x + inset, y + inset + 10);
        pen.font = `600 ${w > 90 ? 18 : 13}px ${font}`;
        pen.fillText(caption(cell), x + inset, y + h - inset, w - 2 * inset);
      } else if (w >= 24) {
        pen.textAlign = "center";
        pen.font = `500 11px ${font}`;
        pen.fillText(String(cell), x + w / 2, y + h / 2 + 4, w - 4);
      }
    });

    const [x, y, w, h] = box(cursor), out = step > 40 ? 2.5 : 2;
    pen.strokeStyle = text;
    pen.lineWidth = 2;
    pen.beginPath();
    pen.roundRect(x - out, y - out, w + 2 * out, h + 2 * out, radius + out);
    pen.stroke();
  }
}
