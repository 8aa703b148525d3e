// The table of functions, and the panel with one function's callers, callees and lines.
import {link, onChange, setting} from "./address.js";
import {firstChild, frameOf, functionName, functionOf, isFunction, nextSibling, nodeCount, nodeFrames, outermost, parents, placeOf, weightsOf} from "./call_tree.js";
import {data, texts} from "./data.js";
import {byId, element} from "./dom.js";
import {amount, percent, whole} from "./format.js";
import {entryOf, remembering} from "./remember.js";
import {currentSelection, currentView} from "./selection.js";
import {TableView} from "./table.js";

const SOURCE_LINES_AROUND = 2;

/**
 * @param {number} index
 * @returns {import("./address.js").Changes}
 */
export function functionChoice(index) {
  return isFunction(index) ? {function: functionName(index), module: texts[data.tree.functions[index][1]]} : {function: null, module: null};
}

/**
 * @param {string} name
 * @param {string | null} module Any will do for null.
 */
export function functionCalled(name, module) {
  return data.tree.functions.findIndex(([its, itsModule]) => itsModule >= 0 && texts[its] === name && (module === null || texts[itsModule] === module));
}

/**
 * @param {number} weight
 * @param {string} unit
 */
export const weightCell = (weight, unit) => unit === "nanoseconds" ? weight : whole(weight);
/** @param {string} unit */
export const weightHeading = (unit) => unit === "nanoseconds" ? "time" : unit;

/** The nodes of each function. */
const nodesOf = remembering(() => {
  /** @type {number[][]} */
  const nodes = data.tree.functions.map(() => []);
  for (let node = 1; node < nodeCount; node++) nodes[functionOf[node]].push(node);
  return nodes;
});

/** @param {import("./call_tree.js").Weights} weights */
function byFunction({own, total}) {
  const count = data.tree.functions.length, isOutermost = outermost(), owns = new Float64Array(count), totals = new Float64Array(count);
  for (let node = 1; node < nodeCount; node++) {
    owns[functionOf[node]] += own[node];
    totals[functionOf[node]] += total[node] * isOutermost[node];
  }
  return [owns, totals];
}

/**
 * One of the nodes at the line through which most of the function's weight goes.
 * @param {number} index
 * @param {import("./call_tree.js").Weights} weights
 */
function heaviestNode(index, {total}) {
  /** @type {Map<number, {node: number, weight: number}>} */
  const lines = new Map();
  for (const node of nodesOf()[index]) entryOf(lines, nodeFrames[node], () => ({node, weight: 0})).weight += total[node] * outermost()[node];
  return [...lines.values()].reduce((heaviest, line) => line.weight > heaviest.weight ? line : heaviest).node;
}

/**
 * @param {import("./call_tree.js").Weights} weights
 * @returns {import("./data.js").Table}
 */
export function functionsTable(weights) {
  const {total, measure} = weights, [owns, totals] = byFunction(weights);
  const ranked = [...data.tree.functions.keys()].filter((index) => totals[index] && isFunction(index));
  ranked.sort((a, b) => owns[b] - owns[a] || totals[b] - totals[a]);
  const cellsOf = (/** @type {number} */ row) => {
    const index = ranked[row], node = heaviestNode(index, weights);
    return [
      functionName(index), texts[frameOf(node)[2]], placeOf(node, true),
      percent(owns[index] / total[0]), weightCell(owns[index], measure.unit), percent(totals[index] / total[0]),
    ];
  };
  const title = currentView().name === "heap" ? `Functions: ${measure.label}` : "Functions";
  const headings = ["function", "module", "heaviest line", "self", weightHeading(measure.unit), "total"];
  return {title, headings, names: 3, rows: Array(ranked.length), cellsOf, functions: ranked};
}

/**
 * What all of a function's boxes add up to. In a recursion, the outermost call counts for its callers.
 * @param {number} index
 * @param {import("./call_tree.js").Weights} weights
 */
