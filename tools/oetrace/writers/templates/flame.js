// Draws the tree of flame_tree.py. Names only ever become text, never markup.
const ROW_PIXELS = 20, NARROWEST_PIXELS = 0.5, SEPARATED_PIXELS = 3, LABELLED_PIXELS = 24;
const data = JSON.parse(byId("tree").textContent);
const flame = byId("flame");

const nodes = [], path = [];
for (const [depth, frame, ...weights] of data.nodes) {
  const [name, kind, place] = data.frames[frame];
  const node = {index: nodes.length, depth, name, kind, place, weights, parent: path[depth - 1], children: []};
  node.parent?.children.push(node);
  path[depth] = node;
  nodes.push(node);
}
const root = nodes[0];
const {isComparison, isAbsolute} = data;
let side = Number(isComparison), zoomed = root, matches = () => false;

const share = (node, column) => node.weights[column] / (root.weights[column] || 1);
const percent = (fraction) => `${(100 * fraction).toFixed(1)} %`;
const change = (node) => isAbsolute ? node.weights[1] - node.weights[0] : share(node, 1) - share(node, 0);
const largestChange = isComparison ? nodes.reduce((most, node) => Math.max(most, Math.abs(change(node))), 1e-9) : 1;

function amount(weight, unit) {
  if (unit === "nanoseconds") return `${(weight / 1e6).toLocaleString("en")} ms`;
  return `${weight.toLocaleString("en")} ${unit}`;
}

function describe(node) {
  const amounts = node.weights.map((weight, column) => `${amount(weight, data.units[column])}, ${percent(share(node, column))}`);
  return `${node.name}${node.kind === "inlined" ? " (inlined)" : ""}: ${isComparison ? amounts.join(" → ") : amounts[side]}\n${node.place}`;
}

function box(node, left, width, pixels) {
  const element = document.createElement("button");
  const moved = isComparison ? change(node) : 0;
  element.className = !isComparison ? node.kind : moved > 0 ? "grew" : moved < 0 ? "shrank" : "same";
  element.classList.toggle("match", matches(node));
  element.classList.toggle("ancestor", node.depth < zoomed.depth);
  element.classList.toggle("thin", width * pixels < SEPARATED_PIXELS);
  element.dataset.node = node.index;
  element.title = describe(node);
  if (width * pixels >= LABELLED_PIXELS) element.textContent = node.name;
  else element.tabIndex = -1;
  Object.assign(element.style, {left: `${100 * left}%`, width: `${100 * width}%`, top: `${node.depth * ROW_PIXELS}px`});
  element.style.setProperty("--shade", isComparison ? Math.abs(moved) / largestChange : shadeOf(node.name));
  return element;
}

function draw() {
  const boxes = document.createDocumentFragment(), pixels = flame.clientWidth, whole = zoomed.weights[side] || 1;
  for (let node = zoomed.parent; node; node = node.parent) boxes.prepend(box(node, 0, 1, pixels));
  let deepest = 0;
  for (const pending = [[zoomed, 0]]; pending.length;) {
    let [node, left] = pending.pop();
    boxes.append(box(node, left, node.weights[side] / whole, pixels));
    deepest = Math.max(deepest, node.depth);
    const visible = [];
    for (const child of node.children) {
      const width = child.weights[side] / whole;
      if (width * pixels >= NARROWEST_PIXELS) visible.push([child, left]);
      left += width;
    }
    pending.push(...visible.reverse());
  }
  flame.replaceChildren(boxes);
  flame.style.height = `${(deepest + 1) * ROW_PIXELS}px`;
  byId("reset").disabled = zoomed === root;
}

function zoom(node) {
  zoomed = node;
  draw();
}

function search() {
  const query = byId("search").value;
  const hasText = textMatcher(query);
  matches = (node) => query !== "" && node !== root && hasText(node.name);
  // A match inside a match is counted once. Boxes too narrow to draw count too.
  let matched = 0, inside = Infinity;
  for (const node of nodes) {
    if (node.depth > inside) continue;
    inside = matches(node) ? node.depth : Infinity;
    if (inside !== Infinity) matched += share(node, side);
  }
  byId("matched").textContent = query ? `Matched: ${percent(matched)}` : "";
  draw();
}

flame.addEventListener("click", ({target}) => {
  const node = nodes[target.dataset.node];
  if (!node) return;
  zoom(node);
  flame.querySelector(`[data-node="${node.index}"]`).focus({preventScroll: true});
});
for (const type of ["mouseover", "focusin"]) {
  flame.addEventListener(type, ({target}) => {
    if (target.dataset.node) byId("details").textContent = target.title;
  });
}
byId("reset").addEventListener("click", () => zoom(root));
byId("search").addEventListener("input", search);
byId("side")?.addEventListener("change", ({target}) => {
  side = Number(target.value);
  if (!zoomed.weights[side]) zoomed = root;
  search();
});
addEventListener("keydown", (event) => {
  if (event.target.matches("input, canvas")) return;
  if (event.key === "Escape") zoom(root);
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  }
});
addEventListener("resize", draw);
search();
