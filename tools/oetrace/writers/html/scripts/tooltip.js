import {byId} from "./dom.js";

const tooltip = byId("tooltip"), TOOLTIP_MARGIN = 8, POINTER_PIXELS = 14;

/**
 * Beside a point of the window, and always inside that.
 * @param {string[]} lines The numbers come first, so that a long name cannot push them out.
 * @param {number} x
 * @param {number} y
 */
export function showTooltip(lines, x, y) {
  tooltip.textContent = lines.filter(Boolean).join("\n");
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const {offsetWidth: width, offsetHeight: height} = tooltip, {clientWidth, clientHeight} = document.documentElement;
  const fitsBelow = y + POINTER_PIXELS + height + TOOLTIP_MARGIN <= clientHeight;
  tooltip.style.left = `${Math.max(TOOLTIP_MARGIN, Math.min(x + POINTER_PIXELS, clientWidth - width - TOOLTIP_MARGIN))}px`;
  tooltip.style.top = `${Math.max(TOOLTIP_MARGIN, fitsBelow ? y + POINTER_PIXELS : y - POINTER_PIXELS - height)}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}
