// Numbers, times and errors, as the console words them.

/** @param {number | string} value */
export const number = (value) => Number(value).toLocaleString("en");

/** @param {number | string} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;

/**
 * In the browser's time zone.
 * @param {string | number} time
 */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

const UNITS = [
  { size: 86400, unit: "d" },
  { size: 3600, unit: "h" },
  { size: 60, unit: "min" },
];

/** @param {number | string} seconds */
export function duration(seconds) {
  const { size, unit } = UNITS.find(({ size }) => Number(seconds) >= size * 2) ?? { size: 1, unit: "s" };
  return `${Math.round(Number(seconds) / size)} ${unit}`;
}

/** @param {number} millis */
export const elapsed = (millis) => (millis < 1000 ? `${Math.ceil(millis)} ms` : `${(millis / 1000).toFixed(1)} s`);

/** @param {number | string} size */
export function bytes(size) {
  const step = Math.min(4, Math.floor(Math.log10(Math.max(1, Number(size))) / 3));
  return step === 0 ? count(size, "byte") : `${(Number(size) / 1000 ** step).toFixed(1)} ${" kMGT"[step]}B`;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
