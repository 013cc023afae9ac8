// `windlass build` runs this in a project: node build.mjs WIT_FOLDER OUTPUT
import { componentize } from "componentize-qjs";
import { build } from "esbuild";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import process from "node:process";
import { fileURLToPath, URL } from "node:url";

const [wit, output] = process.argv.slice(2);
const guest = JSON.stringify(fileURLToPath(new URL("src/guest/index.ts", import.meta.url)));

// QuickJS has no source of randomness, so the SDK asks the host for it.
const world = "world typescript { include http-plugin; import wasi:random/random@0.2.12; }";
await writeFile(join(wit, "typescript.wit"), world);

const bundle = await build({
  stdin: {
    contents: `import { serve } from ${guest}; import plugin from "./src/plugin"; export const reconciler = serve(plugin);`,
    resolveDir: process.cwd(),
  },
  bundle: true,
  write: false,
  format: "esm",
  platform: "neutral",
  mainFields: ["module", "main"],
  target: "es2023",
  external: ["wasi:*", "windlass:*"],
}).catch(() => process.exit(1)); // esbuild has printed the errors.

const jsSource = bundle.outputFiles[0].text;
const { component } = await componentize({ witPath: wit, world: "typescript", jsSource, sync: true }).catch((error) => {
  process.stderr.write(`${error.message}\n`);
  process.exit(1);
});
await writeFile(output, component);
