// Turns `async` functions into promise chains; `guest/jobs.ts` says why.

import { transform } from "esbuild";

const supported = { "async-await": false, "async-generator": false, "for-await": false };
const hostImports = /^import [^;]*"(wasi|windlass):[^"]*";$/gm;
const exportList = /^export \{\n {2}(\w+)(?: as reconciler)?,\n {2}(\w+)(?: as webhooks)?\n\};$/m;

/** @param {string} code */
const lower = async (code) => (await transform(code, { target: "es2023", supported })).code;

/**
 * @param {string} script A bundle that imports only from the host and exports only `reconciler` and `webhooks`.
 * @returns {Promise<string>}
 */
export function lowerAsync(script) {
  return lower(script).catch(async () => {
    // esbuild cannot lower a module that has a top-level `await`, but can a function with the module's body.
    const body = script.replace(hostImports, "").replace(exportList, "return [$1, $2];");
    const start = await lower(`const __started = (async () => {\n${body}\n})();`);
    const end = "export const [reconciler, webhooks] = await __started;";
    return [...(script.match(hostImports) ?? []), start, end].join("\n");
  });
}
