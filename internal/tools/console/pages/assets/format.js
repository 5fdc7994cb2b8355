// @ts-check
// Figures as text, as the node spells them. A negative figure is unknown.

const none = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const twoDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const number = (n) => (n < 0 ? none : (n < 10 ? twoDigits : whole).format(n));

/** @param {number} n */
export const short = (n) => (n < 10_000 ? number(n) : compact.format(n));

/** @param {number} n */
export const perSecond = (n) => (n < 0 ? none : `${short(n)}/s`);

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KB", "MB", "GB", "TB", "PB"];
  for (; bytes >= 999.5 && units.length > 1; units.shift()) bytes /= 1000;
  return bytes < 0 ? none : `${threeDigits.format(bytes)} ${units[0]}`;
}
