// Makes one script for QuickJS of a plugin, its packages, the SDK and the polyfills that they need.

import { build } from "esbuild";
import { readFile } from "node:fs/promises";
import { fileURLToPath, URL } from "node:url";
import { lowerAsync } from "./lower-async.mjs";
import { nodeModules } from "./node-modules.mjs";
import { marking, polyfillsFor } from "./polyfills.mjs";

/** @typedef {import("esbuild").BuildOptions} BuildOptions */

/** @type {BuildOptions} */
const common = {
  bundle: true,
  format: "esm",
  target: "es2023",
  external: ["wasi:*", "windlass:*"],
  logLevel: "silent",
};

/** @type {BuildOptions} */
const neutral = { platform: "neutral", mainFields: ["module", "main"] };

/**
 * The polyfill of TextEncoder has files for browsers that count on a TextEncoder.
 * @type {import("esbuild").Plugin}
 */
const portableEncoding = {
  name: "portable-encoding",
  setup(build) {
    build.onLoad({ filter: /@exodus[\\/]bytes[\\/].*\.browser\.js$/ }, async ({ path }) => ({
      contents: await readFile(path.replace(/\.browser\.js$/, ".js")),
    }));
  },
};

/**
 * Builds for browsers do without Node.js's modules, but some want a page, so they are the second choice.
 * @type {BuildOptions}
 */
const browser = { platform: "browser", conditions: ["worker", "module"], plugins: [portableEncoding] };

/** @param {string} path */
const guest = (path) => JSON.stringify(fileURLToPath(new URL(`../guest/${path}.ts`, import.meta.url)));

/**
 * Rejects with esbuild's failure, which has `errors`.
 * @param {string} project The folder that holds `src/plugin.ts`.
 * @returns {Promise<{ script: string, polyfills: string[], warnings: import("esbuild").Message[] }>}
 */
export function bundle(project) {
  return bundleFor(neutral, project).catch(() => bundleFor(browser, project));
}

/**
 * @param {BuildOptions} platform
 * @param {string} project
 */
async function bundleFor(platform, project) {
  /** @type {(polyfills: string[], options?: BuildOptions) => Promise<{ script: string, warnings: import("esbuild").Message[] }>} */
  const bundleWith = async (polyfills, options) => {
    const contents = [
      `import { serve } from ${guest("index")};`,
      `import { serveWebhooks } from ${guest("webhooks")};`,
      ...polyfills.map((name) => `import ${guest(`polyfills/${name}`)};`),
      `import plugin from "./src/plugin";`,
      `export const reconciler = serve(plugin);`,
      `export const webhooks = serveWebhooks(plugin);`,
    ].join("\n");
    const stdin = { contents, resolveDir: project };
    const plugins = [nodeModules, ...(platform.plugins ?? []), ...(options?.plugins ?? [])];
    const result = await build({
      ...common,
      ...platform,
      ...options,
      plugins,
      stdin,
      absWorkingDir: project,
      write: false,
    });
    return { script: await lowerAsync(result.outputFiles[0]?.text ?? ""), warnings: result.warnings };
  };
  const polyfills = polyfillsFor((await bundleWith([], marking)).script);
  return { ...(await bundleWith(polyfills)), polyfills };
}
