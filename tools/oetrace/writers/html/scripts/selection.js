// The view, the stretch of time and the threads that the page is about.
import {setting, settings, stretchSetting} from "./address.js";
import {data, extent} from "./data.js";
import {remembering} from "./remember.js";

/** @typedef {{range: import("./data.js").Stretch | null, tids: Set<number> | null, isAll: boolean}} Selection */

export const currentView = () => data.views.find((view) => view.name === setting("view")) ?? data.views[0];

/**
 * @param {import("./data.js").Stretch | null} stretch
 * @returns {import("./data.js").Stretch | null}
 */
export function withinExtent(stretch) {
  const start = Math.max(stretch?.[0] ?? 0, extent[0]), end = Math.min(stretch?.[1] ?? 0, extent[1]);
  return start < end ? [start, end] : null;
}

const selectionFor = remembering((/** @type {string} */ rangeText, /** @type {string} */ tidsText) => {
  const range = rangeText && data.extent && !data.hasSeveralInputs ? withinExtent(stretchSetting("range")) : null;
  const tids = tidsText ? new Set(tidsText.split(" ").map(Number)) : null;
  return {range, tids, isAll: !range && !tids};
});

/** @returns {Selection} The same object for as long as it is the same. */
export const currentSelection = () => selectionFor(setting("range"), settings("thread").join(" "));

/**
 * The part of an interval that lies in a range, from 0 to 1. The trace's last moment belongs to a range that ends there.
 * @param {number} start
 * @param {number} length
 * @param {import("./data.js").Stretch | null} range
 */
export function partInside(start, length, range) {
  if (!range) return 1;
  if (!length) return Number(start >= range[0] && (start < range[1] || range[1] === extent[1]));
  return Math.max(0, Math.min(start + length, range[1]) - Math.max(start, range[0])) / length;
}
