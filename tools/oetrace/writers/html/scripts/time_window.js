// The stretch that the timeline shows. It is the selection, until the user zooms or moves.
import {adjust, setting, stretchSetting, stretchText} from "./address.js";
import {extent} from "./data.js";
import {remembering} from "./remember.js";
import {currentSelection, withinExtent} from "./selection.js";

const SHORTEST_WINDOW = 100;

const windowFor = remembering((/** @type {string} */ text, /** @type {import("./selection.js").Selection} */ selection) =>
  (text ? withinExtent(stretchSetting("window")) : null) ?? selection.range ?? extent);

export const currentWindow = () => windowFor(setting("window"), currentSelection());

/**
 * @param {number} start
 * @param {number} end
 */
export function showWindow(start, end) {
  const length = Math.min(extent[1] - extent[0], Math.max(SHORTEST_WINDOW, end - start));
  const first = Math.min(Math.max(extent[0], start), extent[1] - length);
  adjust({window: stretchText([first, first + length]), page: null});
}

/**
 * @param {number} factor
 * @param {number} [around]
 */
export function zoomWindow(factor, around) {
  const [start, end] = currentWindow(), fixed = around ?? (start + end) / 2;
  showWindow(fixed - (fixed - start) * factor, fixed + (end - fixed) * factor);
}

/** @param {number} part Of its own length. */
export function moveWindow(part) {
  const [start, end] = currentWindow();
  showWindow(start + part * (end - start), end + part * (end - start));
}
