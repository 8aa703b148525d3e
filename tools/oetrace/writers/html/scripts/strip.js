// The strip of activity on top, where a stretch of time and threads are selected.
import {activityOf} from "./activity.js";
import {go, onChange, settings, stretchText} from "./address.js";
import {onNewLook, penFor, themeColour, ticksIn} from "./canvas.js";
import {data, extent, hasTimeline, threadLabel} from "./data.js";
import {byId, element} from "./dom.js";
import {duration, momentText, percent} from "./format.js";
import {remembering} from "./remember.js";
import {currentSelection, currentView} from "./selection.js";

const STRIP_HEIGHT = 64, STRIP_AXIS = 16, THREAD_HEIGHT = 16, THREADS_OFFERED = 60, THREADS_UNFOLDED = 6, SHORTEST_DRAG = 3;
const STRIP_COLOUR = "#f0954a", PIXELS_IN_A_COLUMN = 3;
const strip = byId("strip", HTMLCanvasElement), rangeFields = ["from", "to"].map((id) => byId(id, HTMLInputElement));
const threadFilter = byId("thread-filter", HTMLInputElement);

/** @type {number[] | null} In pixels. */
let stripDrag = null;

const currentActivity = () => activityOf(currentView(), Math.max(1, Math.round(strip.clientWidth / PIXELS_IN_A_COLUMN)));
/** @param {number} time */
const xInStrip = (time) => (time - extent[0]) / (extent[1] - extent[0]) * strip.clientWidth;
/** @param {number} x */
const timeInStrip = (x) => extent[0] + Math.min(1, Math.max(0, x / strip.clientWidth)) * (extent[1] - extent[0]);

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Float32Array} amounts
 * @param {number} highest
 * @param {number} height Of the columns, which stand on the canvas's lower edge.
 */
function drawColumns(pen, amounts, highest, height) {
  const {clientWidth, clientHeight} = pen.canvas, width = clientWidth / amounts.length;
  pen.beginPath();
  amounts.forEach((amount, x) => amount > 0 && pen.rect(x * width, clientHeight, width, -Math.max(1, height * amount / highest)));
  pen.fill();
}

function drawStrip() {
  const pen = penFor(strip, STRIP_HEIGHT), {name, all, ofThreads} = currentActivity(), {range, tids} = currentSelection();
  const highest = Math.max(...all), chosen = tids ? new Float32Array(all.length) : all;
  for (const tid of tids ?? []) ofThreads.get(tid)?.forEach((amount, x) => chosen[x] += amount);
  pen.fillStyle = themeColour("faint");
  drawColumns(pen, all, highest, STRIP_HEIGHT - STRIP_AXIS);
  pen.fillStyle = STRIP_COLOUR;
  drawColumns(pen, chosen, highest, STRIP_HEIGHT - STRIP_AXIS);
  const {times, step} = ticksIn(extent, strip.clientWidth);
  pen.fillStyle = themeColour("ink");
  for (const time of times) {
    pen.fillRect(xInStrip(time), 2, 1, STRIP_AXIS - 4);
    pen.fillText(momentText(time, step, extent[1]), xInStrip(time) + 4, 12);
  }
  const [left, right] = stripDrag ?? range?.map(xInStrip) ?? [0, 0];
  pen.fillStyle = "#4488ff50";
  if (stripDrag || range) pen.fillRect(left, 0, right - left || 1, STRIP_HEIGHT);
  byId("selected").textContent = range ? `${duration(range[1] - range[0])} selected` : `The strip shows ${name}. Drag across it to select.`;
}

/**
 * @param {number} tid
 * @param {string} share
 */
function threadRow(tid, share) {
  const box = element("input", {type: "checkbox", value: String(tid)});
  box.addEventListener("change", () => {
    go({thread: [...settings("thread").filter((other) => other !== box.value), ...box.checked ? [tid] : []], page: null});
  });
  const name = element("span", {title: threadLabel(tid)}, threadLabel(tid));
  return element("label", {}, box, name, element("span", {className: "number"}, share), element("canvas", {ariaHidden: "true"}));
}

