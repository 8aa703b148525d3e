// What everything that is drawn shares.

export const DARK_INK = "#111";
const LETTER_PIXELS = 6.65, FEWEST_LETTERS = 3;

/** @param {string} name One of the style sheet's, which follow the light or dark mode. */
export const themeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/**
 * Clears it. The pen counts in the page's pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function penFor(canvas, height) {
  canvas.style.height = `${height}px`;
  const size = {width: Math.round(canvas.clientWidth * devicePixelRatio), height: Math.round(height * devicePixelRatio)};
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("This browser cannot draw.");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, canvas.clientWidth, height);
  pen.font = "11px monospace";
  return pen;
}

/**
 * As much of it as fits.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} left
 * @param {number} baseline
 * @param {number} width
 */
export function writeLabel(pen, text, left, baseline, width) {
  const room = Math.floor((width - 5) / LETTER_PIXELS);
  if (room >= Math.min(text.length, FEWEST_LETTERS)) pen.fillText(room < text.length ? `${text.slice(0, room - 1)}…` : text, left + 3, baseline);
}

/**
 * From 0 to 1. A name keeps its colour wherever it appears.
 * @param {string} name
 */
export function shadeOf(name) {
  let hash = 0;
  for (let index = Math.max(0, name.length - 40); index < name.length; index++) hash = (hash * 31 + name.charCodeAt(index)) % 101;
  return hash / 100;
}

/**
 * Round times, about as far apart as their labels need.
 * @param {import("./data.js").Stretch} stretch
 * @param {number} pixels
 */
export function ticksIn([start, end], pixels) {
  const rough = Math.max(1, (end - start) * 120 / Math.max(120, pixels)), unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10), times = [];
  for (let tick = Math.ceil(start / step); tick * step <= end; tick++) times.push(tick * step);
  return {times, step};
}

/** @param {() => void} draw */
export function onNewLook(draw) {
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}
