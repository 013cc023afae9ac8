// Finds the polyfills that a plugin's code mentions.

/** The names that call for each file of `guest/polyfills`, in the order of loading. */
const mentions = {
  global: ["global", "self"],
  timers: [
    "queueMicrotask",
    "setTimeout",
    "setImmediate",
    "setInterval",
    "clearTimeout",
    "clearImmediate",
    "clearInterval",
  ],
  promise: ["Promise", "fromAsync"],
  encoding: ["TextEncoder", "TextDecoder"],
  url: ["URL", "URLSearchParams"],
  "structured-clone": ["structuredClone"],
  subtle: ["subtle"],
  buffer: ["Buffer"],
  process: ["process"],
};

const names = Object.values(mentions).flat();
const marks = Object.fromEntries(names.map((name) => [name, `__mentions_${name}__`]));

/**
 * Makes a trial bundle mark each name where it is a global or a property, and so not in a string or a comment.
 * @type {import("esbuild").BuildOptions}
 */
export const marking = {
  define: marks,
  mangleProps: new RegExp(`^(${names.join("|")})$`),
  mangleQuoted: true,
  mangleCache: marks,
  plugins: [
    {
      // It looks for nearly every global, and needs none.
      name: "without-core-js",
      setup: (build) => build.onLoad({ filter: /[\\/]core-js[\\/]modules[\\/]/ }, () => ({ contents: "" })),
    },
  ],
};

/**
 * @param {string} marked A bundle that was made with `marking`.
 * @returns {string[]} Files of `guest/polyfills`, without the extension.
 */
export function polyfillsFor(marked) {
  // What esbuild itself writes for `async` and `import()` is not marked.
  const code = marked.replace(/new Promise\(|Promise\.resolve\(\)/, "__mentions_Promise__");
  return Object.entries(mentions)
    .filter(([, wanted]) => wanted.some((name) => code.includes(`__mentions_${name}__`)))
    .map(([file]) => file);
}
