// Resolves imports of Node.js's own modules.

import { isBuiltin } from "node:module";
import { fileURLToPath, URL } from "node:url";

const resolveDir = fileURLToPath(new URL("../guest/node", import.meta.url));

/** @type {Map<string, string>} */
const standIns = new Map([
  ["buffer", "./buffer.ts"],
  ["crypto", "./crypto.ts"],
  ["events", "events/events.js"],
  ["path", "path-browserify"],
  ["path/posix", "path-browserify"],
  ["process", "./process.ts"],
  ["url", "./url.ts"],
]);

/** @type {import("esbuild").Plugin} */
export const nodeModules = {
  name: "node-modules",
  setup(build) {
    const nested = Symbol();
    build.onResolve({ filter: /^(node:)?[a-z_0-9/]+$/ }, async ({ path, pluginData, ...from }) => {
      if (pluginData === nested || !isBuiltin(path)) return undefined;
      const name = path.replace(/^node:/, "");
      const standIn = standIns.get(name);
      const { kind, importer } = from;
      // An installed package of that name, such as `util`, comes first. `buffer` is the SDK's own dependency.
      if (name !== "buffer" && (name === path || !standIn)) {
        const installed = await build.resolve(name, {
          kind,
          importer,
          resolveDir: from.resolveDir,
          pluginData: nested,
        });
        if (installed.errors.length === 0) return name === path ? undefined : installed;
      }
      // esbuild reports the rest, unless they are required inside a `try`.
      return standIn ? build.resolve(standIn, { kind, resolveDir, pluginData: nested }) : undefined;
    });
  },
};

export const nodeModulesAdvice = `of Node.js's modules, a plugin has only ${[...standIns.keys()].join(", ")}`;
