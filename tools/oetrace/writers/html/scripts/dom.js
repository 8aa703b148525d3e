// Elements are made here, and what they are given only ever becomes text.

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @param {new () => Kind} [kind]
 * @returns {Kind}
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (!found || (kind && !(found instanceof kind))) throw new Error(`The page lacks #${id}.`);
  return /** @type {Kind} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * @param {string} label
 * @param {() => void} action
 */
export function button(label, action, isDisabled = false) {
  return element("button", {type: "button", onclick: action, disabled: isDisabled}, label);
}

/**
 * Leaves the caret alone where the text is the same.
 * @param {HTMLInputElement} input
 * @param {string} text
 */
export function fill(input, text) {
  if (input.value !== text) input.value = text;
}

/**
 * @param {HTMLElement} place
 * @param {[colour: string, meaning: string][]} entries
 */
export function showLegend(place, entries) {
  place.replaceChildren(...entries.map(([colour, meaning]) => {
    const swatch = element("i");
    swatch.style.background = colour;
    return element("span", {}, swatch, meaning);
  }));
}

/** @param {KeyboardEvent} event */
export const isForShortcuts = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLSelectElement ||
    (event.target instanceof HTMLInputElement && event.target.type !== "checkbox"));