const showThreadRows = remembering((/** @type {import("./activity.js").Activity} */ {ofThreads}, /** @type {string} */ filter, /** @type {boolean} */ isOpen) => {
  const sums = [...ofThreads].map(([tid, amounts]) => ({tid, amounts, sum: amounts.reduce((sum, amount) => sum + amount, 0)}));
  const total = sums.reduce((sum, thread) => sum + thread.sum, 0) || 1;
  const fitting = sums.filter(({tid}) => threadLabel(tid).toLowerCase().includes(filter.toLowerCase())).sort((a, b) => b.sum - a.sum);
  const offered = isOpen ? fitting.slice(0, THREADS_OFFERED) : [], rows = offered.map(({tid, sum}) => threadRow(tid, percent(sum / total)));
  const rest = fitting.length > THREADS_OFFERED ? [`And ${fitting.length - THREADS_OFFERED} more: find one by its name or ID.`] : [];
  byId("thread-rows").replaceChildren(...rows, ...rest);
  threadFilter.hidden = ofThreads.size <= THREADS_UNFOLDED;
  const highest = Math.max(...offered.map(({amounts}) => Math.max(...amounts)));
  byId("thread-rows").querySelectorAll("canvas").forEach((canvas, row) => {
    const pen = penFor(canvas, THREAD_HEIGHT);
    pen.fillStyle = STRIP_COLOUR;
    drawColumns(pen, offered[row].amounts, highest, THREAD_HEIGHT - 2);
  });
});

function showStrip() {
  const {range, tids, isAll} = currentSelection(), chooser = byId("thread-chooser", HTMLDetailsElement);
  byId("overview").hidden = !data.extent || Boolean(data.hasSeveralInputs) || !(hasTimeline || currentView().timed);
  if (byId("overview").hidden) return;
  drawStrip();
  rangeFields.forEach((field, side) => field.value = String(+((range ?? extent)[side] / 1e9).toFixed(6)));
  byId("select-all", HTMLButtonElement).disabled = isAll;
  const count = currentActivity().ofThreads.size;
  chooser.hidden = count < 2 && !tids;
  byId("thread-summary").textContent = tids ? `Threads: ${[...tids].map(threadLabel).join(", ")}` : `Threads: all ${count}`;
  showThreadRows(currentActivity(), threadFilter.value, chooser.open);
  for (const box of byId("thread-rows").querySelectorAll("input")) box.checked = tids?.has(Number(box.value)) ?? false;
}

/** @param {number[] | null} range */
function selectRange(range) {
  go({range: range && stretchText(range.sort((a, b) => a - b)), window: null, page: null});
}

export function startStrip() {
  strip.addEventListener("pointerdown", ({offsetX, pointerId}) => {
    stripDrag = [offsetX, offsetX];
    strip.setPointerCapture(pointerId);
  });
  strip.addEventListener("pointermove", ({offsetX}) => {
    if (!stripDrag) return;
    stripDrag[1] = offsetX;
    drawStrip();
  });
  strip.addEventListener("pointerup", () => {
    const ends = stripDrag;
    stripDrag = null;
    if (ends) selectRange(Math.abs(ends[1] - ends[0]) < SHORTEST_DRAG ? null : ends.map(timeInStrip));
  });
  strip.addEventListener("pointercancel", () => stripDrag = null);
  for (const field of rangeFields) field.addEventListener("change", () => selectRange(rangeFields.map(({value}) => 1e9 * Number(value.replace(",", ".")))));
  byId("select-all").addEventListener("click", () => go({range: null, thread: null, window: null, page: null}));
  byId("thread-chooser").addEventListener("toggle", showStrip);
  threadFilter.addEventListener("input", showStrip);
  onChange(showStrip);
  onNewLook(showStrip);
  if (!byId("overview").hidden) byId("thread-chooser", HTMLDetailsElement).open = currentActivity().ofThreads.size <= THREADS_UNFOLDED;
}
