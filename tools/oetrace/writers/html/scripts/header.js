// The answer, the warnings and the views on top of the page, and the coverage at its end.
import {link, onChange, setting} from "./address.js";
import {weightsOf} from "./call_tree.js";
import {data} from "./data.js";
import {byId, element} from "./dom.js";
import {amount, duration, momentText} from "./format.js";
import {momentLink} from "./moments.js";
import {remembering} from "./remember.js";
import {currentSelection, currentView} from "./selection.js";

/** @param {import("./data.js").Sentence[]} sentences */
const withLinks = (sentences) => sentences.flatMap(({text, moment}) => {
  const evidence = momentLink("Show", moment);
  return evidence instanceof Node ? [`${text} `, evidence, " "] : [`${text} `];
});

/** @param {string[]} lines */
const bullets = (lines) => element("ul", {}, ...lines.map((line) => element("li", {}, line)));

/**
 * @param {import("./data.js").Input} input
 * @param {string} headline
 */
function aboutInput({prefix, sources, warnings, coverage, reasons, lacksNames}, headline) {
  const named = reasons.length ? link(coverage, () => ({}), "coverage") : coverage;
  return [
    element("p", {className: "quiet"}, prefix, headline && `${headline} · `, `${sources} · `, named),
    ...lacksNames ? [element("div", {className: "banner", role: "alert"}, `${prefix}Most frames have no name.`, bullets(reasons.slice(0, 3)))] : [],
    ...warnings.map((warning) => element("p", {className: "warning"}, `Warning: ${warning}`)),
  ];
}

/**
 * @param {import("./call_tree.js").Weights} weights
 * @param {import("./selection.js").Selection} selection
 */
function aboutSelection({total, measure}, {range, tids}) {
  const parts = [range && `${duration(range[1] - range[0])} from ${momentText(range[0])}`, tids && `${tids.size} of the threads`];
  const weight = currentView().timed || !range ? `: ${amount(total[0], measure.unit)}` : "";
  return element("p", {id: "about-selection"}, `Selected are ${parts.filter(Boolean).join(", and ")}${weight}. The sentences above are of the whole recording.`);
}

const showHeader = remembering((
  /** @type {import("./data.js").View} */ view,
  /** @type {import("./call_tree.js").Weights[]} */ sides,
  /** @type {import("./selection.js").Selection} */ selection,
) => {
  const {measure} = sides[sides.length - 1], leads = view.answer.length > 0 && (Boolean(view.comparison) || measure === view.measures[0]);
  byId("header").replaceChildren(
    element("h1", {}, ...leads ? withLinks(view.answer.slice(0, 1)) : [measure.headline]),
    element("p", {id: "summary"}, ...withLinks([...view.answer.slice(Number(leads)), ...view.summary])),
    ...view.inputs.flatMap((input, side) => aboutInput(input, leads || view.comparison ? sides[side].measure.headline : "")),
    ...selection.isAll || view.comparison ? [] : [aboutSelection(sides[0], selection)]);
});

const showView = remembering((/** @type {import("./data.js").View} */ view) => {
  for (const [index, tab] of [...byId("views").children].entries()) tab.ariaCurrent = data.views[index] === view ? "page" : null;
  byId("coverage").hidden = !view.inputs.some(({reasons}) => reasons.length);
  const parts = view.inputs.flatMap(({prefix, coverage, reasons}) => [element("p", {}, prefix + coverage), bullets(reasons)]);
  byId("coverage").replaceChildren(element("h2", {}, "Symbol coverage"), ...parts);
});

export function startHeader() {
  byId("views").append(...data.views.map(({name}) => link(name, () => ({view: name, zoom: null, measure: null, function: null, module: null}))));
  byId("views").hidden = data.views.length < 2;
  onChange(() => {
    const view = currentView(), selection = currentSelection();
    showView(view);
    showHeader(view, weightsOf(view, setting("measure"), selection), selection);
  });
}
