// For host/console, which borrows this folder's tools.
import js from "@eslint/js";

const browser = `AbortSignal Blob URL URLSearchParams addEventListener clearTimeout document fetch getSelection history
  localStorage location matchMedia navigator performance setTimeout`;
const globals = Object.fromEntries(browser.split(/\s+/).map((name) => [name, "readonly"]));

export default [js.configs.recommended, { languageOptions: { globals } }];
