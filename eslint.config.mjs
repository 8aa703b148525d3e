import js from "@eslint/js";
import globals from "globals";

const TEMPLATES = "tools/oetrace/writers/templates";

export default [
  js.configs.recommended,
  {files: ["tools/tests/**/*.js"], languageOptions: {sourceType: "commonjs", globals: globals.node}},
  {files: [`${TEMPLATES}/*.js`], languageOptions: {sourceType: "script", globals: globals.browser}},
  // A page has common.js first, in one script with the others.
  {
    files: [`${TEMPLATES}/*.js`],
    ignores: [`${TEMPLATES}/common.js`],
    languageOptions: {globals: {byId: "readonly", shadeOf: "readonly", textMatcher: "readonly"}},
  },
];
