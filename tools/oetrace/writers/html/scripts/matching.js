// Searches and filters: text in any case, or a /regular expression/.

/** @typedef {(text: string) => boolean} Test */

/**
 * @param {string} term
 * @returns {Test}
 * @throws {SyntaxError}
 */
function testFor(term) {
  const pattern = /^\/(.+)\/$/.exec(term), lower = term.toLowerCase();
  if (!pattern) return (text) => text.toLowerCase().includes(lower);
  const expression = new RegExp(pattern[1]);
  return (text) => expression.test(text);
}

/**
 * @param {string[]} terms
 * @returns {{tests: Test[], fault: string}}
 */
export function testsFor(terms) {
  try {
    return {tests: terms.map(testFor), fault: ""};
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return {tests: [], fault: `This regular expression is invalid: ${error.message.split(": ").at(-1)}.`};
  }
}

/**
 * Its words, each of which has to match. An expression may have spaces in it.
 * @param {string} filter
 */
export const termsOf = (filter) => filter.match(/\/(?:\\.|[^/\\])+\/(?=\s|$)|\S+/g) ?? [];

/**
 * The first of so many places for which `isPast` holds, as it does for all after that.
 * @param {number} count
 * @param {(index: number) => boolean} isPast
 */
export function firstIndex(count, isPast) {
  let low = 0;
  for (let high = count; low < high;) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
