// The flame graph's boxes. One stands for all nodes with the same functions on their way, whatever their lines.
// Its children are worked out when they are first asked for, so that only what is seen costs time.
import {firstChild, frameOf, functionName, functionOf, isFunction, nextSibling, nodeCount, parents, placeOf} from "./call_tree.js";
import {entryOf} from "./remember.js";

/**
 * @typedef {object} Layout
 * @property {import("./call_tree.js").Weights[]} sides
 * @property {number[]} factors How much each side's weights count towards a width.
 * @property {boolean} isInverted
 */

export class Box {
  /** @type {Box[] | undefined} */
  #children;
  /** @type {number[]} */
  nodes = [];
  /** @type {number[]} In an inverted graph, the node in which the stack through each of `nodes` ends. */
  leaves = [];

  /**
   * @param {Layout} layout
   * @param {Box | null} parent
   * @param {number} index Of its function.
   */
  constructor(layout, parent, index) {
    this.layout = layout;
    this.parent = parent;
    this.function = index;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.weights = layout.sides.map(() => 0);
    this.width = 0;
  }

  /** @param {Layout} layout */
  static root(layout) {
    const root = new Box(layout, null, functionOf[0]);
    root.nodes = [0];
    root.weights = layout.sides.map((side) => side.total[0]);
    root.width = root.weights.reduce((sum, weight, side) => sum + weight * layout.factors[side], 0);
    return root;
  }

  get name() {
    return functionName(this.function);
  }

  get kind() {
    return frameOf(this.nodes[0])[1];
  }

  /** @returns {Box[]} In order of name. */
  get children() {
    return this.#children ??= this.#findChildren();
  }

  /** @returns {Box[]} From the root's child down to this one. */
  get path() {
    const path = [];
    for (let box = /** @type {Box} */ (this); box.parent; box = box.parent) path.push(box);
    return path.reverse();
  }

  /**
   * @param {number} side
   * @param {number} member
   */
  #weightOf(side, member) {
    const {own, total} = this.layout.sides[side];
    return this.leaves.length ? own[this.leaves[member]] : total[this.nodes[member]];
  }

  /**
   * Its heaviest line on one side.
   * @param {number} side
   */
  place(side) {
    const weights = new Map();
    this.nodes.forEach((node, member) => weights.set(placeOf(node), (weights.get(placeOf(node)) ?? 0) + this.#weightOf(side, member)));
    let heaviest = ["", 0];
    for (const entry of weights) if (entry[1] > heaviest[1]) heaviest = entry;
    return String(heaviest[0]);
  }

  #findChildren() {
    const {sides, factors, isInverted} = this.layout;
    /** @type {Map<number, Box>} */
    const found = new Map();
    const columns = sides.map(({own, total}) => isInverted ? own : total);
    const add = (/** @type {number} */ node, /** @type {number} */ weighed) => {
      if (!columns[0][weighed] && !columns[1]?.[weighed]) return;
      const child = entryOf(found, functionOf[node], () => new Box(this.layout, this, functionOf[node]));
      child.nodes.push(node);
      if (isInverted) child.leaves.push(weighed);
      for (let side = 0; side < sides.length; side++) {
        child.weights[side] += columns[side][weighed];
        child.width += columns[side][weighed] * factors[side];
      }
    };
    if (!isInverted) {
      for (const node of this.nodes) for (let child = firstChild[node]; child; child = nextSibling[child]) add(child, child);
    } else if (!this.parent) {
      for (let node = 1; node < nodeCount; node++) add(node, node);
    } else if (isFunction(this.function)) {
      this.nodes.forEach((node, member) => add(parents[node], this.leaves[member]));
    }
    return [...found.values()].filter((child) => child.width > 0).sort((a, b) => a.name < b.name ? -1 : Number(a.name > b.name));
  }

  /**
   * As far as the names lead.
   * @param {string[]} names
   */
  descend(names) {
    let box = /** @type {Box} */ (this);
    for (const name of names) {
      const fitting = box.children.filter((child) => child.name === name);
      if (!fitting.length) break;
      box = fitting.reduce((widest, child) => child.width > widest.width ? child : widest);
    }
    return box;
  }
}
