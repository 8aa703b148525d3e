// How numbers are written.

/** @type {[unit: string, nanoseconds: number][]} */
const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]];

/** @param {number} time */
const unitFor = (time) => TIME_UNITS.find(([, size]) => Math.abs(time) >= size) ?? TIME_UNITS[3];

/** @param {number} count */
export const whole = (count) => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ",");

/** @param {number} time */
export function duration(time) {
  const [unit, size] = unitFor(time), value = time / size;
  return time ? `${value.toFixed(size === 1 ? 0 : Math.abs(value) < 10 ? 2 : 1)} ${unit}` : "0";
}

/**
 * A moment, with the digits that it takes to tell it from one that is `step` later.
 * @param {number} time
 * @param {number} step
 * @param {number} scale Decides on the unit.
 */
export function momentText(time, step = 1000, scale = time) {
  const [unit, size] = unitFor(scale);
  return `${(time / size).toFixed(Math.min(9, Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9))))} ${unit}`;
}

/** @param {number} fraction */
export const percent = (fraction) => `${(100 * fraction).toFixed(1)} %`;

/**
 * @param {number} weight
 * @param {string} unit
 */
export function amount(weight, unit) {
  return unit === "nanoseconds" ? duration(weight) : `${whole(weight)} ${unit === "bytes" ? "B" : unit}`;
}
