/* exported byId, shadeOf, textMatcher */
"use strict";
const byId = (id) => document.getElementById(id);

// A name keeps its colour wherever it appears.
function shadeOf(name) {
  let hash = 0;
  for (const character of name.slice(-40)) hash = (hash * 31 + character.codePointAt(0)) % 101;
  return hash / 100;
}

// For text in any case, or for a /regular expression/.
function textMatcher(query) {
  const pattern = /^\/(.+)\/$/.exec(query);
  try {
    const expression = pattern && new RegExp(pattern[1]);
    if (expression) return (text) => expression.test(text);
  } catch {
    // Not a regular expression after all, so it is text.
  }
  return (text) => text.toLowerCase().includes(query.toLowerCase());
}
