import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {files: ["tools/tests/**/*.js"], languageOptions: {sourceType: "commonjs", globals: globals.node}},
  {files: ["tools/oetrace/writers/html/scripts/*.js"], languageOptions: {sourceType: "module", globals: globals.browser}},
];