function mergedBoxes(index, {own, total}) {
  const isOutermost = outermost(), sums = {own: 0, total: 0};
  /** @type {Map<number, number>[]} */
  const [callers, callees] = [new Map(), new Map()];
  /** @type {Map<number, Map<number, {own: number, total: number}>>} By file and line. */
  const files = new Map();
  for (const node of nodesOf()[index]) {
    if (!total[node]) continue;
    const [, , , file, number] = frameOf(node), caller = functionOf[parents[node]];
    const line = entryOf(entryOf(files, file, () => new Map()), number, () => ({own: 0, total: 0}));
    sums.own += own[node];
    line.own += own[node];
    line.total += own[node];
    if (isOutermost[node]) {
      sums.total += total[node];
      callers.set(caller, (callers.get(caller) ?? 0) + total[node]);
    }
    for (let child = firstChild[node]; child; child = nextSibling[child]) {
      if (!total[child] || functionOf[child] === index) continue;
      line.total += total[child];
      callees.set(functionOf[child], (callees.get(functionOf[child]) ?? 0) + total[child]);
    }
  }
  return {sums, callers, callees, files};
}

/**
 * @param {string} title
 * @param {Map<number, number>} weights
 * @param {number} total
 * @param {string} unit
 */
function neighbours(title, weights, total, unit) {
  const ranked = [...weights].sort((a, b) => b[1] - a[1]);
  const rows = ranked.map(([index, weight]) => [functionName(index), percent(weight / total), weightCell(weight, unit)]);
  const functions = ranked.map(([index]) => isFunction(index) ? index : -1);
  return new TableView({title, headings: ["function", "share", weightHeading(unit)], names: 1, rows, functions}, functionChoice, rows.length ? "" : "None.");
}

/**
 * @param {number} file
 * @param {Map<number, {own: number, total: number}>} lines
 * @param {number} total
 */
function hotLines(file, lines, total) {
  const path = texts[data.tree.files[file]];
  if (!path) return [element("p", {className: "quiet"}, "No store has lines for this code.")];
  const source = new Map(data.tree.sources.filter(([its]) => its === file).map(([, number, text]) => [number, texts[text]]));
  const isNear = (/** @type {number} */ number) => [...lines.keys()].some((hot) => Math.abs(hot - number) <= SOURCE_LINES_AROUND);
  const numbers = [...new Set([...lines.keys(), ...[...source.keys()].filter(isNear)])].sort((a, b) => a - b);
  const rows = numbers.map((number) => {
    const line = lines.get(number), figures = [number || "?", line ? percent(line.total / total) : "", line?.own ? percent(line.own / total) : ""];
    const cells = figures.map((figure) => element("td", {className: "number"}, String(figure)));
    return element("tr", {className: line ? "hot" : ""}, ...cells, element("td", {className: "code"}, source.get(number) ?? ""));
  });
  const headings = ["line", "total", "self"].map((heading) => element("th", {className: "number"}, heading));
  return [
    element("h3", {}, path),
    element("div", {className: "wide"}, element("table", {}, element("tr", {}, ...headings, element("th")), ...rows)),
    element("p", {className: "quiet"}, source.size ? "" : "The page lacks this source. A store with sources supplies it, as 'oetrace annotate' shows."),
  ];
}

const panelTables = remembering((/** @type {number} */ index, /** @type {import("./call_tree.js").Weights[]} */ sides) => {
  const panel = byId("function"), views = [];
  panel.hidden = index < 0;
  if (index < 0) return [];
  const close = link("Close", () => ({function: null, module: null}));
  panel.replaceChildren(element("div", {className: "controls"}, element("h2", {}, functionName(index)), close));
  for (const side of sides) {
    const {sums, callers, callees, files} = mergedBoxes(index, side), {unit, label} = side.measure;
    const prefix = sides.length > 1 ? `${label}: ` : "", part = percent(sums.total / (side.total[0] || 1));
    panel.append(element("p", {}, `${prefix}${amount(sums.total, unit)} in all, ${part}; ${amount(sums.own, unit)} in itself.`));
    if (!sums.total) continue;
    const pair = [neighbours(`${prefix}Callers`, callers, sums.total, unit), neighbours(`${prefix}Callees`, callees, sums.total, unit)];
    panel.append(element("div", {className: "columns"}, ...pair.map((view) => view.element)));
    for (const [file, lines] of files) panel.append(...hotLines(file, lines, sums.total));
    views.push(...pair);
  }
  return views;
});

export function startFunctions() {
  onChange(() => {
    const index = setting("function") ? functionCalled(setting("function"), setting("module")) : -1;
    for (const view of panelTables(index, weightsOf(currentView(), setting("measure"), currentSelection()))) view.update();
  });
}
