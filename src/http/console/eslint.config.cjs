"use strict";

module.exports = [
  require("@eslint/js").configs.recommended,
  // tsc knows the browser's names, and finds those that are not defined.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } },
];
