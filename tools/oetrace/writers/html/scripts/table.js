// A table that sorts, filters and pages. It keeps its order and its filter in the address.
import {adjust, go, link, setting} from "./address.js";
import {button, element, fill} from "./dom.js";
import {duration, momentText, whole} from "./format.js";
import {termsOf, testsFor} from "./matching.js";
import {momentLink} from "./moments.js";

const ROWS_IN_A_PAGE = 20, ROWS_WITHOUT_A_FILTER = 8;

/** @param {string | number} cell */
const cellText = (cell) => typeof cell === "number" ? duration(cell) : cell;

/** @param {string | number} cell */
function cellValue(cell) {
  const value = typeof cell === "number" ? cell : parseFloat(cell.replaceAll(",", ""));
  return Number.isNaN(value) ? -Infinity : value;
}

/**
 * @param {number} page From 0 on.
 * @param {number} pages
 * @param {(page: number) => void} turnTo
 * @param {HTMLElement} place The focus stays in it.
 */
export function showPager(page, pages, turnTo, place) {
  const focused = [...place.children].findIndex((child) => child === document.activeElement);
  /** @type {[string, number][]} */
  const turns = [["First", 0], ["Previous", page - 1], ["Next", page + 1], ["Last", pages - 1]];
  const buttons = turns.map(([label, target]) => button(label, () => turnTo(target), target < 0 || target >= pages || target === page));
  place.replaceChildren(...buttons, `Page ${whole(page + 1)} of ${whole(pages)}`);
  place.hidden = pages < 2;
  if (focused >= 0) (buttons[focused].disabled ? buttons[3 - focused] : buttons[focused]).focus({preventScroll: true});
}

export class TableView {
  #page = 0;
  #shownFor = "";
  #filter = element("input", {type: "search", placeholder: "Filter", autocomplete: "off"});
  #grid = element("table");
  #count = element("output", {className: "quiet"});
  #pager = element("div", {className: "controls"});

  /**
   * @param {import("./data.js").Table} table
   * @param {(index: number) => import("./address.js").Changes} [choiceOf] What a row's function leads to.
   */
  constructor(table, choiceOf, remark = "") {
    this.table = table;
    this.choiceOf = choiceOf;
    this.#filter.ariaLabel = `Filter ${table.title}`;
    this.#filter.addEventListener("input", () => adjust({[`filter:${table.title}`]: this.#filter.value}));
    const leftOut = table.leftOut ? `It lacks its last ${whole(table.leftOut)} rows, which --format json lists.` : "";
    this.element = element("section", {ariaLabel: table.title},
      element("div", {className: "controls"}, element("h2", {}, table.title), this.#count, this.#filter),
      ...[remark, leftOut].filter(Boolean).map((text) => element("p", {className: "quiet"}, text)),
      element("div", {className: "wide"}, this.#grid), this.#pager);
    this.update();
  }

  update() {
    const {title, rows} = this.table, filter = setting(`filter:${title}`), order = setting(`sort:${title}`);
    if (this.#shownFor === JSON.stringify([filter, order])) return;
    this.#shownFor = JSON.stringify([filter, order]);
    fill(this.#filter, filter);
    this.#filter.hidden = !filter && rows.length <= ROWS_WITHOUT_A_FILTER;
    this.#page = 0;
    this.#show();
  }

  /** @param {number} row */
  #cells(row) {
    return this.table.rows[row] ??= this.table.cellsOf?.(row) ?? [];
  }

  /** @param {import("./matching.js").Test[]} tests */
  #chosenRows(tests) {
    const {title, rows, headings, names} = this.table, order = setting(`sort:${title}`);
    let chosen = [...rows.keys()];
    for (const test of tests) chosen = chosen.filter((row) => this.#cells(row).some((cell) => test(cellText(cell))));
    const column = headings.indexOf(order.slice(1)), sign = order[0] === "-" ? -1 : 1;
    if (!order || column < 0) return chosen;
    const cells = [...rows.keys()].map((row) => this.#cells(row)[column]);
    const keys = cells.map((cell) => column < names ? String(cell).toLowerCase() : cellValue(cell));
    return chosen.sort((a, b) => sign * (keys[a] < keys[b] ? -1 : Number(keys[a] > keys[b])));
  }

  #show() {
    const {title, rows, headings, moments} = this.table, {tests, fault} = testsFor(termsOf(setting(`filter:${title}`)));
    const chosen = this.#chosenRows(tests), first = this.#page * ROWS_IN_A_PAGE;
    const focused = [...this.#grid.querySelectorAll("th button")].findIndex((each) => each === document.activeElement);
    const titles = headings.map((heading, column) => this.#heading(heading, column));
    if (moments?.some(Boolean)) titles.push(element("th", {className: "number", scope: "col"}, "at"));
    this.#grid.replaceChildren(
      element("thead", {}, element("tr", {}, ...titles)),
      element("tbody", {}, ...chosen.slice(first, first + ROWS_IN_A_PAGE).map((row) => this.#row(row))));
    titles[focused]?.querySelector("button")?.focus({preventScroll: true});
    this.#count.textContent = fault || (tests.length ? `${whole(chosen.length)} of ${whole(rows.length)} rows` : "");
    showPager(this.#page, Math.ceil(chosen.length / ROWS_IN_A_PAGE), (page) => {
      this.#page = page;
      this.#show();
    }, this.#pager);
  }

  /**
   * @param {string} heading
   * @param {number} column
   */
  #heading(heading, column) {
    const key = `sort:${this.table.title}`, isNumber = column >= this.table.names;
    const sign = setting(key).slice(1) === heading ? setting(key)[0] : undefined;
    const next = sign ? {"-": "+", "+": "-"}[sign] : isNumber ? "-" : "+";
    const properties = {className: isNumber ? "number" : "", scope: "col", ariaSort: sign ? sign === "-" ? "descending" : "ascending" : null};
    return element("th", properties, heading && button(heading, () => go({[key]: next + heading})));
  }

  /** @param {number} row */
  #row(row) {
    const {names, moments, functions} = this.table, values = this.#cells(row), moment = moments?.[row], {choiceOf} = this;
    // Several cells may be as long as the moment. An instance's time comes before its parts, and a worst case after the sums.
    const length = moment?.[1] ?? NaN;
    const worst = this.table.hasInstances ? values.indexOf(length) : values.lastIndexOf(length);
    const cells = values.map((cell, column) => {
      if (column >= names) return element("td", {className: "number"}, moment && column === worst ? momentLink(cellText(cell), moment) : cellText(cell));
      const isLinked = column === 0 && functions && choiceOf && functions[row] >= 0;
      return element("td", {}, element("div", {}, isLinked ? link(cellText(cell), () => choiceOf(functions[row]), "function") : cellText(cell)));
    });
    if (moment) cells.push(element("td", {className: "number"}, momentLink(momentText(moment[0]), moment)));
    return element("tr", {}, ...cells);
  }
}
