// A box's colour and its tooltip, and the legend that explains the colours.
import {shadeOf} from "./canvas.js";
import {amount, percent} from "./format.js";
import {entryOf} from "./remember.js";

export const MATCH_COLOUR = "#e87be8";
const UNCHANGED_COLOUR = "#dcdcdc";
const STANDARD_DEVIATIONS = 3;
// The change, as a part of the whole, that gets the strongest colour. It is fixed, so that small changes stay pale.
const FULL_CHANGE = 0.25, SCALE_STEPS = [0.01, 0.1, FULL_CHANGE];

/** @type {Record<string, [meaning: string, colour: (shade: number) => string]>} */
const BOX_KINDS = {
  thread: ["thread", () => "#e2ddd0"],
  user: ["user code", (shade) => `hsl(${22 + 22 * shade} 92% 70%)`],
  inlined: ["inlined", (shade) => `hsl(${165 + 20 * shade} 50% 72%)`],
  kernel: ["kernel", (shade) => `hsl(${205 + 20 * shade} 75% 76%)`],
  state: ["no function", () => "#cfe0a8"],
  unnamed: ["unnamed", () => "#c8c8c8"],
};
/** @type {Map<string, string[]>} By kind and function. A canvas takes a colour that it has had before much sooner. */
const knownColours = new Map();

/** @param {number} change */
function colourOfChange(change) {
  return `hsl(${change > 0 ? 5 : 215} 85% ${92 - 30 * Math.min(1, Math.abs(change) / FULL_CHANGE)}%)`;
}

/**
 * As a part of the whole. 0 where sampling alone could explain it.
 * @param {import("./boxes.js").Box} box
 * @param {import("./data.js").View} view
 */
function changeOf(box, view) {
  const totals = box.layout.sides.map((side) => side.total[0] || 1);
  const wholes = view.comparison === "absolute" ? totals.map(() => Math.max(...totals)) : totals;
  const parts = box.weights.map((weight, side) => weight / wholes[side]);
  let variance = 0;
  box.layout.sides.forEach(({measure}, side) => {
    if (measure.samples) variance += parts[side] * totals[side] / wholes[side] / measure.samples;
  });
  return Math.abs(parts[1] - parts[0]) > STANDARD_DEVIATIONS * Math.sqrt(variance) ? parts[1] - parts[0] : 0;
}

/**
 * @param {import("./boxes.js").Box} box
 * @param {import("./data.js").View} view
 */
export function boxColour(box, view) {
  if (!view.comparison) {
    const colourOf = (BOX_KINDS[box.kind] ?? BOX_KINDS.thread)[1], known = entryOf(knownColours, box.kind, () => []);
    return known[box.function] ??= colourOf(shadeOf(box.name));
  }
  const change = changeOf(box, view);
  return change ? colourOfChange(change) : UNCHANGED_COLOUR;
}

/**
 * @param {import("./data.js").View} view
 * @returns {[string, string][]}
 */
export function boxLegend(view) {
  /** @type {[string, string]} */
  const match = [MATCH_COLOUR, "match"];
  if (!view.comparison) return [...Object.values(BOX_KINDS).map(([meaning, colour]) => /** @type {[string, string]} */ ([colour(0.5), meaning])), match];
  /** @type {(change: number) => [string, string]} */
  const step = (change) => [colourOfChange(change), `${change > 0 ? "+" : "−"}${100 * Math.abs(change)} % of the whole`];
  return [...SCALE_STEPS.map((change) => step(-change)).reverse(), [UNCHANGED_COLOUR, "the same, or noise"], ...SCALE_STEPS.map(step), match];
}

/**
 * @param {import("./boxes.js").Box} box
 * @param {import("./data.js").View} view
 */
export function describeBox(box, view) {
  const {sides} = box.layout;
  const amounts = sides.map(({measure, total}, side) => `${amount(box.weights[side], measure.unit)}, ${percent(box.weights[side] / (total[0] || 1))}`);
  const places = sides.map(({measure}, side) => box.place(side) && (view.comparison ? `${measure.label}: ` : "") + box.place(side));
  const isNoise = view.comparison && box.weights[0] !== box.weights[1] && !changeOf(box, view) && box.parent;
  return [amounts.join(" → ") + (isNoise ? ", which is noise" : ""), ...places, box.name + (box.kind === "inlined" ? " (inlined)" : "")];
}
