// Prints one script for `src/node-hook.ts`: node bundle-hook.mjs HOOK [ROUTE_FILE...]

import { build } from "esbuild";
import { isBuiltin } from "node:module";
import { dirname, parse } from "node:path";
import process from "node:process";

const [hook = "", ...routes] = process.argv.slice(2);
const available = ["buffer", "crypto", "events", "http", "path", "process", "url"];

/** @type {import("esbuild").Plugin} */
const refuseMissingModules = {
  name: "refuse-missing-modules",
  setup(bundler) {
    bundler.onResolve({ filter: /^[^./]/ }, ({ path, importer }) => {
      // A package may do without, and fails when the hook is loaded if it cannot.
      if (!isBuiltin(path) || available.includes(path.replace(/^node:/, "")) || importer.includes("node_modules")) {
        return undefined;
      }
      return { errors: [{ text: `the sandbox lacks Node.js's module ${path}; it has ${available.join(", ")}` }] };
    });
  },
};

/** @param {string} file */
const loader = (file) => `() => require(${JSON.stringify(file)})`;
const table = routes.map((file) => `${JSON.stringify(parse(file).name)}: ${loader(file)}`);

const { outputFiles } = await build({
  stdin: { contents: `module.exports = { main: ${loader(hook)}, routes: { ${table.join()} } };`, resolveDir: "/" },
  absWorkingDir: dirname(hook),
  bundle: true,
  write: false,
  platform: "node",
  format: "cjs",
  target: "es2023",
  // The engine runs no job of its own during a call.
  supported: { "async-await": false, "async-generator": false, "for-await": false, "dynamic-import": false },
  // So that `require.main === module` holds.
  define: { "require.main": "module" },
  tsconfigRaw: {},
  plugins: [refuseMissingModules],
  logLevel: "error",
}).catch(() => process.exit(1));
process.stdout.write(outputFiles[0]?.text ?? "");
