// Numbers for people. Null is what no broker has said.

/** @typedef {number | null} Figure */

const UNKNOWN = "–";

/** @param {number} value */
const threeDigits = (value) => String(Number(value.toPrecision(3)));

/**
 * @param {Figure} value
 * @param {string[]} units each a thousand times the one before
 */
function scaled(value, units) {
  if (value === null) return UNKNOWN;
  const power = Math.floor(Math.log10(Math.max(Number(value.toPrecision(3)), 1)) / 3);
  const step = Math.min(power, units.length - 1);
  return threeDigits(value / 1000 ** step) + units[step];
}

/** @param {Figure} value */
export const exact = (value) => (value === null ? UNKNOWN : value.toLocaleString("en"));

/** @param {Figure} value */
export const id = (value) => String(value ?? UNKNOWN);

/** @param {Figure} value */
export const short = (value) => scaled(value, ["", "k", "M", "G", "T"]);

/** @param {Figure} value */
export const bytes = (value) => scaled(value, [" B", " kB", " MB", " GB", " TB", " PB"]);

/** @param {Figure} value */
export const rate = (value) => (value === null ? UNKNOWN : `${short(value)}/s`);

/** @param {Figure} value */
export const byteRate = (value) => (value === null ? UNKNOWN : `${bytes(value)}/s`);

/** @param {Figure} ratio */
export const percent = (ratio) => (ratio === null ? UNKNOWN : `${Math.round(ratio * 100)}%`);

/** @param {Figure} seconds */
export function duration(seconds) {
  if (seconds === null) return UNKNOWN;
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${threeDigits(seconds)} s`;
  if (seconds < 7200) return `${threeDigits(seconds / 60)} min`;
  if (seconds < 172800) return `${threeDigits(seconds / 3600)} h`;
  return `${threeDigits(seconds / 86400)} days`;
}
